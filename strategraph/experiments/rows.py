"""Row: one variant's figures, from the replay of a run or added up over all of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strategraph.experiments.costs import Prices
from strategraph.experiments.measures import DIAGNOSTICS, FACTS, NAMES, Check
from strategraph.experiments.replay import Replayed, is_turn
from strategraph.llm.messages import Message
from strategraph.llm.request import Request
from strategraph.log.events import Event, EventType
from strategraph.log.exchanges import message_text
from strategraph.log.session import Session
from strategraph.stores.memory import MemoryStore


@dataclass(frozen=True)
class Change:
    """One compression in a replay. `removed` and `written` hold (handle, role, text) for each message."""

    turn: int
    """That of the first request after it, counted from 0."""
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
        window: The one that it was replayed at.
        turns: The model requests that were replayed.
        peak_tokens: The largest request.
        total_tokens: All input, and a summariser's input and output.
        cost: Tokens as a cache prices them: a prefix shared with the previous request at 0.1, other input at 1.25,
            a summariser's input at 1 unless it is cached too, and its output at 5.
        cost_ratio: `cost` against that of the same runs without compression.
        dollars: The cost in money, if prices were given.
        compressions: How often the history was compressed.
        fallbacks: In how many of those the compressor failed or kept too much to fit.
        overflows: Requests above the window.
        scores: By measure, a share from 0 to 1. A measure with nothing to check is left out.
        counts: By measure, how many checks that share is of.
        standing: "frontier", "beaten", "overflows", "falls back", "stopped" or "control".
        beaten_by: A variant or control that costs no more and does no worse.
        flagged: The measures on which a control does as well as this variant, each with that control's name.
        error: Why a replay did not reach the end of the recording, if one did not.
        fallback_reason: Why the first fallback was needed.
        misses: Every check that fell short, with its run and turn.
    """

    variant: str
    run: str | None
    window: int
    turns: int
    peak_tokens: int
    total_tokens: int
    cost: float
    cost_ratio: float
    dollars: float | None
    compressions: int
    fallbacks: int
    overflows: int
    scores: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict, repr=False)
    standing: str | None = None
    beaten_by: str | None = None
    flagged: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    fallback_reason: str | None = None
    misses: list[Check] = field(default_factory=list, repr=False)
    by_run: list["Row"] = field(default_factory=list, repr=False)
    """For all runs, the row of each."""
    requests: Sequence[Request] = field(default=(), repr=False)
    """For one run, what the model would have been sent at each turn."""
    sizes: list[int] = field(default_factory=list, repr=False)
    """For one run, the tokens of each request."""
    changes: list[Change] = field(default_factory=list, repr=False)
    """For one run, each compression."""

    @property
    def names_needed(self) -> int:
        """Paths and identifiers that a call used and had learnt from earlier in the run."""
        return self.counts.get(NAMES, 0)

    @property
    def names_missed(self) -> float:
        """The share of those that the request for the call did not show whole."""
        return self.scores.get(NAMES, 0.0)

    @property
    def facts_kept(self) -> float | None:
        """The share of the listed facts that the last request showed. None if no run has any."""
        return self.scores.get(FACTS)

    @property
    def facts_lost(self) -> list[str]:
        """Those that it did not show."""
        return list(dict.fromkeys(miss.text for miss in self.misses if miss.measure == FACTS))

    @property
    def on_frontier(self) -> bool:
        """Whether it fitted, rarely fell back, and is not beaten."""
        return self.standing == "frontier"


def merit(row: Row, measure: str) -> float:
    """Its score, turned so that more is better."""
    return 1 - row.scores.get(measure, 1) if measure in DIAGNOSTICS else row.scores.get(measure, 0)


def row_of(variant: str, replayed: Replayed, baseline: float, prices: Prices | None) -> Row:
    """With no scores yet."""
    bill, changes, side_calls = replayed.bill, _changes(replayed.events), replayed.side_calls
    return Row(
        variant,
        replayed.recording.name,
        replayed.window,
        turns=len(bill.sizes),
        peak_tokens=max(bill.sizes, default=0),
        total_tokens=sum(bill.sizes) + sum(call["input_tokens"] + call["output_tokens"] for call in side_calls),
        cost=replayed.cost,
        cost_ratio=replayed.cost / baseline,
        dollars=bill.dollars(prices, [event.data for event in replayed.replies], side_calls) if prices else None,
        compressions=len(changes),
        fallbacks=sum(change.fell_back for change in changes),
        overflows=replayed.overflows,
        error=replayed.error,
        fallback_reason=next((s["error"] for change in changes for s in change.steps if "error" in s), None),
        requests=replayed.requests,
        sizes=bill.sizes,
        changes=changes,
    )


def scored(row: Row, checks: Iterable[Check]) -> Row:
    """A probe also counts under its kind, as in "probes/finding"."""
    counts: Counter[str] = Counter()
    sums: dict[str, float] = {}
    misses = []
    for check in checks:
        misses += [replace(check, score=float(check.score))] if check.score < 1 else []
        for key in (check.measure, f"{check.measure}/{check.kind}")[: 2 if check.kind else 1]:
            counts[key] += 1
            sums[key] = sums.get(key, 0) + (1 - check.score if key in DIAGNOSTICS else check.score)
    scores = {key: sums[key] / count for key, count in counts.items()}
    return replace(row, scores=row.scores | scores, counts=row.counts | counts, misses=[*row.misses, *misses])


def total_of(rows: Sequence[Row], baseline: float) -> Row:
    """A share is over all the checks together, and not a mean of the runs' shares."""
    cost, counts = sum(row.cost for row in rows), sum((Counter(row.counts) for row in rows), Counter[str]())
    failed = [row for row in rows if row.error]
    return Row(
        rows[0].variant,
        None,
        rows[0].window,
        turns=sum(row.turns for row in rows),
        peak_tokens=max(row.peak_tokens for row in rows),
        total_tokens=sum(row.total_tokens for row in rows),
        cost=cost,
        cost_ratio=cost / baseline,
        dollars=None if rows[0].dollars is None else sum(row.dollars or 0 for row in rows),
        compressions=sum(row.compressions for row in rows),
        fallbacks=sum(row.fallbacks for row in rows),
        overflows=sum(row.overflows for row in rows),
        scores={key: sum(r.scores.get(key, 0) * r.counts.get(key, 0) for r in rows) / n for key, n in counts.items()},
        counts=dict(counts),
        error=f"{len(failed)} of {len(rows)} runs stopped early. {failed[0].run}: {failed[0].error}"
        if failed
        else None,
        fallback_reason=next((row.fallback_reason for row in rows if row.fallback_reason), None),
        misses=[miss for row in rows for miss in sorted(row.misses, key=lambda miss: miss.turn)],
        by_run=list(rows),
    )


def figures_of(row: Row) -> dict[str, Any]:
    """A row without its details, as JSON and CSV have it."""
    names = "variant run turns peak_tokens total_tokens cost cost_ratio dollars compressions fallbacks overflows "
    names += "names_needed names_missed facts_kept on_frontier error fallback_reason facts_lost "
    return {name: getattr(row, name) for name in f"{names} window standing beaten_by flagged scores counts".split()}


def shown(message: Message) -> tuple[str, str, str]:
    return message.handle, "note" if message.origin == "summary" else message.role, message_text(message)


def _changes(events: list[Event]) -> list[Change]:
    session, changes, turn = Session("", MemoryStore()), [], 0
    last = max((event.seq for event in events if event.type == EventType.COMPRESSION), default=0)
    for event in events[:last]:
        scope, data = session.scope_at(event.scope) or session, event.data
        before = scope.conversation.messages
        session.replay([event])
        turn += is_turn(event)
        if event.type == EventType.COMPRESSION:
            kept = {entry for entry in data["view"] if isinstance(entry, int)}
            removed, written = (
                [shown(m) for m in view if m.id not in kept] for view in (before, scope.conversation.messages)
            )
            sizes = data["before"]["tokens"], data["after"]["tokens"]
            changes.append(Change(turn, *sizes, data["steps"], data["fell_back"], removed, written))
    return changes
