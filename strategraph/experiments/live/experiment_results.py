"""ExperimentResults, and its form as plain text."""

from dataclasses import dataclass, field

from rich.cells import cell_len

from strategraph._text import counted, one_line, printable
from strategraph.experiments.live.results import Summary, Trial
from strategraph.llm.request import Usage

_HEADINGS = ["variant", "trials", "success", "95% interval", "tokens", "cost", "compressions", "fallbacks", "errors"]
_ERRORS_SHOWN = 5


@dataclass(frozen=True)
class ExperimentResults:
    """A live experiment, finished or so far. Print it for a table.

    Attributes:
        variants: Each variant's figures, by name.
        trials: A row for each finished trial.
        spent: Every model call, those of failed and stopped trials and of earlier runs too.
        reused: How many of `trials` an earlier run finished.
        remaining: How many trials a cap left undone.
        stopped_by: That cap, "max_cost" or "max_tokens"; None if nothing remains.
        warnings: What the figures do not show.
    """

    variants: dict[str, Summary]
    trials: list[Trial] = field(repr=False)
    spent: Usage
    reused: int
    remaining: int
    stopped_by: str | None
    warnings: list[str]

    def __str__(self) -> str:
        rows = [_HEADINGS, *([_shown(name), *_figures(summary)] for name, summary in self.variants.items())]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])])
            for name, *figures in rows
        ]
        return "\n".join([*lines, "", *_notes(self), *_errors(self.trials)])


def _figures(summary: Summary) -> list[str]:
    return [
        f"{summary.trials:,}",
        _number(summary.success, "{:.0%}"),
        "{:.0%} to {:.0%}".format(*summary.interval),
        _number(summary.mean_tokens, "{:,.0f}"),
        _number(summary.mean_cost, "${:,.4f}"),
        _number(summary.mean_compressions, "{:,.1f}"),
        f"{summary.fallbacks:,}",
        f"{summary.errors:,}",
    ]


def _notes(results: ExperimentResults) -> list[str]:
    spent = results.spent
    money = "" if spent.cost is None else f" and ${spent.cost:,.4f}"
    notes = [f"Tokens, cost and compressions are means. Spent in all: {counted(spent.total_tokens, 'token')}{money}."]
    if results.reused:
        notes.append(f"Kept from an earlier run: {counted(results.reused, 'trial')}.")
    if cap := results.stopped_by:
        notes.append(f"Stopped by {cap} with {counted(results.remaining, 'trial')} to go. Raise it to continue.")
    return [*notes, *(_shown(warning, 400) for warning in results.warnings)]


def _errors(trials: list[Trial]) -> list[str]:
    alike: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.error is not None:
            alike.setdefault(trial.error, []).append(trial)
    lines = []
    for error, (first, *others) in list(alike.items())[:_ERRORS_SHOWN]:
        more = f" and in {counted(len(others), 'other trial')}" if others else ""
        lines.append(f"Error in {_shown(first.variant)} on task {_shown(first.task)}{more}: {_shown(error, 400)}")
    if len(alike) > _ERRORS_SHOWN:
        lines.append("The other errors are in the results' `trials`.")
    if alike:
        lines.append("An error scores 0. To run those trials again, pass retry_errors=True.")
    return lines


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)


def _shown(text: str, limit: int = 60) -> str:
    return printable(one_line(text, limit))
