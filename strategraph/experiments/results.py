"""What a comparison measured."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Change:
    """One compression in a replay. `removed` and `written` hold (handle, role, text) for each message."""

    turn: int
    """The number, from 1, of the first request after it."""
    tokens_before: int
    tokens_after: int
    steps: list[dict[str, Any]]
    fell_back: bool
    removed: list[tuple[str, str, str]]
    written: list[tuple[str, str, str]]
    """New notes, and the new text of messages that were rewritten; those are in `removed` too."""


@dataclass(frozen=True)
class Row:
    """One variant's figures, on one recorded run or, where `run` is None, on all of them.

    Attributes:
        variant: The variant's name.
        run: The recorded run's name.
        turns: The model requests that were replayed.
        peak_tokens: The largest request.
        total_tokens: All input, a summariser's too.
        cost: Input tokens as a cache prices them: a prefix shared with the previous request at 0.1,
            the rest at 1.25, and a summariser's input at 1.
        cost_ratio: `cost` against that of the same runs without compression.
        dollars: The cost in money, if prices were given.
        compressions: How often the history was compressed.
        fallbacks: In how many of those the compressor failed or kept too much to fit.
        overflows: Requests above the window.
        names_needed: Paths and identifiers that a call used and had learnt from earlier in the run.
        names_missed: The share of those that the request for the call did not show.
        facts_kept: The share of the listed facts that the last request showed, of those that it would
            have shown without compression. None if there are none.
        on_frontier: No other variant that fitted and rarely fell back is better on both cost and retention.
        error: Why a replay did not reach the end of the recording, if one did not.
        fallback_reason: Why the first fallback was needed.
    """

    variant: str
    run: str | None
    turns: int
    peak_tokens: int
    total_tokens: int
    cost: float
    cost_ratio: float
    dollars: float | None
    compressions: int
    fallbacks: int
    overflows: int
    names_needed: int
    names_missed: float
    facts_kept: float | None
    on_frontier: bool = False
    error: str | None = None
    fallback_reason: str | None = None
    facts_lost: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list, repr=False)
    """For one run, the tokens of each request."""
    changes: list[Change] = field(default_factory=list, repr=False)
    """For one run, each compression."""


@dataclass(frozen=True)
class Results:
    """`results` has one row a variant, and `runs` one for each variant on each recorded run.

    `skipped` gives the reason for each variant that was not replayed, and `repairs` counts what was mended
    in each recorded run. `best` names the recommended variant, and `best_code` builds it.
    """

    window: int
    results: list[Row]
    runs: list[Row]
    skipped: dict[str, str]
    repairs: dict[str, dict[str, int]]
    warnings: list[str]
    best: str | None
    best_code: str | None
