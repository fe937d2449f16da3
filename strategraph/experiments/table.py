"""A comparison as a table for the terminal."""

import io
from collections import Counter
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from strategraph._text import counted, one_line, printable
from strategraph.experiments.results import Results, Row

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


def as_text(results: Results) -> str:
    # Wide enough that no figure is ever cut short to fit.
    console = Console(file=io.StringIO(), width=400, color_system=None)
    with console.capture() as captured:
        console.print(_table(results))
    table = [line.rstrip() for line in captured.get().splitlines()] if results.results else []
    lines = [*_heading(results), *table, "", *_notes(results)]
    if results.best_code:
        lines += ["", f"Best here: {_line(results.best or '')}", "", printable(results.best_code)]
    return "\n".join(lines).strip()


def _heading(results: Results) -> list[str]:
    runs, turns = len({row.run for row in results.runs}), max((row.turns for row in results.results), default=0)
    return [f"{counted(runs, 'run')}, {counted(turns, 'turn')}, a window of {results.window:,} tokens", ""] * bool(runs)


def _table(results: Results) -> Table:
    table = Table("\nvariant", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    columns = {title: cell for title, cell in _COLUMNS.items() if any(map(cell, results.results))}
    for title in columns:
        table.add_column(title, justify="right")
    for row in results.results:
        name = Text(_line(row.variant, 80) + (" !" if row.error else " *" if row.on_frontier else ""))
        table.add_row(name, *(cell(row) or "-" for cell in columns.values()))
    return table


def _notes(results: Results) -> list[str]:
    notes = []
    if results.results:
        notes.append("Cost is input priced with a prompt cache, against no compression.")
        notes.append("Names missed is a proxy for what the agent lost, not a solve rate.")
    if any(row.on_frontier for row in results.results):
        notes.append("* Fits the window, rarely falls back, and no other such beats it on both cost and retention.")
    if any(row.fallbacks for row in results.results):
        notes.append("Where a variant fell back, its figures are partly the fallback's.")
    notes += [f"{row.variant} fell back: {row.fallback_reason}" for row in results.results if row.fallback_reason]
    if results.results and not any(row.compressions or row.overflows or row.error for row in results.results):
        notes.append("Nothing was compressed at this window. Try a smaller one.")
    notes += [f"! {row.variant}: {row.error}" for row in results.results if row.error]
    notes += [
        f"{row.variant} lost: {', '.join(map(repr, row.facts_lost))}" for row in results.results if row.facts_lost
    ]
    for reason in dict.fromkeys(results.skipped.values()):
        notes.append(f"Skipped, as {reason}: {', '.join(n for n, why in results.skipped.items() if why == reason)}")
    if repairs := sum(map(Counter, results.repairs.values()), Counter[str]()):
        notes.append(f"Repaired in the transcripts: {', '.join(f'{kind} ({n})' for kind, n in repairs.items())}")
    return [_line(note) for note in notes]


def _line(text: str, limit: int = 600) -> str:
    return printable(one_line(text, limit))


def _short(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:,}"
