"""What clients ask of workers. A request is in the store, so Temporal only has to say which session to look at."""

import hashlib
import json
from typing import Any

from strategraph.log.events import Data, Event, EventType
from strategraph.log.journal import Journal
from strategraph.log.session import REQUEST_KEY, Session

_ENDING_THE_WAIT = (EventType.RUN_STARTED, EventType.RUN_RESUMED, EventType.REQUEST_DROPPED, EventType.ROLLED_BACK)


def digest(session: str, value: Any) -> str:
    """With the session's name, so that a fork does not inherit what was submitted to its original."""
    return hashlib.sha256(json.dumps([session, value], sort_keys=True).encode()).hexdigest()[:32]


def latest(session: Session) -> Event | None:
    return next((event for event in reversed(session.events) if event.type == EventType.REQUESTED), None)


def waiting(session: Session) -> Event | None:
    """The request that no worker has taken up yet."""
    for event in reversed(session.events):
        if event.type == EventType.REQUESTED:
            return event
        if _ends_the_wait(event):
            break
    return None


def _ends_the_wait(event: Event) -> bool:
    return event.type in _ENDING_THE_WAIT or (event.type == EventType.RUN_ENDED and event.data["status"] == "abandoned")


def is_under_way(session: Session) -> bool:
    return session.run.status == "running" or waiting(session) is not None


def is_leased(session: Session) -> bool:
    """The run is going on, and in a worker's hands, not a local Agent's."""
    return session.run.status == "running" and "lease" in session.run.about


def queue_of(session: Session) -> str | None:
    """None if the session was never given to workers. The run has it too, since a request can be trimmed away."""
    request = latest(session)
    queue: str | None = (request.data if request else session.run.about).get("queue")
    return queue


def earlier(session: Session, **wanted: Any) -> Event | None:
    """The last request with this data that is waiting or that a worker took: not one dropped or passed over."""
    counts = True
    for event in reversed(session.events):
        if event.type == EventType.REQUESTED:
            if counts and wanted.items() <= event.data.items():
                return event
        elif _ends_the_wait(event):
            counts = "lease" in event.data
    return None


def task_under_way(session: Session) -> Event | None:
    """The submitted task that is queued, or whose run is going on, paused or queued to go on."""
    request, run = waiting(session), session.run
    if request and request.data["kind"] == "task":
        return request
    if run.status not in ("running", "paused") and (request is None or run.status == "cut"):
        return None
    for event in reversed(session.events):
        if event.seq <= run.first_seq:
            if event.type == EventType.REQUESTED:
                return event if event.data["kind"] == "task" else None
            if _ends_the_wait(event) and not (event.seq == run.first_seq and "lease" in event.data):
                break  # No request started this run.
    return None


def just_dropped(session: Session) -> Event | None:
    """The drop that is the session's latest news. Tidying is none, nor is the ending that it repeats."""
    events, end = session.events, len(session.events)
    while end >= 2 and events[end - 2].type == EventType.MEMORY_TIDIED:
        end -= 2
    return next((event for event in events[max(end - 2, 0) : end] if event.type == EventType.REQUEST_DROPPED), None)


async def add(session: Session, about: Data, value: Any = None, history: list[Data] | None = None) -> None:
    entry = {"value": value, **({"history": history} if history else {})}
    await Journal(session).write_now(EventType.REQUESTED, about, {REQUEST_KEY: entry})


async def refuse(session: Session, error: Data) -> None:
    """End what is under way without changing where its run stands, so that the right worker can still go on."""
    journal = Journal(session)
    if request := waiting(session):
        journal.stage(EventType.REQUEST_DROPPED, {"request": request.seq, "error": error})
        _repeat_ending(journal)
    else:
        journal.stage(EventType.RUN_ENDED, {"status": "failed", "error": error})
    await journal.commit({REQUEST_KEY: None})


async def cancel(session: Session) -> None:
    journal = Journal(session)
    if request := waiting(session):
        journal.stage(EventType.REQUEST_DROPPED, {"request": request.seq})
    if session.run.status in ("running", "paused"):
        journal.stage(EventType.RUN_ENDED, {"status": "cancelled"})
    elif request:
        _repeat_ending(journal)
    if journal.staged:
        await journal.commit({REQUEST_KEY: None})


def _repeat_ending(journal: Journal) -> None:
    """The log's last event is what says how a session stands."""
    run = journal.session.run
    if run.id:
        journal.stage(EventType.RUN_ENDED, run.ending or {"status": run.status})
