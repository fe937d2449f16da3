"""Tidying a session: trimming its log, expiring its working context and filing its finished tasks."""

import dataclasses
import time
from dataclasses import dataclass, field

from strategraph.errors import SessionError
from strategraph.log.events import Event, EventType
from strategraph.log.scope import snapshot_of
from strategraph.log.session import Session
from strategraph.log.store import Store, indexed
from strategraph.memory.reducers import Projection


@dataclass
class Tidying:
    """What `Memory.gc` did. `skipped` names the sessions that were running, queued or half rolled back."""

    events_deleted: int = 0
    names_expired: int = 0
    tasks_completed: int = 0
    skipped: list[str] = field(default_factory=list)


async def tidy(store: Store, name: str, keep_events: int | None, ttl: float | None, report: Tidying) -> None:
    try:
        async with store.claim(name):
            session = await Session(name, store).refreshed()
            if session.run.status == "rolling back" or session.is_queued:
                report.skipped.append(name)
            elif session.events:
                await _tidy(session, keep_events, ttl, report)
    except SessionError:
        report.skipped.append(name)


async def _tidy(session: Session, keep_events: int | None, ttl: float | None, report: Tidying) -> None:
    stores, last = Projection().read(session.events), session.events[-1]
    expired = [name for name, seen in stores.working_context.items() if ttl is not None and time.time() - seen >= ttl]
    finished = [task["title"] for task in stores.tasks if task["status"] == "done"]
    trimmed_before = bool(session.snapshot)
    too_long = keep_events is not None and _cut(session.events, keep_events) > trimmed_before
    if not (expired or finished or too_long):
        return
    added = [session.event(EventType.MEMORY_TIDIED, {"expired": expired, "finished": finished})]
    if session.run.status != "running":  # The last event is what says how a session stands, and since when.
        ending = session.event(EventType.RUN_ENDED, session.run.ending or {"status": session.run.status})
        added.append(dataclasses.replace(ending, time=last.time))
    for seq, event in enumerate(added, session.seq + 1):
        event.seq = seq
    cut = _cut(session.events, max(keep_events - len(added), 0)) if keep_events is not None else 0
    snapshot = _snapshot(session, cut) if cut > trimmed_before else None
    await indexed(session.store).trim(session.name, session.seq, snapshot, added)
    report.events_deleted += cut - trimmed_before if snapshot else 0
    report.names_expired += len(expired)
    report.tasks_completed += len(finished)


def _cut(events: list[Event], keep: int) -> int:
    """How many events can go. A rollback that stays needs the point that it went back to."""
    cut = max(len(events) - keep, 0)
    for position in reversed(range(len(events))):
        if position >= cut and events[position].type == EventType.ROLLED_BACK:
            cut = min(cut, events[position].data["to_seq"] - events[0].seq + 1)
    return cut


def _snapshot(session: Session, cut: int) -> Event:
    earlier = Session(session.name, session.store)
    earlier.replay(session.events[:cut])
    (projection := Projection()).read(earlier.events)
    data = {**snapshot_of(earlier.run), "owner": earlier.owner, "memory": projection.record()}
    data |= {"state": earlier.state} if earlier.state else {}
    return dataclasses.replace(earlier.events[-1], scope="", type=EventType.SNAPSHOT, data=data)
