"""Taking a session back to an earlier exchange, and undoing what its tools did since."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from strategraph._threads import in_thread
from strategraph.errors import SessionError
from strategraph.llm.messages import ToolCall
from strategraph.log.events import Event, EventType, history_of
from strategraph.log.records import read_call
from strategraph.log.session import Session
from strategraph.runtime import undo_records
from strategraph.runtime.boundaries import split_at
from strategraph.runtime.journal import Journal
from strategraph.tools.tool import Tool


@dataclass(frozen=True)
class Rollback:
    """The calls that were undone, the latest first, and those whose effects may remain, each with the reason."""

    undone: list[ToolCall] = field(default_factory=list)
    not_undone: list[tuple[ToolCall, str]] = field(default_factory=list)


@dataclass
class _Ran:
    start: Event
    call: ToolCall
    is_error: bool | None = None
    """None if it never finished."""
    result: str | None = None
    note: str = ""


async def roll_back(session: Session, to: str | int, tools: Mapping[str, Tool[..., Any]]) -> Rollback:
    kept, dropped = split_at(session, to)
    journal, report = Journal.continuing(session), Rollback()
    attempted = {event.data["started_seq"] for event in session.events if event.type == EventType.UNDO_STARTED}
    if any(event.seq in attempted for event in kept):
        raise SessionError(f"An unfinished rollback has undone calls before {to}. Roll back at least as far again.")
    logged = await undo_records.in_logs(session)
    latest_first = sorted(_calls_in_any_history(dropped), key=lambda ran: -ran.start.seq)
    for run, calls in itertools.groupby(latest_first, lambda ran: ran.start.run):
        async with undo_records.held(session.store, run) as recorded:
            states = logged | recorded
            for ran in calls:
                tool, state = tools.get(ran.call.name), states.get(undo_records.call_key(ran.start))
                if reason := _obstacle(ran, tool, state):
                    report.not_undone.append((ran.call, reason))
                    continue
                if tool and state != "done":
                    await _undo(journal, tool, ran)
                report.undone.append(ran.call)
    journal.stage_view_change(EventType.ROLLED_BACK, {"to_seq": kept[-1].seq, "to": kept[-1].data["id"]})
    await journal.commit(session.scratch.clearing())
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
        given = tool._arguments.values(ran.call.arguments_json)
        given = {"result": ran.result, **given} if "result" in parameters else given
        outcome = await in_thread(lambda: undo(**{k: v for k, v in given.items() if takes_all or k in parameters}))
        if inspect.isawaitable(outcome):
            await outcome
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
