"""Staging a step's events, and committing them together or taking them back."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from strategraph._logging import get_logger
from strategraph._text import well_formed
from strategraph.llm.messages import Message, Origin, ToolCall
from strategraph.log.events import Data, Event, EventType
from strategraph.log.excerpts import Shown, what_fits
from strategraph.log.history import Checkpoint
from strategraph.log.records import message_record, read_message
from strategraph.log.scope import VALUE_KEY, Scope
from strategraph.log.session import Session
from strategraph.log.store import Scratch
from strategraph.runtime.toolbox import Toolbox

Listener = Callable[[Event], object]
OUTCOME_UNKNOWN = "Interrupted, outcome unknown: the tool had started and may or may not have taken effect."
NOT_RUN = "Interrupted: this call was not run."
INTERRUPTED = "[This reply was interrupted.]"
_UNANSWERED: dict[str | None, str] = {
    None: NOT_RUN,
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
        if listener and listener not in session.listeners:
            session.listeners.append(listener)
        self.step = step
        self._staged: list[Event] = []
        self._owed: tuple[Event, Scratch | None] | None = None
        self._sent: tuple[int, str, str] | None = None
        self._checkpoint: tuple[Checkpoint, tuple[int, int]] | None = None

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

    def logger(self, silent: bool) -> Any:
        return get_logger(
            silent, session=self.session.name, run=self.run, node=self.scope.place_of(self.scope.run.node)
        )

    def event(self, kind: str, data: Data) -> Event:
        return Event(self.session.name, 0, self.run, self.scope.path, self.step, kind, time.time(), data)

    def stage(self, kind: str, data: Data) -> None:
        # Here and in `adopt` the event is built in place, which saves every step a call.
        self._staged.append(Event(self.session.name, 0, self.run, self.scope.path, self.step, kind, time.time(), data))

    def stage_view_change(self, kind: str, data: Data) -> None:
        self._before_view_changes()
        self.stage(kind, data)
        self.session.apply_to_view(self._staged[-1])

    def add_message(self, message: Message, origin: Origin | None = None) -> None:
        """Give a copy of the message its id and put that in the view, keeping every call paired with one result."""
        self.adopt(message._copy(origin))

    def adopt(self, message: Message, shown: Shown | None = None) -> None:
        """The same for a message that nobody else holds, which needs no copy."""
        conversation = self.scope.conversation
        if message.role == "tool":
            if message.tool_call_id not in [call.id for call in conversation.open_calls]:
                self.stage(EventType.REPAIR, {"problem": "result without an open call", "content": message.content})
                return
            if conversation.result_cap is not None:
                shown = what_fits(message, conversation.result_cap) or shown
        elif message.role == "assistant" and conversation.open_calls:
            self.close_open_calls()
        self._before_view_changes()
        now = time.time()
        message._stamp(conversation.last_id + 1, now)
        record = message_record(message)
        if shown:
            record["shown"] = list(shown)
        self._staged.append(
            Event(self.session.name, 0, self.run, self.scope.path, self.step, EventType.MESSAGE, now, record)
        )
        conversation.add(message, shown)

    def add_leftovers(self, records: Sequence[Data], capacity: int | None) -> None:
        """Add the messages of a step that failed. What a model could not take is shown only in part, or every
        later request would fail in the same way."""
        share = (10 if self.scope.run.overflows_in_a_row else 2) * len(records)
        for record in records:
            message = read_message(record)
            shown = what_fits(message, capacity // share) if capacity else None
            if record.get("rejected") == "content":
                shown = 0, 0, 0
            elif record.get("rejected") and message.images:
                head, tail, _ = shown or (len(message.content), 0, 0)
                shown = head, tail, 0
            self.adopt(message, shown)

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
        answers = stand_in_results(self.session, self.scope, self.scope.conversation.open_calls)
        for answer in answers:
            self.stage(EventType.REPAIR, {"problem": "call without a result"})
            self.add_message(answer)
        return len(answers)

    def mark_sent(self, words: str = "", rejected: str = "") -> None:
        """What is staged has left the user's nodes, so it is kept as `unanswered` should the step fail.

        `words` are those of a reply that broke off, and `rejected` is what the provider refused.
        """
        self._sent = len(self._staged), words, rejected
        self.scope.unanswered.clear()

    @property
    def has_conversed(self) -> bool:
        """Whether this step has added something that the user, the model or a tool said."""
        return any(e.type == EventType.MESSAGE and e.data["origin"] in ("user", "model", "tool") for e in self._staged)

    def announce(self, kind: str, data: Data) -> None:
        """Tell a stream, but not the log."""
        if self.listener:
            self.listener(self.event(kind, data))

    def write_now(self, kind: str, data: Data, scratch: Scratch | None = None) -> Awaitable[None]:
        """For what has happened in the world, whether or not the step goes on to succeed."""
        return self.session.write([self.event(kind, data)], scratch)

    def write_with_step(self, kind: str, data: Data, scratch: Scratch | None = None) -> None:
        """`write_now` where the step commits before anything can wait or run a user's code. It saves a transaction."""
        self._owed = self.event(kind, data), scratch

    async def settle(self) -> None:
        """Write what was left for a step that will not commit after all."""
        if owed := self._owed:
            self._owed = None
            await self.session.write([owed[0]], owed[1])

    async def commit(self, scratch: Scratch | None = None) -> None:
        if owed := self._owed:
            self._owed = None
            self._staged.insert(0, owed[0])  # Its scratch is one that the step would clear.
        try:
            await self.session.write(self._staged, scratch)
        except asyncio.CancelledError:
            events = self.session.events
            if self._staged and events and events[-1] is self._staged[-1]:  # What is stored must not be taken back.
                self._staged, self._checkpoint, self._sent = [], None, None
            elif owed:
                await self.session.write([owed[0]], owed[1])
            raise
        self._staged, self._checkpoint, self._sent = [], None, None

    def roll_back(self) -> None:
        if self._sent:
            count, words, rejected = self._sent
            sent = said_in(self._staged[:count])
            if words.strip():
                sent.append(message_record(Message("assistant", f"{words}\n{INTERRUPTED}")))
            self.scope.unanswered[:] = [record | {"rejected": rejected} for record in sent] if rejected else sent
        if self._checkpoint:
            self.scope.conversation.roll_back(self._checkpoint[0])
            if any(event.type == EventType.COMPRESSION for event in self._staged):
                self.scope.meter.anchor = self._checkpoint[1]
        self._staged, self._checkpoint, self._sent = [], None, None

    def _before_view_changes(self) -> None:
        if self._checkpoint is None:
            self._checkpoint = self.scope.conversation.checkpoint(), self.scope.meter.anchor


def said_in(events: Iterable[Event]) -> list[Data]:
    """The records of their messages, without those that a new run brings for itself."""
    messages = (event.data for event in events if event.type == EventType.MESSAGE)
    return [m for m in messages if m["role"] != "system" and (m["role"], m["origin"]) != ("user", "memory")]


def stand_in_results(session: Session, scope: Scope, calls: Iterable[ToolCall]) -> list[Message]:
    """What to tell the model of calls left open. Never the raw output: the user's nodes have not seen it."""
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
