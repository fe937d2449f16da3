"""A comparison as a page: the data that the scripts in `viz/assets` draw."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from strategraph.experiments.conclusions import measures_of, ranking_rule
from strategraph.experiments.costs import shared_start
from strategraph.experiments.measures import DIAGNOSTICS, title_of
from strategraph.experiments.rows import Change, Row, figures_of, shown
from strategraph.llm.messages import Message
from strategraph.viz.page import Pool, render_page

if TYPE_CHECKING:
    from strategraph.experiments.comparison import Comparison

_PARTS = ("summary", "scatter", "misses", "requests", "sizes", "changes")
_ASSETS = ("report.css", "address.js", *(f"report-{part}.js" for part in _PARTS), "report.js")


def as_html(comparison: Comparison) -> str:
    lines, texts, messages, steps, checks = Pool(), Pool(), Pool(), Pool(), Pool()

    def pooled(entries: Iterable[tuple[str, str, str]]) -> list[int]:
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

    def request_data(row: Row) -> Iterator[list[int]]:
        """How many messages each request shares with the one before, and then its others."""
        before: list[Message] = []
        for request in row.requests:
            shared = shared_start(before, before := list(request.messages))
            yield [shared, *pooled(map(shown, before[shared:]))]

    def run_data(row: Row) -> dict[str, Any]:
        misses = [
            (miss.turn, checks.index((miss.measure, miss.text, miss.score, miss.kind, miss.expected, miss.answer)))
            for miss in row.misses
        ]
        details = {"sizes": row.sizes, "requests": list(request_data(row)), "misses": misses}
        return figures_of(row) | details | {"changes": list(map(change_data, row.changes))}

    rows = [*comparison.results, *comparison.controls]
    data = {
        "results": list(map(figures_of, rows)),
        "runs": [run_data(each) for row in rows for each in row.by_run],
        "measures": [
            {"key": key, "title": title_of(key), "loss": key in DIAGNOSTICS, "flag": comparison.flagged.get(key)}
            for key in measures_of(rows)
        ],
        "ranked_on": comparison.ranked_on,
        "rule": ranking_rule(comparison.ranked_on),
        "differences": list(map(dataclasses.asdict, comparison.differences)),
        "conclusion": comparison.conclusion,
        # Pairs, because JavaScript reorders keys that look like numbers.
        "skipped": list(comparison.skipped.items()),
        "repairs": [(run, list(counts.items())) for run, counts in comparison.repairs.items() if any(counts.values())],
        "warnings": comparison.warnings,
        "best": comparison.best,
        "best_code": comparison.best_code,
        # Each variant writes notes of its own, but they have most of their lines in common.
        "texts": [[lines.index(line) for line in text.split("\n")] for text in texts.values],
        "lines": lines.values,
        "messages": messages.values,
        "steps": steps.values,
        "checks": checks.values,
    }
    return render_page("Compression variants compared", data, _ASSETS)
