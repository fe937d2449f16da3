"""A comparison as plain text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from strategraph._text import counted, printable, printable_line
from strategraph.experiments.conclusions import listed, measures_of, ranking_rule
from strategraph.experiments.measures import COST, DIAGNOSTICS, PROBES, WITH_RECALL, title_of
from strategraph.experiments.rows import Row
from strategraph.experiments.spending import amount

if TYPE_CHECKING:
    from strategraph.experiments.comparison import Comparison

_COSTS: dict[str, Callable[[Row], str | None]] = {
    "peak\ntokens": lambda row: f"{row.peak_tokens:,}",
    "total\ntokens": lambda row: _short(row.total_tokens),
    "cost": lambda row: f"{row.cost_ratio:.2f}",
    "dollars": lambda row: None if row.dollars is None else f"{row.dollars:.{2 if row.dollars >= 1 else 4}f}",
    "compr-\nessions": lambda row: f"{row.compressions:,}",
    "fall-\nbacks": lambda row: f"{row.fallbacks:,}",
    "over-\nflows": lambda row: f"{row.overflows:,}",
}


def as_text(comparison: Comparison) -> str:
    rows = [*comparison.results, *comparison.controls]
    parts = [_heading(comparison), *_figures(rows), _differences(comparison)] if comparison.results else []
    parts += [
        "\n".join(map(printable_line, lines)) for lines in (_notes(comparison), comparison.conclusion if parts else [])
    ]
    if comparison.best_code:
        parts += [f"Best here: {printable_line(comparison.best or '')}", printable(comparison.best_code)]
    return "\n\n".join(filter(None, parts))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Names at the left and figures at the right, none ever cut short to fit. A heading may have two lines."""
    tops = list(zip(*(heading.rpartition("\n")[::2] for heading in headings), strict=True))
    cells = [*filter(any, tops), *rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def joined(row: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))])

    return "\n".join(joined(row).rstrip() for row in cells)


def _heading(comparison: Comparison) -> str:
    runs, turns = len(comparison.results[0].by_run), max(row.turns for row in comparison.results)
    windows = [f"{window:,}" for window in sorted({row.window for row in comparison.results})]
    sizes = f"{'windows' if len(windows) > 1 else 'a window'} of {listed(windows)} tokens"
    return f"{counted(runs, 'run')}, {counted(turns, 'turn')}, {sizes}"


def _figures(rows: list[Row]) -> list[str]:
    def by(columns: dict[str, Callable[[Row], str | None]], corner: str = "variant") -> str:
        filled = {title: cell for title, cell in columns.items() if any(map(cell, rows))}
        cells = ([_name(row), *(cell(row) or "-" for cell in filled.values())] for row in rows)
        return table([corner, *filled], cells) if filled else ""

    def share(measure: str) -> Callable[[Row], str | None]:
        return lambda row: (
            f"{'? ' * (measure in row.flagged)}{row.scores[measure]:.1%}" if measure in row.scores else None
        )

    counts = {key: count for row in reversed(rows) for key, count in row.counts.items()}
    kinds = sorted(key.partition("/")[2] for key in counts if key.startswith(f"{PROBES}/"))

    def both(kind: str) -> Callable[[Row], str | None]:
        keys = f"{PROBES}/{kind}", f"{WITH_RECALL}/{kind}"
        return lambda row: " / ".join(f"{row.scores[key]:4.0%}" for key in keys) if keys[0] in row.scores else None

    scores = {_title(measure): share(measure) for measure in measures_of(rows)}
    by_kind = {f"{printable_line(kind, 30)} ({counts[f'{PROBES}/{kind}']})": both(kind) for kind in kinds}
    return [by(_COSTS), by(scores), by(by_kind, "probes / with recall")]


def _differences(comparison: Comparison) -> str:
    found = {(each.variant, each.measure): each for each in comparison.differences if each.pairs > 1}
    if not found:
        return ""
    measures = [COST, *measures_of(comparison.results)]
    cells = (
        [printable_line(variant, 80), *(str(found.get((variant, measure), "-")) for measure in measures)]
        for variant in dict.fromkeys(variant for variant, _ in found)
    )
    corner = f"points against\n{printable_line(next(iter(found.values())).against, 80)}"
    return table([corner, *(_title(measure) for measure in measures)], cells)


def _notes(comparison: Comparison) -> list[str]:
    rows, notes = comparison.results, []
    if rows:
        notes.append("Cost is priced with a prompt cache, a summariser included, against no compression.")
        notes.append(
            "± gives the 95% interval of a difference, paired over runs."
            if len(rows[0].by_run) > 1
            else "One run gives no interval, so any difference may be chance."
        )
    if any(row.on_frontier for row in rows):
        notes.append(f"* {ranking_rule(comparison.ranked_on)}")
    if any(row.flagged for row in rows):
        notes.append("? A control, shown in brackets, does as well. Such a figure is no reason to choose a variant.")
    for control in dict.fromkeys(comparison.flagged.values()):
        titles = [title_of(measure) for measure, name in comparison.flagged.items() if name == control]
        which = f"The control {control!r}" if len({row.window for row in rows}) == 1 else "At each window, a control"
        notes.append(f"{which} does as well as every variant that fits on {listed(titles)}.")
    if any(row.fallbacks for row in rows):
        notes.append("Where a variant fell back, its figures are partly the fallback's.")
    notes += [f"{row.variant} fell back: {row.fallback_reason}" for row in rows if row.fallback_reason]
    notes += [f"! {row.variant}: {row.error}" for row in (*rows, *comparison.controls) if row.error]
    notes += [f"{row.variant} lost: {', '.join(map(repr, row.facts_lost))}" for row in rows if row.facts_lost]
    for reason in dict.fromkeys(comparison.skipped.values()):
        notes.append(f"Skipped, as {reason}: {', '.join(n for n, why in comparison.skipped.items() if why == reason)}")
    if repairs := sum(map(Counter, comparison.repairs.values()), Counter[str]()):
        notes.append(f"Repaired in the transcripts: {', '.join(f'{kind} ({n})' for kind, n in repairs.items())}")
    notes += [*comparison.notes, *(f"Warning: {warning}" for warning in comparison.warnings)]
    return notes + [f"Spent on models: {amount(comparison.spent)}."] * bool(comparison.spent.calls)


def _name(row: Row) -> str:
    name = f"({printable_line(row.variant, 80)})" if row.standing == "control" else printable_line(row.variant, 80)
    return name + (" !" if row.error else " *" if row.on_frontier else "")


def _title(measure: str) -> str:
    title = printable_line(title_of(measure))
    if measure in (*DIAGNOSTICS, WITH_RECALL):
        title = "\n".join(title.rsplit(" ", 1))
    return title


def _short(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else f"{count:,}"
