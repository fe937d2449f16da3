"""What a replay cost and lost: measuring its requests, and turning that into a row of figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from strategraph.errors import ConfigurationError
from strategraph.experiments.recording import Recording
from strategraph.llm.messages import Message, total_tokens
from strategraph.llm.request import Request, ToolSchema
from strategraph.llm.tokens import schema_tokens
from strategraph.log.events import Event, EventType
from strategraph.log.exchanges import message_text
from strategraph.log.session import Session
from strategraph.stores.memory import MemoryStore
from strategraph.tools.references import argument_text

_CACHED, _UNCACHED = 0.1, 1.25
"""What a token in a shared prefix and any other input token cost, against the plain input price."""
# The yardstick has its own notion of a name, so that it does not flatter the Ledger's.
_WORD = re.compile(r"[\w./-]+")
_PATH_OR_IDENTIFIER = re.compile(r"[_./]|[a-z][A-Z]")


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
class Prices:
    """US dollars a token."""

    plain: float
    cached: float
    uncached: float
    output: float

    @classmethod
    def of(cls, prices: str | float | tuple[float, float]) -> "Prices":
        """From a model's name, or from dollars a million tokens: for input, or for input and output."""
        if isinstance(prices, str):
            from strategraph.llm.library import model_info

            info = model_info(prices)
            if not (plain := info.get("input_cost_per_token")):
                raise ConfigurationError(
                    f"No prices are known for {prices!r}. Give dollars a million tokens for input and output instead."
                )
            cached, uncached = (info.get(f"cache_{kind}_input_token_cost") or plain for kind in ("read", "creation"))
            return cls(plain, cached, uncached, info.get("output_cost_per_token") or 0.0)
        pair = prices if isinstance(prices, tuple | list) else (prices, 0.0)
        if len(pair) != 2 or not all(isinstance(price, int | float) and 0 <= price < 1e6 for price in pair):
            raise ConfigurationError(f"Prices are a model's name, or dollars a million tokens, not {prices!r}.")
        return cls(pair[0] / 1e6, pair[0] * _CACHED / 1e6, pair[0] * _UNCACHED / 1e6, pair[1] / 1e6)


@dataclass(frozen=True)
class Needs:
    """What a recording's requests should show: by turn, the names that its calls use, and at the end, the facts."""

    names: list[list[str]]
    facts: list[str]

    @classmethod
    def of(cls, recording: Recording, facts: Sequence[str]) -> "Needs":
        first = recording.turns[0].asked
        task = f"{recording.system_prompt}\n{first.content if first else ''}"
        earlier: list[str] = []
        met: set[str] = set()
        names = []
        for turn in recording.turns:
            earlier += [turn.asked.content] if turn.asked else []
            used = _names("\n".join(map(argument_text, turn.reply.tool_calls)))
            names.append([n for n in used if n not in task and (n in met or _shows(earlier, n))])
            met.update(used)
            if turn is not recording.turns[-1]:
                earlier += map(_shown_text, (turn.reply, *(m for _, m in turn.results), *turn.interjections))
        everything = _plain("\n".join([task, *earlier])) if facts else ""
        return cls(names, [fact for fact in facts if _plain(fact) in everything])


class Tally:
    """Measures the requests of one replay: their size, their cached prefix, and what they fail to show."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.sizes: list[int] = []
        self.cached_tokens = self.overflows = self.names_needed = self.names_missed = 0
        self._tools: Sequence[ToolSchema] = ()
        self._tool_tokens = 0
        self._messages: list[Message] = []
        self._texts: list[str] = []
        self._totals = [0]
        """Running sums over the last accepted request, so that only what is new is measured."""

    def measure(self, request: Request) -> int:
        messages = list(request.messages)
        shared = self._shared(messages)
        tools = self._tool_tokens if request.tools == self._tools else schema_tokens(request.tools)
        return tools + self._totals[shared] + total_tokens(messages[shared:])

    def accept(self, request: Request, tokens: int, turn: int) -> None:
        messages = list(request.messages)
        shared = self._shared(messages)
        if self.sizes and request.tools == self._tools:  # The schemas come first, so a change forfeits it all.
            self.cached_tokens += self._tool_tokens + self._totals[shared]
        del self._totals[shared + 1 :], self._texts[shared:]
        for message in messages[shared:]:
            self._totals.append(self._totals[-1] + message.tokens)
            self._texts.append(_shown_text(message))
        self._messages, self._tools, self._tool_tokens = messages, request.tools, tokens - self._totals[-1]
        self.sizes.append(tokens)
        self.names_needed += len(self.needs.names[turn])
        self.names_missed += sum(not _shows(self._texts, name) for name in self.needs.names[turn])

    def facts_lost(self) -> list[str]:
        shown = _plain("\n".join(self._texts)) if self.needs.facts else ""
        return [fact for fact in self.needs.facts if _plain(fact) not in shown]

    def _shared(self, messages: list[Message]) -> int:
        """How many messages at the start are as in the last request."""
        if messages[: len(self._messages)] == self._messages:
            return len(self._messages)
        pairs = enumerate(zip(self._messages, messages, strict=False))
        return next((n for n, (old, new) in pairs if old != new), len(messages))


def row_of(
    variant: str,
    run: str,
    tally: Tally,
    events: list[Event],
    error: str | None,
    baseline: float | None,
    prices: Prices | None,
) -> Row:
    calls = [event.data for event in events if event.type == EventType.MODEL_CALL]
    side_tokens = sum(call["input_tokens"] for call in calls if "estimate" not in call)
    cached, uncached = tally.cached_tokens, sum(tally.sizes) - tally.cached_tokens
    cost = cached * _CACHED + uncached * _UNCACHED + side_tokens
    dollars = None
    if prices:
        dollars = cached * prices.cached + uncached * prices.uncached
        for call in calls:
            as_priced = call["output_tokens"] * prices.output
            if "estimate" not in call:  # A summariser has its own price, if that is known.
                as_priced = call["cost"] or as_priced + call["input_tokens"] * prices.plain
            dollars += as_priced
    changes = _changes(events)
    facts = tally.needs.facts
    lost = list(facts) if error else tally.facts_lost()
    return Row(
        variant,
        run,
        turns=len(tally.sizes),
        peak_tokens=max(tally.sizes, default=0),
        total_tokens=sum(tally.sizes) + side_tokens,
        cost=cost,
        cost_ratio=cost / baseline if baseline else 1.0,
        dollars=dollars,
        compressions=len(changes),
        fallbacks=sum(change.fell_back for change in changes),
        overflows=tally.overflows,
        names_needed=tally.names_needed,
        names_missed=tally.names_missed / max(tally.names_needed, 1),
        facts_kept=1 - len(lost) / len(facts) if facts else None,
        error=error,
        fallback_reason=next((s["error"] for change in changes for s in change.steps if "error" in s), None),
        facts_lost=lost,
        sizes=tally.sizes,
        changes=changes,
    )


def total_of(rows: Sequence[Row], baseline: float, facts: int) -> Row:
    """Shares are over all the names and facts together, not a mean of the runs' shares."""
    cost, needed = sum(row.cost for row in rows), sum(row.names_needed for row in rows)
    lost = [fact for row in rows for fact in row.facts_lost]
    failed = [row for row in rows if row.error]
    return Row(
        rows[0].variant,
        None,
        turns=sum(row.turns for row in rows),
        peak_tokens=max(row.peak_tokens for row in rows),
        total_tokens=sum(row.total_tokens for row in rows),
        cost=cost,
        cost_ratio=cost / baseline,
        dollars=None if rows[0].dollars is None else sum(row.dollars or 0 for row in rows),
        compressions=sum(row.compressions for row in rows),
        fallbacks=sum(row.fallbacks for row in rows),
        overflows=sum(row.overflows for row in rows),
        names_needed=needed,
        names_missed=sum(round(row.names_missed * row.names_needed) for row in rows) / max(needed, 1),
        facts_kept=1 - len(lost) / facts if facts else None,
        error=f"{len(failed)} of {len(rows)} runs stopped early. {failed[0].run}: {failed[0].error}"
        if failed
        else None,
        fallback_reason=next((row.fallback_reason for row in rows if row.fallback_reason), None),
        facts_lost=list(dict.fromkeys(lost)),
    )


def _shown_text(message: Message) -> str:
    return "\n".join([message.content, *map(argument_text, message.tool_calls)])


def _names(text: str) -> list[str]:
    words = dict.fromkeys(word.rstrip(".").strip("-") for word in _WORD.findall(text))
    return [w for w in words if len(w) >= 6 and _PATH_OR_IDENTIFIER.search(w) and any(map(str.isalpha, w))]


def _shows(texts: list[str], name: str) -> bool:
    return any(name in text for text in reversed(texts))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _changes(events: list[Event]) -> list[Change]:
    session, changes, turn = Session("", MemoryStore()), [], 1
    last = max((event.seq for event in events if event.type == EventType.COMPRESSION), default=0)
    for event in events[:last]:
        scope, data = session.scope_at(event.scope) or session, event.data
        before = scope.conversation.messages
        session.replay([event])
        turn += event.type == EventType.MODEL_CALL and "estimate" in data
        if event.type == EventType.COMPRESSION:
            kept = {entry for entry in data["view"] if isinstance(entry, int)}
            removed, written = (
                [_shown(m) for m in view if m.id not in kept] for view in (before, scope.conversation.messages)
            )
            sizes = data["before"]["tokens"], data["after"]["tokens"]
            changes.append(Change(turn, *sizes, data["steps"], data["fell_back"], removed, written))
    return changes


def _shown(message: Message) -> tuple[str, str, str]:
    return message.handle, "note" if message.origin == "summary" else message.role, message_text(message)
