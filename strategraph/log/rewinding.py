"""Going back to the end of an earlier exchange: in a fork, or by a rollback that undoes what the tools did since."""

import dataclasses
import inspect
import itertools
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from strategraph._callables import awaited
from strategraph._threads import in_thread
from strategraph.errors import SessionError
from strategraph.llm.messages import Message, ToolCall
from strategraph.log import undo_records
from strategraph.log.events import Data, Event, EventType, history_of, standing
from strategraph.log.journal import Journal
from strategraph.log.records import read_call
from strategraph.log.session import DRAFT_KEY, Session, check_name, must_exist
from strategraph.log.store import Store
from strategraph.tools.tool import Tool


async def fork(store: Store, name: str, at: str | int | None, new_name: str | None) -> str:
    """The original is only read, so it can be forked while it runs."""
    new_name = secrets.token_hex(6) if new_name is None else new_name
    check_name(name)
    check_name(new_name)
    kept, dropped = split_at(must_exist(await Session(name, store).refreshed()), at)
    events = copied(kept, new_name)
    async with store.claim(new_name):
        if await store.read(new_name, limit=1):
            raise SessionError(f"There is already a session {new_name!r}. Choose another name for the fork.")
        last, about = events[-1], {"from": name, "at": events[-1].data["id"], **_state_at(kept, dropped)}
        events.append(Event(new_name, 0, last.run, "", last.step, EventType.FORKED, time.time(), about))
        await store.append(new_name, 0, [dataclasses.replace(e, seq=seq) for seq, e in enumerate(events, 1)])
    return new_name


@dataclass(frozen=True)
class Rollback:
    """The calls that were undone, the latest first, and those whose effects may remain, each with the reason.

    A call that forks share is undone by whichever is rolled back first. The others list it in `undone` when their turn
    comes, and until then their conversations still show it.
    """

    undone: list[ToolCall] = field(default_factory=list)
    not_undone: list[tuple[ToolCall, str]] = field(default_factory=list)
    unread: list[Message] = field(default_factory=list)
    """What had been sent to the run that was taken back, and was still waiting. It is dropped."""


@dataclass
class _Ran:
    start: Event
    call: ToolCall
    is_error: bool | None = None
    """None if it never finished."""
    result: str | None = None
    note: str = ""


async def roll_back(session: Session, to: str | int, known: Sequence[Tool[..., Any]]) -> Rollback:
    # A name that stands for two different tools, in two graphs, tells neither undo.
    tools = {t.name: t for t in known if all(t.function == other.function for other in known if other.name == t.name)}
    kept, dropped = split_at(session, to)
    journal, report = Journal(session), Rollback()
    attempted = {event.data["started_seq"] for event in session.events if event.type == EventType.UNDO_STARTED}
    if any(event.seq in attempted for event in kept):
        raise SessionError(f"An unfinished rollback has undone calls before {to}. Roll back at least as far again.")
    logged = await undo_records.in_logs(session)
    latest_first = sorted(_calls_in_any_history(dropped), key=lambda ran: -ran.start.seq)
    for run, calls in itertools.groupby(latest_first, lambda ran: ran.start.run):
        async with undo_records.held(session.store, run) as recorded:
            states = logged | recorded
            for ran in calls:
                tool, undone = tools.get(ran.call.name), states.get(undo_records.call_key(ran.start))
                if reason := _obstacle(ran, tool, undone):
                    report.not_undone.append((ran.call, reason))
                    continue
                if tool and undone != "done":
                    await _undo(journal, tool, ran)
                report.undone.append(ran.call)
    state = _state_at(kept, dropped)
    if not kept[-1].seq:  # It is a draft.
        journal.change_history(EventType.MESSAGE, kept[-1].data)
        kept = [*journal.staged]
        await journal.commit({DRAFT_KEY: None})
    about = {"to_seq": kept[-1].seq, "to": kept[-1].data["id"], **state}
    report.unread.extend(session.waiting_messages().values())
    unread = dict.fromkeys(session.waiting_messages())
    await journal.write_now(EventType.ROLLED_BACK, about, session.clearing(session.run) | unread)
    return report


def _obstacle(ran: _Ran, tool: Tool[..., Any] | None, state: undo_records.State | None) -> str | None:
    if state == "started":
        return "its undo was interrupted, with the outcome unknown"
    if state == "done":
        return None
    if tool is None or tool.undo is None:
        return "its tool declares no undo" if tool else "the agent no longer has its tool"
    if ran.is_error is None:
        return "it was interrupted, with the outcome unknown"
    if ran.result is None and "result" in inspect.signature(tool.undo).parameters:
        return "its undo needs the result, which was never delivered"
    return "it failed, perhaps after taking effect" if ran.is_error else None


async def _undo(journal: Journal, tool: Tool[..., Any], ran: _Ran) -> None:
    store, about = journal.session.store, {"started_seq": ran.start.seq, "name": tool.name}
    await undo_records.record(store, ran.start, "started")  # First, so that the event's flush covers it.
    await journal.write_now(EventType.UNDO_STARTED, about)
    undo = tool.undo
    assert undo
    try:
        parameters = inspect.signature(undo).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        given = tool.arguments.values(ran.call.arguments_json)
        given = {"result": ran.result, **given} if "result" in parameters else given
        outcome = await in_thread(lambda: undo(**{k: v for k, v in given.items() if takes_all or k in parameters}))
        await awaited(outcome)
    except Exception as error:
        await undo_records.record(store, ran.start, "failed")
        await journal.write_now(EventType.UNDO_FINISHED, about | {"is_error": True})
        raise SessionError(
            f"Undoing a call to {tool.name} raised {type(error).__name__}: {error}. Mend the cause and call "
            "roll_back again, which undoes nothing twice; or abandon() the session's run."
        ) from error
    await undo_records.record(store, ran.start, "done")
    await journal.write_now(EventType.UNDO_FINISHED, about | {"is_error": False})


def _calls_in_any_history(events: list[Event]) -> Iterator[_Ran]:
    histories: dict[str, list[Event]] = {}
    for event in events:
        histories.setdefault(history_of(event.scope), []).append(event)
    for own in histories.values():
        yield from _calls_that_ran(own)


def _calls_that_ran(events: list[Event]) -> Iterator[_Ran]:
    asked: dict[str, ToolCall] = {}
    running: dict[str, _Ran] = {}
    for event in events:
        data = event.data
        if event.type == EventType.MESSAGE and data["role"] == "assistant":
            yield from running.values()
            asked, running = {call["id"]: read_call(call) for call in data.get("tool_calls", ())}, {}
        elif event.type == EventType.TOOL_STARTED:
            arguments = data["arguments"] if "arguments" in data else asked[data["call_id"]].arguments_json
            earlier = running.pop(data["call_id"], None)
            if earlier and earlier.is_error is not None:  # Not a retry after an interruption: it ran twice.
                yield earlier
            running[data["call_id"]] = _Ran(event, ToolCall(data["call_id"], data["name"], arguments))
        elif event.type == EventType.TOOL_FINISHED and data["call_id"] in running:
            running[data["call_id"]].is_error = data["is_error"]
            running[data["call_id"]].note = f"{data['note']}\n" if "note" in data else ""
        elif event.type == EventType.MESSAGE and data.get("tool_call_id") in running and data["origin"] == "tool":
            ran = running[data["tool_call_id"]]
            ran.result = data["content"].removeprefix(ran.note)
    yield from running.values()


_ABOUT_OTHER_EVENTS = (EventType.ROLLED_BACK, EventType.UNDO_STARTED, EventType.UNDO_FINISHED)


def split_at(session: Session, handle: str | int | None) -> tuple[list[Event], list[Event]]:
    """The standing events up to the end of the exchange that has this message, and those after it.

    With no handle, that is the last exchange that is complete.
    """
    events = standing([*session.events, *session.seen_draft()])
    wanted = None if handle is None else _message_id(handle)
    reached, end = False, None
    open_calls = len(session.snapshot["conversation"]["open_calls"]) if session.snapshot else 0
    for position, event in enumerate(events):
        if event.type != EventType.MESSAGE or event.data["origin"] == "prompt" or history_of(event.scope):
            continue
        open_calls += len(event.data.get("tool_calls", ())) - (event.data["role"] == "tool")
        reached |= event.data["id"] == wanted
        if not open_calls and (reached or wanted is None):
            end = position + 1
            if reached:
                break
    if end is None:
        problem = (
            f"the exchange of m{wanted} has no results yet" if reached else "it has no such message, other than a note"
        )
        if session.snapshot and (wanted or 0) <= session.snapshot["conversation"]["last_id"]:
            problem = "that part of its log has expired"
        raise SessionError(
            f"Cannot cut the session {session.name!r} at {handle or 'its end'}: {problem}. Give the handle of a "
            "message in a finished exchange; `strategraph sessions show` lists them."
        )
    return events[:end], events[end:]


def _state_at(kept: list[Event], dropped: list[Event]) -> Data:
    """The session's objects at a cut. After a turn's last message, what its last nodes did to them counts too."""
    state: Data = {}
    for event in (*kept, *_rest_of_turn(kept[-1], dropped)):
        if event.type == EventType.STATE:
            state = state | event.data["objects"]
        elif event.type in (EventType.SNAPSHOT, EventType.FORKED, EventType.ROLLED_BACK):
            state = event.data.get("state", {})
    return {"state": state} if state else {}


def _rest_of_turn(last: Event, dropped: list[Event]) -> list[Event]:
    """What followed this message, if the turn then ended with no other."""
    end, is_reply = 0, last.data["role"] == "assistant"
    for count, event in enumerate(dropped, 1):
        is_said = event.type == EventType.MESSAGE and event.data["origin"] != "prompt" and not history_of(event.scope)
        if is_said or event.type == EventType.RUN_STARTED:
            break
        is_restored = event.type == EventType.STATE and "restored" in event.data
        if is_restored or event.type in (EventType.TURN_STARTED, EventType.FORKED, EventType.ROLLED_BACK):
            return dropped[:count]
        # A run that stops after a result or a user's message has yet to answer it.
        if event.type == EventType.RUN_ENDED and (is_reply or event.data["status"] == "finished"):
            end = count
    return dropped[:end]


def copied(events: Sequence[Event], session: str) -> list[Event]:
    """Standing events as the start of another log, without the model call whose reply was cut away."""
    last = events[-1]

    def belongs(event: Event) -> bool:
        in_last_step = (event.run, event.scope, event.step) == (last.run, last.scope, last.step)
        unanswered = event.type == EventType.MODEL_CALL and in_last_step and last.data["role"] != "assistant"
        return not unanswered and event.type not in _ABOUT_OTHER_EVENTS

    return [dataclasses.replace(event, session=session) for event in map(_as_state, events) if belongs(event)]


def _as_state(event: Event) -> Event:
    """A rollback is not copied, but the state that it restored may be in no other event that stands."""
    if event.type == EventType.ROLLED_BACK and "state" in event.data:
        return dataclasses.replace(event, type=EventType.STATE, data={"objects": event.data["state"], "restored": True})
    return event


def _message_id(handle: str | int) -> int:
    if not (found := re.fullmatch(r"m?(\d{1,12})", str(handle).strip())):
        raise SessionError(f"{handle!r} is not a message's handle. Handles look like 'm12'.")
    return int(found[1])
