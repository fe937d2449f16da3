"""From a replay's tally and log to its row of figures, and from rows to their total."""

from collections.abc import Sequence

from strategraph.compression.exchange import message_text
from strategraph.experiments.prices import CACHED, UNCACHED, Prices
from strategraph.experiments.replay import Replayed
from strategraph.experiments.results import Change, Row
from strategraph.experiments.tally import Tally
from strategraph.llm.messages import Message
from strategraph.log.events import Event, EventType
from strategraph.log.session import Session
from strategraph.stores.memory import MemoryStore


def row_of(
    variant: str, run: str, tally: Tally, replayed: Replayed, baseline: float | None, prices: Prices | None
) -> Row:
    calls = [event.data for event in replayed.events if event.type == EventType.MODEL_CALL]
    aside = sum(call["input_tokens"] for call in calls if "estimate" not in call)
    cached, uncached = tally.cached_tokens, sum(tally.sizes) - tally.cached_tokens
    cost = cached * CACHED + uncached * UNCACHED + aside
    dollars = None
    if prices:
        dollars = cached * prices.cached + uncached * prices.uncached
        for call in calls:
            as_priced = call["output_tokens"] * prices.output
            if "estimate" not in call:  # A summariser has its own price, if that is known.
                as_priced = call["cost"] or as_priced + call["input_tokens"] * prices.plain
            dollars += as_priced
    changes = _changes(replayed.events)
    facts = tally.needs.facts
    lost = list(facts) if replayed.error else tally.facts_lost()
    return Row(
        variant,
        run,
        turns=len(tally.sizes),
        peak_tokens=max(tally.sizes, default=0),
        total_tokens=sum(tally.sizes) + aside,
        cost=cost,
        cost_ratio=cost / baseline if baseline else 1.0,
        dollars=dollars,
        compressions=len(changes),
        fallbacks=sum(change.fell_back for change in changes),
        overflows=tally.overflows,
        names_needed=tally.names_needed,
        names_missed=tally.names_missed / max(tally.names_needed, 1),
        facts_kept=1 - len(lost) / len(facts) if facts else None,
        error=replayed.error,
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
