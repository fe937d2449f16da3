"""An experiment's results as plain text."""

from rich.cells import cell_len

from strategraph._text import counted, one_line, printable
from strategraph.experiments.live.results import ExperimentResults, Summary, Trial

_HEADINGS = ["variant", "trials", "success", "95% interval", "tokens", "cost", "compressions", "fallbacks", "errors"]
_ERRORS_SHOWN = 5


def render(results: ExperimentResults) -> str:
    rows = [_HEADINGS, *([_shown(name), *_figures(summary)] for name, summary in results.variants.items())]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])])
        for name, *figures in rows
    ]
    return "\n".join([*lines, "", *_notes(results), *_errors(results.trials)])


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
