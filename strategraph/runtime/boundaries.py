"""The points between exchanges, at which a session can be forked or rolled back."""

import dataclasses
import re
from collections.abc import Sequence

from strategraph.errors import SessionError
from strategraph.log.events import Event, EventType, history_of, standing
from strategraph.log.session import Session

_ABOUT_OTHER_EVENTS = (EventType.ROLLED_BACK, EventType.UNDO_STARTED, EventType.UNDO_FINISHED)


def split_at(session: Session, handle: str | int | None) -> tuple[list[Event], list[Event]]:
    """The standing events up to the end of the exchange that has this message, and those after it.

    With no handle, that is the last exchange that is complete.
    """
    events = standing(session.events)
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


def copied(events: Sequence[Event], session: str) -> list[Event]:
    """Standing events as the start of another log, without the model call whose reply was cut away."""
    last = events[-1]

    def belongs(event: Event) -> bool:
        in_last_step = (event.run, event.scope, event.step) == (last.run, last.scope, last.step)
        unanswered = event.type == EventType.MODEL_CALL and in_last_step and last.data["role"] != "assistant"
        return not unanswered and event.type not in _ABOUT_OTHER_EVENTS

    return [dataclasses.replace(event, session=session) for event in events if belongs(event)]


def _message_id(handle: str | int) -> int:
    if not (found := re.fullmatch(r"m?(\d{1,12})", str(handle).strip())):
        raise SessionError(f"{handle!r} is not a message's handle. Handles look like 'm12'.")
    return int(found[1])
