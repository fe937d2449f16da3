"""What a live experiment measured of each trial and each variant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

_Z = NormalDist().inv_cdf(0.975)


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


def summarize(trials: Sequence[Trial]) -> Summary:
    costs = [trial.cost for trial in trials if trial.cost is not None]
    return Summary(
        trials=len(trials),
        success=_mean([trial.score for trial in trials]),
        interval=wilson(sum(trial.score for trial in trials), len(trials)),
        mean_tokens=_mean([trial.tokens for trial in trials]),
        mean_cost=sum(costs) / len(trials) if costs else None,
        mean_compressions=_mean([trial.compressions for trial in trials]),
        fallbacks=sum(trial.fallbacks for trial in trials),
        errors=sum(trial.error is not None for trial in trials),
    )


def wilson(successes: float, trials: int) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (centre - reach if successes else 0.0), (centre + reach if successes < trials else 1.0)


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
