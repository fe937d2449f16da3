"""What a live experiment measured of each trial and each variant, and its form as plain text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean

from rich.cells import cell_len

from strategraph._text import counted, one_line, printable
from strategraph.llm.request import Usage

_Z = NormalDist().inv_cdf(0.975)
_HEADINGS = ["variant", "trials", "success", "95% interval", "tokens", "cost", "compressions", "fallbacks", "errors"]
_ERRORS_SHOWN = 5


@dataclass(frozen=True)
class Trial:
    """One variant on one task, once.

    Attributes:
        repeat: Counted from 1.
        score: From 0 to 1; 0 after an error.
        output: The start of the run's output, as text; None if the run did not finish.
        error: What went wrong in making the agent, in the run or in the scorer, if anything did.
        cost: In US dollars; None if no price is known.
        fallbacks: The compressions in which the compressor failed or kept too much, so that another took over.
        seconds: The run alone, without scoring.
    """

    task: str
    variant: str
    repeat: int
    score: float
    output: str | None
    error: str | None
    tokens: int
    cost: float | None
    compressions: int
    fallbacks: int
    seconds: float


@dataclass(frozen=True)
class Summary:
    """One variant's finished trials. `success` and the means are None if there are none.

    Attributes:
        success: The mean score.
        interval: The 95% Wilson interval of `success`.
        errors: The trials that ended in an error.
        fallbacks: Summed over the trials.
    """

    trials: int
    success: float | None
    interval: tuple[float, float]
    mean_tokens: float | None
    mean_cost: float | None
    mean_compressions: float | None
    fallbacks: int
    errors: int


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


def summarize(trials: Sequence[Trial]) -> Summary:
    costs = [trial.cost for trial in trials if trial.cost is not None]
    return Summary(
        trials=len(trials),
        success=_mean([trial.score for trial in trials]),
        interval=_wilson(sum(trial.score for trial in trials), len(trials)),
        mean_tokens=_mean([trial.tokens for trial in trials]),
        mean_cost=sum(costs) / len(trials) if costs else None,
        mean_compressions=_mean([trial.compressions for trial in trials]),
        fallbacks=sum(trial.fallbacks for trial in trials),
        errors=sum(trial.error is not None for trial in trials),
    )


def _wilson(successes: float, trials: int) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (centre - reach if successes else 0.0), (centre + reach if successes < trials else 1.0)


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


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
