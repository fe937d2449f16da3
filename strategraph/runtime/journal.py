"""A run's pen: stages a step's events, and commits them together or takes them back."""

import dataclasses
import time
from collections.abc import Callable

from strategraph._text import well_formed
from strategraph.llm.messages import Message, Origin
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import Data, Event, EventType
from strategraph.runtime.excerpts import what_fits
from strategraph.runtime.records import message_record
from strategraph.runtime.session import VALUE_KEY, Session
from strategraph.runtime.stores.base import Scratch

Listener = Callable[[Event], None]
OUTCOME_UNKNOWN = "Interrupted, outcome unknown: the tool had started and may or may not have taken effect."
_UNANSWERED: dict[str | None, str] = {
    None: "Interrupted: this call was not run.",
    EventType.TOOL_STARTED: OUTCOME_UNKNOWN,
    EventType.TOOL_FINISHED: "Interrupted: the tool ran to its end, but its result was not delivered.",
}


class Journal:
    def __init__(self, session: Session, run: str, listener: Listener | None, step: int = 0) -> None:
        self.session = session
        self.run = run
        self.listener = listener
        self.step = step
        self._staged: list[Event] = []
        self._checkpoint: tuple[tuple[Conversation, int], tuple[int, int]] | None = None

    @classmethod
    def continuing(cls, session: Session, listener: Listener | None = None) -> "Journal":
        """One that writes on from where the session's latest run stands."""
        return cls(session, session.run.id, listener, session.run.step)

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    def event(self, kind: str, data: Data) -> Event:
        return Event(self.session.name, 0, self.run, "", self.step, kind, time.time(), data)

    def stage(self, kind: str, data: Data) -> None:
        self._staged.append(self.event(kind, data))

    def stage_view_change(self, kind: str, data: Data) -> None:
        self._before_view_changes()
        self.stage(kind, data)
        self.session.apply_to_view(self._staged[-1])

    def add_message(self, message: Message, origin: Origin | None = None) -> None:
        """Give the message its id and put it in the view, keeping every call paired with one result."""
        conversation = self.session.conversation
        if message.role == "assistant":
            self.close_open_calls()
        elif message.role == "tool" and all(call.id != message.tool_call_id for call in conversation.open_calls):
            self.stage(EventType.REPAIR, {"problem": "result without an open call", "content": message.content})
            return
        self._before_view_changes()
        event = self.event(EventType.MESSAGE, {})
        message = dataclasses.replace(
            message, origin=origin or message.origin, id=conversation.last_id + 1, time=event.time
        )
        event.data = message_record(message)
        cap = conversation.result_cap if message.role == "tool" else None
        if shown := None if cap is None else what_fits(message, cap):
            event.data["shown"] = list(shown)
        self._staged.append(event)
        conversation.add(message, shown)

    def set_prompt(self, own: str, addition: str) -> None:
        text = well_formed("\n\n".join(filter(None, (own, addition))))
        if text != self.session.conversation.prompt:
            marks = {"addition": len(text) - len(well_formed(addition))} if addition else None
            self.add_message(Message("system", text, origin="prompt", _marks=marks))

    def close_open_calls(self) -> int:
        """Answer every call that has no result, and say how many there were."""
        answers = stand_in_results(self.session)
        for answer in answers:
            self.stage(EventType.REPAIR, {"problem": "call without a result"})
            self.add_message(answer)
        return len(answers)

    def announce(self, kind: str, data: Data) -> None:
        """Tell a stream, but not the log."""
        if self.listener:
            self.listener(self.event(kind, data))

    async def write_now(self, kind: str, data: Data, scratch: Scratch | None = None) -> None:
        """For what has happened in the world, whether or not the step goes on to succeed."""
        await self._write([self.event(kind, data)], scratch)

    async def commit(self, scratch: Scratch | None = None) -> None:
        await self._write(self._staged, scratch)
        self._staged, self._checkpoint = [], None

    def roll_back(self) -> None:
        if self._checkpoint:
            self.session.conversation.roll_back(self._checkpoint[0])
            if any(event.type == EventType.COMPRESSION for event in self._staged):
                self.session.meter.anchor = self._checkpoint[1]
        self._staged, self._checkpoint = [], None

    def _before_view_changes(self) -> None:
        if self._checkpoint is None:
            self._checkpoint = self.session.conversation.checkpoint(), self.session.meter.anchor

    async def _write(self, events: list[Event], scratch: Scratch | None) -> None:
        await self.session.write(events, scratch)
        if self.listener:
            for event in events:
                self.listener(event)


def stand_in_results(session: Session) -> list[Message]:
    """What to tell the model of calls left open. Never the raw output: the user's nodes have not seen it."""
    calls = session.conversation.open_calls
    return [Message("tool", _fate(session, call.id), (), call.id, True, origin="repair") for call in calls]


def _fate(session: Session, call_id: str) -> str:
    if progress := session.call_progress.get(call_id):
        return f"{progress[1]} {_UNANSWERED[progress[0]]}".strip()
    # A call that never started has no output of a tool, so why it was refused can be passed on.
    in_flight = session.scratch.get(VALUE_KEY, {}).get("value")
    tag, value = (in_flight.get("$"), in_flight.get("value")) if isinstance(in_flight, dict) else (None, None)
    if tag == "reply" and value and call_id in value["denied"]:
        return f"This call was not run: {value['denied'][call_id]}"
    results = (result["value"] for result in value or ()) if tag == "tool_results" else ()
    return next((str(result["content"]) for result in results if result["call"]["id"] == call_id), _UNANSWERED[None])
