"""Staging a step's events, and committing them together or taking them back."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Iterable, Mapping, Sequence

from strategraph._text import well_formed
from strategraph.llm.messages import Message, Origin, ToolCall
from strategraph.llm.request import Reply
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.excerpts import Shown, what_fits
from strategraph.log.history import Checkpoint
from strategraph.log.records import message_record, read_message, read_usage
from strategraph.log.scope import Scope
from strategraph.log.session import DRAFT_KEY, VALUE_KEY, Listener, Session, stored_key
from strategraph.log.store import Scratch

OUTCOME_UNKNOWN = "Interrupted, outcome unknown: the tool had started and may or may not have taken effect."
NOT_RUN = "Interrupted: this call was not run."
INTERRUPTED = "[This reply was interrupted.]"
_BY_LAST_EVENT = {
    EventType.TOOL_STARTED: OUTCOME_UNKNOWN,
    EventType.TOOL_FINISHED: "Interrupted: the tool ran to its end, but its result was not delivered.",
}


class Journal:
    """What one scope's current step has done. The history shows it at once, and the log once the step commits."""

    def __init__(self, session: Session, scope: Scope | None = None, listener: Listener | None = None) -> None:
        self.session = session
        self.scope = scope or session.run
        self.run, self.step = session.run.id, self.scope.step
        self.listener = listener
        if listener and listener not in session.listeners:
            session.listeners.append(listener)
        self.staged: list[Event] = []
        self.reply: Reply | None = None
        """The draft as the running node holds it, which may be changed in place."""
        self.cleared: dict[str, Data | None] = {}
        """The scratch entries that go when the step commits."""
        self._logs_draft = False
        self._sent: list[Data] | None = None
        self._checkpoint: tuple[Checkpoint, tuple[int, int]] | None = None

    def event(self, kind: str, data: Data) -> Event:
        return Event(self.session.name, 0, self.run, self.scope.path, self.step, kind, time.time(), data)

    def stage(self, kind: str, data: Data) -> None:
        self.staged.append(Event(self.session.name, 0, self.run, self.scope.path, self.step, kind, time.time(), data))

    def announce(self, kind: str, data: Data) -> None:
        """Tell a stream, but not the log."""
        if self.listener:
            self.listener(self.event(kind, data))

    def write_now(self, kind: str, data: Data, scratch: Scratch | None = None) -> Awaitable[None]:
        """For what has happened in the world, whether or not the step goes on to succeed."""
        return self.session.write([self.event(kind, data)], scratch)

    async def commit(self, scratch: Scratch | None = None) -> None:
        events = self.staged
        if self._logs_draft and DRAFT_KEY in self.session.scratch_at(history := history_of(self.scope.path)):
            scratch = {stored_key(history, DRAFT_KEY): None, **(scratch or {})}
        try:
            await self.session.write(events, {**self.cleared, **(scratch or {})} if self.cleared else scratch)
        except asyncio.CancelledError:
            if events and self.session.events[-1:] == events[-1:]:  # What is stored must not be taken back.
                self._begin_anew()
            raise
        self._begin_anew()

    def roll_back(self) -> None:
        conversation = self.scope.conversation
        if self._checkpoint:
            conversation.roll_back(self._checkpoint[0])
            if any(event.type == EventType.COMPRESSION for event in self.staged):
                conversation.meter.anchor = self._checkpoint[1]
        if self._sent is not None:
            conversation.unanswered = self._sent
        self._begin_anew()

    def _begin_anew(self) -> None:
        self.staged, self._checkpoint, self._sent, self._logs_draft = [], None, None, False
        self.cleared = {}

    def _before_history_changes(self) -> None:
        if self._checkpoint is None:
            self._checkpoint = self.scope.conversation.checkpoint(), self.scope.conversation.meter.anchor

    # Changing the history.

    def change_history(self, kind: str, data: Data) -> None:
        self._before_history_changes()
        self.stage(kind, data)
        self.session.apply(self.staged[-1])

    def add_message(
        self, message: Message, origin: Origin | None = None, shown: Shown | None = None, notice: bool = False
    ) -> None:
        """Give a copy of the message its id and put that in the view, keeping every call paired with one result."""
        conversation = self.scope.conversation
        if message.role in ("assistant", "tool"):
            self.stage_draft()
        if message.role == "tool":
            if message.tool_call_id not in [call.id for call in conversation.open_calls]:
                self.stage(EventType.REPAIR, {"problem": "result without an open call", "content": message.content})
                return
            cap, short = conversation.result_cap, message.with_content(shown) if isinstance(shown, str) else message
            if cap is not None and what_fits(short, cap):
                shown = what_fits(message, cap)
        elif message.role == "assistant" and conversation.open_calls:
            self.close_open_calls()
        message = self._numbered(message, origin)
        if notice and isinstance(shown, str):
            shown = f'{shown}\n[Shortened. To read the whole: recall(handle="{message.handle}")]'
        conversation.add(message, shown)
        record = message_record(message)
        if shown is not None:
            record["shown"] = shown if isinstance(shown, str) else list(shown)
        if conversation.draft and message.origin != "prompt":
            conversation.after_draft += (record,)
        else:
            self.stage(EventType.MESSAGE, record)
            self.staged[-1].time = message.time

    def _numbered(self, message: Message, origin: Origin | None) -> Message:
        self._before_history_changes()
        m, number = message, self.scope.conversation.last_id + 1
        said = m.role, m.content, m.tool_calls, m.tool_call_id, m.is_error, m.images, m.provider, m.provider_fields
        # `dataclasses.replace` takes three times as long.
        return Message(*said, origin or m.origin, number, time.time(), m.metadata, m.lifetime, m.key)

    def add_leftovers(self, records: Sequence[Data], capacity: int | None) -> None:
        """Add the messages of a step that failed. What a model could not take is shown only in part, or every
        later request would fail in the same way."""
        share = (10 if self.scope.overflows_in_a_row else 2) * len(records)
        for record in records:
            message = read_message(record)
            shown = what_fits(message, capacity // share) if capacity else None
            if record.get("rejected") == "content":
                shown = 0, 0, 0
            elif record.get("rejected") and message.images:
                head, tail, _ = shown or (len(message.content), 0, 0)
                shown = head, tail, 0
            short = record.get("shown")
            self.add_message(message, shown=short if isinstance(short, str) and not record.get("rejected") else shown)

    def set_prompt(self, own: str, instructions: Mapping[str, str]) -> None:
        """`instructions` are those that nodes have set, by node."""
        text, spans = well_formed(own), {}
        for node, more in instructions.items():
            if more := well_formed(more):
                text = text if more in text else f"{text}\n\n{more}" if text else more
                spans[node] = [start := text.index(more), start + len(more)]
        if text != self.scope.conversation.prompt:
            self.add_message(Message("system", text, origin="prompt", metadata={"nodes": spans} if spans else None))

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
        conversation, sent = self.scope.conversation, said_in(self.staged)
        if conversation.draft:
            sent.append(message_record(conversation.draft))
        if words.strip():
            sent.append(message_record(Message("assistant", f"{words}\n{INTERRUPTED}")))
        self._sent = [record | {"rejected": rejected} for record in sent] if rejected else sent
        conversation.unanswered = ()

    # A reply is a draft, in view but not in the log, until it has left the nodes that may change it.

    def add_draft(self, message: Message, reply: Reply, streamed: bool) -> None:
        conversation = self.scope.conversation
        conversation.draft, conversation.draft_streamed = self._numbered(message, "model"), streamed
        conversation.add(conversation.draft)
        self.reply, reply.id = reply, conversation.draft.id

    def revise_draft(self, reply: Reply | None) -> None:
        """Have the draft read as this reply does, if it is that reply."""
        conversation = self.scope.conversation
        if reply is None or (draft := conversation.draft) is None or reply.id not in (0, draft.id):
            return
        self.reply, calls = reply, tuple(reply.tool_calls)
        if reply.text == draft.content and calls == draft.tool_calls:
            return
        if conversation.messages[-1].id != draft.id:  # A message follows it, so no call can be opened.
            calls = draft.tool_calls
        # Where a person has edited a call, the model keeps its own words, and is told with the result.
        asked = {call.id: call for call in draft.tool_calls}
        calls = tuple(
            asked.get(c.id, c) if f" to {c.arguments_json}." in reply.allowed.get(c.id, "") else c for c in calls
        )
        if (reply.text, calls) != (draft.content, draft.tool_calls):
            self._before_history_changes()
            # Its reasoning goes too, since that may well repeat what was redacted.
            conversation.revise(dataclasses.replace(draft, content=reply.text, tool_calls=calls, provider_fields=None))

    def stage_draft(self) -> None:
        """Make the draft final, and have it written with this step."""
        conversation = self.scope.conversation
        if conversation.draft:
            self.revise_draft(self.reply)
            self._before_history_changes()
            self.stage(EventType.MESSAGE, message_record(conversation.draft))
            self.staged[-1].time = conversation.draft.time
            for record in conversation.after_draft:
                self.stage(EventType.MESSAGE, record)
            conversation.draft, conversation.after_draft, conversation.unanswered = None, (), ()
            self._logs_draft = True

    async def write_draft(self) -> None:
        """Make the draft final. One from an earlier step is written now, so its calls are never without it."""
        self.stage_draft()
        if self._logs_draft and DRAFT_KEY in self.session.scratch_at(history_of(self.scope.path)):
            others = [event for event in self.staged if event.type != EventType.MESSAGE]
            self.staged = [event for event in self.staged if event.type == EventType.MESSAGE]
            await self.commit()
            self.staged = others

    def keep_draft(self) -> dict[str, Data | None]:
        """The scratch entry that holds the draft, if there is one, for a later step."""
        conversation = self.scope.conversation
        if (draft := conversation.draft) is None:
            return {}
        entry = {"message": message_record(draft), "time": draft.time, "after": list(conversation.after_draft)}
        return {stored_key(history_of(self.scope.path), DRAFT_KEY): entry | {"streamed": conversation.draft_streamed}}


class LaterJournal(Journal):
    """For work in the background. What it has to log waits for the session's next step."""

    async def write_now(self, kind: str, data: Data, scratch: Scratch | None = None) -> None:
        self.session.unwritten.append((kind, data))
        if kind == EventType.MODEL_CALL:
            self.scope.usage += read_usage(data)


def said_in(events: Iterable[Event]) -> list[Data]:
    """The records of their messages, without those that a new run brings for itself, or still finds in the inbox."""
    messages = (event.data for event in events if event.type == EventType.MESSAGE and event.data["role"] != "system")
    messages = (m for m in messages if "sent" not in m.get("marks", ()))
    return [
        m for m in messages if (m["role"], m["origin"]) != ("user", "memory") and m.get("lifetime") != "next_request"
    ]


def stand_in_results(session: Session, scope: Scope, calls: Iterable[ToolCall]) -> list[Message]:
    """What to tell the model of calls left open. Never the raw output: the user's nodes have not seen it."""
    return [Message("tool", _outcome(session, scope, call.id), (), call.id, True, origin="repair") for call in calls]


def _outcome(session: Session, scope: Scope, call_id: str) -> str:
    if progress := scope.conversation.call_progress.get(call_id):
        return f"{progress[1]} {_BY_LAST_EVENT[progress[0]]}".strip()
    # A call that never started has no output of a tool, so why it was refused can be passed on.
    in_flight = session.scratch_at(scope.path).get(VALUE_KEY, {}).get("value")
    tag, value = (in_flight.get("$"), in_flight.get("value")) if isinstance(in_flight, dict) else (None, None)
    if tag == "reply" and value and call_id in value["denied"]:
        return f"This call was not run: {value['denied'][call_id]}"
    results = (result["value"] for result in value or ()) if tag == "tool_results" else ()
    return next((str(result["content"]) for result in results if result["call"]["id"] == call_id), NOT_RUN)
