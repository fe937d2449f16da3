"""A run's pen: stages a step's events, and commits them together or takes them back."""

import dataclasses
import time
from collections.abc import Callable, Mapping

from strategraph._text import well_formed
from strategraph.llm.messages import Message, Origin
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import Data, Event, EventType
from strategraph.runtime.excerpts import what_fits
from strategraph.runtime.records import message_record
from strategraph.runtime.scope import Scope
from strategraph.runtime.scratch import VALUE_KEY
from strategraph.runtime.session import Session
from strategraph.runtime.stores.base import Scratch
from strategraph.runtime.toolbox import Toolbox

Listener = Callable[[Event], object]
OUTCOME_UNKNOWN = "Interrupted, outcome unknown: the tool had started and may or may not have taken effect."
_UNANSWERED: dict[str | None, str] = {
    None: "Interrupted: this call was not run.",
    EventType.TOOL_STARTED: OUTCOME_UNKNOWN,
    EventType.TOOL_FINISHED: "Interrupted: the tool ran to its end, but its result was not delivered.",
}


class Journal:
    def __init__(
        self, session: Session, run: str, listener: Listener | None, step: int = 0, scope: Scope | None = None
    ) -> None:
        self.session = session
        self.scope = scope or session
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
    def scratch(self) -> Mapping[str, Data]:
        return self.session.scratch.at(self.scope.path)

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    def event(self, kind: str, data: Data) -> Event:
        return Event(self.session.name, 0, self.run, self.scope.path, self.step, kind, time.time(), data)

    def stage(self, kind: str, data: Data) -> None:
        self._staged.append(self.event(kind, data))

    def stage_view_change(self, kind: str, data: Data) -> None:
        self._before_view_changes()
        self.stage(kind, data)
        self.session.apply_to_view(self._staged[-1])

    def add_message(self, message: Message, origin: Origin | None = None) -> None:
        """Give the message its id and put it in the view, keeping every call paired with one result."""
        conversation = self.scope.conversation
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
        if text != self.scope.conversation.prompt:
            marks = {"addition": len(text) - len(well_formed(addition))} if addition else None
            self.add_message(Message("system", text, origin="prompt", _marks=marks))

    def set_tools(self, toolbox: Toolbox) -> None:
        schemas, offered = [tool.schema for tool in toolbox.tools.values()], list(toolbox.default.names)
        if (schemas, offered) != (self.scope.tools, self.scope.offered):
            self.stage(EventType.TOOLS, {"tools": schemas, "offered": offered})

    def close_open_calls(self) -> int:
        """Answer every call that has no result, and say how many there were."""
        answers = stand_in_results(self.session, self.scope)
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
        await self.write([self.event(kind, data)], scratch)

    async def commit(self, scratch: Scratch | None = None) -> None:
        await self.write(self._staged, scratch)
        self._staged, self._checkpoint = [], None

    def roll_back(self) -> None:
        if self._checkpoint:
            self.scope.conversation.roll_back(self._checkpoint[0])
            if any(event.type == EventType.COMPRESSION for event in self._staged):
                self.scope.meter.anchor = self._checkpoint[1]
        self._staged, self._checkpoint = [], None

    def _before_view_changes(self) -> None:
        if self._checkpoint is None:
            self._checkpoint = self.scope.conversation.checkpoint(), self.scope.meter.anchor

    async def write(self, events: list[Event], scratch: Scratch | None) -> None:
        await self.session.write(events, scratch)
        if self.listener:
            for event in events:
                self.listener(event)


def stand_in_results(session: Session, scope: Scope) -> list[Message]:
    """What to tell the model of calls left open. Never the raw output: the user's nodes have not seen it."""
    calls = scope.conversation.open_calls
    return [Message("tool", _fate(session, scope, call.id), (), call.id, True, origin="repair") for call in calls]


def _fate(session: Session, scope: Scope, call_id: str) -> str:
    if progress := scope.call_progress.get(call_id):
        return f"{progress[1]} {_UNANSWERED[progress[0]]}".strip()
    # A call that never started has no output of a tool, so why it was refused can be passed on.
    in_flight = session.scratch.at(scope.path).get(VALUE_KEY, {}).get("value")
    tag, value = (in_flight.get("$"), in_flight.get("value")) if isinstance(in_flight, dict) else (None, None)
    if tag == "reply" and value and call_id in value["denied"]:
        return f"This call was not run: {value['denied'][call_id]}"
    results = (result["value"] for result in value or ()) if tag == "tool_results" else ()
    return next((str(result["content"]) for result in results if result["call"]["id"] == call_id), _UNANSWERED[None])
