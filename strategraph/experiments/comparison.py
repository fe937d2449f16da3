"""Comparison: the figures, and their forms as text, JSON, CSV and HTML."""

import csv
import dataclasses
import io
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from strategraph._text import counted, one_line, printable
from strategraph.experiments.scoring import Change, Row
from strategraph.viz.page import Pool, render_page

_FIGURES = [field.name for field in dataclasses.fields(Row) if field.name not in ("sizes", "changes")]
_FORMULA_STARTS = ("=", "+", "-", "@")
_ASSETS = ("report.css", "report-summary.js", "report-scatter.js", "report-sizes.js", "report-changes.js", "report.js")


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` found. Print it for a table, or index it by a variant's name for that row.

    `results` has one row a variant, and `runs` one for each variant on each recorded run. `skipped` gives the
    reason for each variant that was not replayed, and `repairs` counts what was mended in each recorded run.
    `best` names the recommended variant, and `best_code` builds it.
    """

    window: int
    results: list[Row]
    runs: list[Row]
    skipped: dict[str, str]
    repairs: dict[str, dict[str, int]]
    warnings: list[str]
    best: str | None
    best_code: str | None

    def __getitem__(self, variant: str) -> Row:
        return {row.variant: row for row in self.results}[variant]

    def __str__(self) -> str:
        return _as_text(self)

    def __repr__(self) -> str:
        runs = counted(len({row.run for row in self.runs}), "run")
        return f"<Comparison of {counted(len(self.results), 'variant')} on {runs}: best {self.best!r}>"

    def to_json(self) -> str:
        """`results` has a row for each variant, and `runs` one for each variant on each run."""
        rows = {"results": list(map(_figures, self.results)), "runs": list(map(_figures, self.runs))}
        return json.dumps({**vars(self), **rows}, indent=2)

    def to_csv(self) -> str:
        """The variants' totals, with an empty `run`, then each run's rows."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_FIGURES)
        writer.writerows(map(_cell, _figures(row).values()) for row in (*self.results, *self.runs))
        return text.getvalue()

    def to_html(self) -> str:
        """One page that needs no network, to be saved as UTF-8. It holds text from the transcripts."""
        return _as_html(self)


def _figures(row: Row) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in _FIGURES}
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in values.items()}


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = "; ".join(value) if isinstance(value, list) else value
    if not isinstance(value, str):
        return value
    text = _line(value, 2_000)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


_COLUMNS: dict[str, Callable[[Row], str | None]] = {
    "peak\ntokens": lambda row: f"{row.peak_tokens:,}",
    "total\ntokens": lambda row: _short(row.total_tokens),
    "\ncost": lambda row: f"{row.cost_ratio:.2f}",
    "\ndollars": lambda row: None if row.dollars is None else f"{row.dollars:.{2 if row.dollars >= 1 else 4}f}",
    "compr-\nessions": lambda row: f"{row.compressions:,}",
    "fall-\nbacks": lambda row: f"{row.fallbacks:,}",
    "over-\nflows": lambda row: f"{row.overflows:,}",
    "names\nmissed": lambda row: f"{row.names_missed:.1%}" if row.names_needed else "-",
    "facts\nkept": lambda row: None if row.facts_kept is None else f"{row.facts_kept:.0%}",
}


def _as_text(comparison: Comparison) -> str:
    # Wide enough that no figure is ever cut short to fit.
    console = Console(file=io.StringIO(), width=400, color_system=None)
    with console.capture() as captured:
        console.print(_table(comparison))
    table = [line.rstrip() for line in captured.get().splitlines()] if comparison.results else []
    runs, turns = len({row.run for row in comparison.runs}), max((row.turns for row in comparison.results), default=0)
    heading = f"{counted(runs, 'run')}, {counted(turns, 'turn')}, a window of {comparison.window:,} tokens"
    lines = [heading if runs else "", "", *table, "", *_notes(comparison)]
    if comparison.best_code:
        lines += ["", f"Best here: {_line(comparison.best or '')}", "", printable(comparison.best_code)]
    return "\n".join(lines).strip()


def _table(comparison: Comparison) -> Table:
    table = Table("\nvariant", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    columns = {title: cell for title, cell in _COLUMNS.items() if any(map(cell, comparison.results))}
    for title in columns:
        table.add_column(title, justify="right")
    for row in comparison.results:
        name = Text(_line(row.variant, 80) + (" !" if row.error else " *" if row.on_frontier else ""))
        table.add_row(name, *(cell(row) or "-" for cell in columns.values()))
    return table


def _notes(comparison: Comparison) -> list[str]:
    rows, notes = comparison.results, []
    if rows:
        notes.append("Cost is input priced with a prompt cache, against no compression.")
        notes.append("Names missed is a proxy for what the agent lost, not a solve rate.")
    if any(row.on_frontier for row in rows):
        notes.append("* Fits the window, rarely falls back, and no other such beats it on both cost and retention.")
    if any(row.fallbacks for row in rows):
        notes.append("Where a variant fell back, its figures are partly the fallback's.")
    notes += [f"{row.variant} fell back: {row.fallback_reason}" for row in rows if row.fallback_reason]
    if rows and not any(row.compressions or row.overflows or row.error for row in rows):
        notes.append("Nothing was compressed at this window. Try a smaller one.")
    notes += [f"! {row.variant}: {row.error}" for row in rows if row.error]
    notes += [f"{row.variant} lost: {', '.join(map(repr, row.facts_lost))}" for row in rows if row.facts_lost]
    for reason in dict.fromkeys(comparison.skipped.values()):
        notes.append(f"Skipped, as {reason}: {', '.join(n for n, why in comparison.skipped.items() if why == reason)}")
    if repairs := sum(map(Counter, comparison.repairs.values()), Counter[str]()):
        notes.append(f"Repaired in the transcripts: {', '.join(f'{kind} ({n})' for kind, n in repairs.items())}")
    return [_line(note) for note in notes]


def _line(text: str, limit: int = 600) -> str:
    return printable(one_line(text, limit))


def _short(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:,}"


def _as_html(comparison: Comparison) -> str:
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

    runs = [
        {**_page_figures(row), "changes": [change_data(change) for change in row.changes]} for row in comparison.runs
    ]
    data = {
        "window": comparison.window,
        "results": [_page_figures(row) for row in comparison.results],
        "runs": runs,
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
    }
    return render_page("Compression variants compared", data, _ASSETS)


def _page_figures(row: Row) -> dict[str, Any]:
    return {name: getattr(row, name) for name in (*_FIGURES, "sizes")}
