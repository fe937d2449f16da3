"""What a live experiment measured of each trial and each variant, and its form as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from strategraph._text import counted, did_you_mean, printable_line
from strategraph.errors import ConfigurationError
from strategraph.experiments.intervals import Difference, paired, wilson
from strategraph.experiments.tables import table
from strategraph.llm.request import Usage

_HEADINGS = ["variant", "trials", "success", "95% interval", "tokens", "cost", "compressions", "fallbacks", "errors"]
_ERRORS_SHOWN = 5


@dataclass(frozen=True)
class Trial:
    """One variant on one task, once.

    Attributes:
        repeat: Counted from 1.
        score: From 0 to 1; 0 after an error. Of several, the first.
        output: The first 2,000 characters of the run's output, as text; None if the run did not finish.
        error: What went wrong in making the agent, in the run or in the scorer, if anything did.
        cost: In US dollars; None if no price is known.
        fallbacks: The compressions in which the compressor failed or kept too much, so that another took over.
        seconds: The run alone, without scoring.
        scores: All of them by name, if the scorer gave a dict.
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
    scores: dict[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Summary:
    """One variant's finished trials. `success` and the means are None if there are none.

    Attributes:
        success: The mean over tasks of each task's mean score.
        interval: The 95% Wilson interval of `success`, in which a task counts once however often it was repeated.
            For scores between 0 and 1 it errs on the wide side.
        scores: The same mean for each named score.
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
    scores: dict[str, float] = field(default_factory=dict, hash=False)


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

    def difference(self, variant: str, against: str, score: str | None = None) -> Difference:
        """One variant's success, or its score of that name, minus another's. The interval is paired over tasks."""
        if score is not None and score not in (names := self.variants[variant].scores):
            raise ConfigurationError(f"{variant} has no score {score!r}. {did_you_mean(score, names)}")
        if not (found := self._difference(variant, against, score)):
            raise ConfigurationError(f"{variant!r} and {against!r} have finished no task in common.")
        return found

    def __str__(self) -> str:
        named = list(dict.fromkeys(name for summary in self.variants.values() for name in summary.scores))
        headings = [*_HEADINGS[:2], printable_line(named[0], 30) if named else _HEADINGS[2], *_HEADINGS[3:]]
        rows = (
            [printable_line(name, 60), *_figures(each), *(_number(each.scores.get(key), "{:.0%}") for key in named[1:])]
            for name, each in self.variants.items()
        )
        first, *others = self.variants
        differences = [
            f"{printable_line(name, 60)} against {printable_line(first, 60)}: "
            f"{found} points, paired over {found.pairs} tasks"
            + ("." if found.interval else ", which are too few for an interval.")
            for name in others
            if (found := self._difference(name, first, None)) and found.pairs > 1
        ]
        figures = table([*headings, *(printable_line(name, 30) for name in named[1:])], rows)
        return "\n".join([figures, "", *differences, *_notes(self), *_errors(self.trials)])

    def _difference(self, variant: str, against: str, score: str | None) -> Difference | None:
        ours, theirs = (_by_task([t for t in self.trials if t.variant == name], score) for name in (variant, against))
        gaps = [(ours[task] - theirs[task], 1) for task in ours if task in theirs]
        return Difference(variant, against, score or "success", *paired(gaps), len(gaps)) if gaps else None


def summarize(trials: Sequence[Trial]) -> Summary:
    costs, means = [trial.cost for trial in trials if trial.cost is not None], list(_by_task(trials).values())
    named = dict.fromkeys(name for trial in trials for name in trial.scores)
    return Summary(
        trials=len(trials),
        success=_mean(means),
        interval=wilson(sum(means), len(means)),
        mean_tokens=_mean([trial.tokens for trial in trials]),
        mean_cost=sum(costs) / len(trials) if costs else None,
        mean_compressions=_mean([trial.compressions for trial in trials]),
        fallbacks=sum(trial.fallbacks for trial in trials),
        errors=sum(trial.error is not None for trial in trials),
        scores={name: fmean(_by_task(trials, name).values()) for name in named},
    )


def _by_task(trials: Sequence[Trial], name: str | None = None) -> dict[str, float]:
    """Repeats of a task say less than as many tasks would. An error is 0 on every score."""
    scores: dict[str, list[float]] = {}
    for trial in trials:
        if name is None or trial.error or name in trial.scores:
            scores.setdefault(trial.task, []).append(trial.scores.get(name, 0) if name else trial.score)
    return {task: fmean(each) for task, each in scores.items()}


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
    return [*notes, *(printable_line(warning, 400) for warning in results.warnings)]


def _errors(trials: list[Trial]) -> list[str]:
    alike: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.error is not None:
            alike.setdefault(trial.error, []).append(trial)
    lines = []
    for error, (first, *others) in list(alike.items())[:_ERRORS_SHOWN]:
        more = f" and in {counted(len(others), 'other trial')}" if others else ""
        where = f"{printable_line(first.variant, 60)} on task {printable_line(first.task, 60)}"
        lines.append(f"Error in {where}{more}: {printable_line(error, 400)}")
    if len(alike) > _ERRORS_SHOWN:
        lines.append("The other errors are in the results' `trials`.")
    if alike:
        lines.append("An error scores 0. To run those trials again, pass retry_errors=True.")
    return lines


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
