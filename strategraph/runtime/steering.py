"""Messages that are sent to a run which is under way.

The sender appends to the log, so the run learns of it at its next write, in whichever process it is. The text waits in
the scratch until the graph's own nodes have seen it, as they see a run's input.
"""

import asyncio
import dataclasses
import random
import secrets
from collections.abc import Callable
from typing import Any

from strategraph._text import digest
from strategraph.errors import ConfigurationError, SessionError
from strategraph.llm.messages import Message
from strategraph.log.events import Data, EventType
from strategraph.log.journal import Journal
from strategraph.log.records import message_record, read_message
from strategraph.log.session import INBOX, VALUE_KEY, Session, check_name, must_exist, stored_key
from strategraph.log.store import Scratch, Store
from strategraph.runtime.dry_run import DryRun
from strategraph.runtime.frame import Frame
from strategraph.runtime.loop import as_input

_TRIES = 500


async def send(store: Store, name: str, said: str | Message, request_id: str | None = None) -> None:
    check_name(name)
    message = Message.user(said) if isinstance(said, str) else said
    if not (isinstance(message, Message) and message.role == "user" and (message.content.strip() or message.images)):
        raise ConfigurationError(f"send takes text or a user's Message that is not empty, not {said!r:.80}.")
    session, about = Session(name, store), {"request_id": request_id} if request_id else {}
    key = digest(str(request_id)) if request_id else secrets.token_hex(6)  # Two sent at once are then one entry.
    for attempt in range(_TRIES):
        session = must_exist(await session.refreshed())
        if has_taken(session, request_id):
            return
        if session.run.status not in ("running", "paused") and not session.is_queued:
            raise SessionError(f"The run of {name!r} has ended, so the message was not taken. Give it to a new run.")
        events = [session.event(EventType.SENT, {"key": key, **about})]
        if session.run.status == "paused" and not session.is_queued:  # The last event says how a session stands.
            events.append(session.event(EventType.RUN_ENDED, session.run.ending))
        try:
            return await session.write(events, {stored_key(INBOX, key): _entry(message, session.seq)})
        except SessionError:  # The run wrote first.
            await asyncio.sleep(random.random() * min(attempt, 20) / 2_000)
    raise SessionError(f"The run of {name!r} writes so fast that the message was not taken. Send it again.")


def has_taken(session: Session, request_id: str | None) -> bool:
    takings = (event for event in session.events if event.type in (EventType.RUN_STARTED, EventType.SENT))
    return bool(request_id) and any(event.data.get("request_id") == request_id for event in takings)


async def deliver(frame: Frame, new_context: Callable[[Frame], Any], waiting: dict[str, Message]) -> None:
    """Add the waiting messages to the history, up to one that needs a turn of its own."""
    held_back: set[str] = frame.scope.conversation.cache.setdefault(deliver, set())
    for key, message in waiting.items():
        if key in held_back or not (passed := await _as_passed(frame, new_context, message)):
            held_back.add(key)
            return
        frame.journal.add_message(dataclasses.replace(passed, metadata={**(passed.metadata or {}), "sent": True}))
        frame.journal.cleared[key] = None


async def _as_passed(frame: Frame, new_context: Callable[[Frame], Any], message: Message) -> Message | None:
    """None if the graph would answer it without a model, lead it elsewhere, or change the session's state for it."""
    dry = DryRun(frame, new_context, own_nodes=True, goes_on=_may_lack_the_input)
    journal, value = Journal(dry.session), as_input(message)
    journal.close_open_calls()
    journal.stage(EventType.RUN_STARTED, dry.session.run.about)
    await journal.commit({**dry.session.clearing(dry.session.run), VALUE_KEY: {"value": frame.encode(value)}})
    records = await dry.go_on(value)
    is_answered = dry.session.run.status == "finished" or any(record["role"] == "assistant" for record in records)
    goes_elsewhere = frame.session.run.status == "running" and dry.last_scope != frame.scope.path
    if is_answered or goes_elsewhere or dry.session.state != frame.session.state:
        return None
    passed = next((read_message(record) for record in records if record["origin"] == "user"), None)
    if passed and (span := (passed.metadata or {}).get("input")):
        itself = (r for r in records if (r["role"], r["content"]) == ("user", passed.content[slice(*span)]))
        return next((read_message(record | {"origin": "user"}) for record in itself), passed)
    return passed


def _may_lack_the_input(session: Session) -> bool:
    """What was taken for it may be a note that happens to hold its words, with the input itself yet to come."""
    taken = session.conversation.originals.get(session.conversation.run_input or 0)
    return taken is None or "input" in (taken.metadata or {})


def left_over(frame: Frame) -> dict[str, Message]:
    """What waits from before a new run was asked for, and so comes before its task."""
    if not (session := frame.session).inbox:
        return {}
    asked_at = _asked_at(session)
    earlier = {stored_key(INBOX, key) for key, entry in session.inbox.items() if entry["after"] < asked_at}
    return {key: message for key, message in frame.waiting_messages().items() if key in earlier}


def in_turn(frame: Frame, task: Any) -> tuple[Any, Scratch]:
    """What a new run starts on. If messages are still left over, that is the oldest, and the task waits behind them."""
    if not ((waiting := left_over(frame)) and task and isinstance(task, str | Message)):
        return task, {}
    key, oldest = next(iter(waiting.items()))
    joined = _entry(Message.user(task) if isinstance(task, str) else task, _asked_at(frame.session) - 1)
    value = {"value": frame.encode(as_input(oldest))}
    return as_input(oldest), {key: None, stored_key(INBOX, secrets.token_hex(6)): joined, VALUE_KEY: value}


def _asked_at(session: Session) -> int:
    """A worker's task was asked for before the worker took it."""
    requests = (event.seq for event in reversed(session.events) if event.type == EventType.REQUESTED)
    return next(requests, 0) if session.is_queued else session.seq + 1


def _entry(message: Message, after: int) -> Data:
    return {"message": message_record(message), "after": after}
