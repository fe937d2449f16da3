"""A comparison as one self-contained HTML page."""

from dataclasses import fields
from typing import Any

from strategraph.experiments.results import Change, Results, Row
from strategraph.viz.page import Pool, render_page

_ASSETS = ("report.css", "report-summary.js", "report-scatter.js", "report-sizes.js", "report-changes.js", "report.js")
_FIGURES = [field.name for field in fields(Row) if field.name != "changes"]


def render_report(results: Results) -> str:
    """The report's HTML, to be saved as UTF-8. It holds the transcript text that compressions removed."""
    lines, texts, messages, steps = Pool(), Pool(), Pool(), Pool()

    def pooled(entries: list[tuple[str, str, str]]) -> list[int]:
        return [messages.index((handle, role, texts.index(text))) for handle, role, text in entries]

    def change_data(change: Change) -> dict[str, Any]:
        return {
            "turn": change.turn,
            "before": change.tokens_before,
            "after": change.tokens_after,
            "fell_back": change.fell_back,
            "steps": [steps.index(step) for step in change.steps],
            "removed": pooled(change.removed),
            "written": pooled(change.written),
        }

    runs = [{**_figures(row), "changes": [change_data(change) for change in row.changes]} for row in results.runs]
    data = {
        "window": results.window,
        "results": [_figures(row) for row in results.results],
        "runs": runs,
        # Pairs, because JavaScript reorders keys that look like numbers.
        "skipped": list(results.skipped.items()),
        "repairs": [(run, list(counts.items())) for run, counts in results.repairs.items() if any(counts.values())],
        "warnings": results.warnings,
        "best": results.best,
        "best_code": results.best_code,
        # Each variant writes notes of its own, but they have most of their lines in common.
        "texts": [[lines.index(line) for line in text.split("\n")] for text in texts.values],
        "lines": lines.values,
        "messages": messages.values,
        "steps": steps.values,
    }
    return render_page("Compression variants compared", data, _ASSETS)


def _figures(row: Row) -> dict[str, Any]:
    return {name: getattr(row, name) for name in _FIGURES}
