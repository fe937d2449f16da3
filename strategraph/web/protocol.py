"""AG-UI's side of a thread: the events that keep a client's copy of it true, and what a client's request asks for."""

import base64
from collections.abc import Iterator
from typing import Any

from ag_ui import core as ag
from starlette.exceptions import HTTPException

from strategraph import FINISH, START, Document, Event, Image, Message, Question
from strategraph.nodes import Approve
from strategraph.web.thread import OUR_IDS, Said, Thread, is_shared

LONGEST_ID = 256
MESSAGES_READ = 100
MOST_PARTS = 500
Events = Iterator[ag.BaseEvent]
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "editedArgs": {"type": "object"}},
    "required": ["approved"],
}
_ERRORS = {
    "failed": "The run failed. Send a message to go on.",
    "limit": "The run reached a limit. Send a message to go on.",
    "shutdown": "The server is shutting down. Connect again, and the run goes on.",
    "interrupted": "The run was interrupted. Connect again, and it goes on.",
}


class Translator:
    """Turns a run's events into AG-UI's. It knows what its clients have been shown, so another can join at any time."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self._shown = thread.messages
        self._text_id, self._reasoning_id = "", ""
        """Of the reply that is being written. The second stays until that is logged, since a retry voids it too."""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._steps: list[str] = []

    def opening(self) -> Events:
        """What brings a client to where the others are."""
        yield self._snapshot(self._shown, emptied=True)
        yield from (ag.StepStartedEvent(step_name=name) for name in self._steps)
        if self._reasoning:
            yield from _reasoning_starts(self._reasoning_id)
            yield ag.ReasoningMessageContentEvent(message_id=self._reasoning_id, delta="".join(self._reasoning))
        if self._text:
            yield ag.TextMessageStartEvent(message_id=self._text_id, role="assistant")
            yield ag.TextMessageContentEvent(message_id=self._text_id, delta="".join(self._text))

    def translate(self, event: Event) -> Events:
        self.thread.take([event])
        data, streams = event.data, self.thread.disclosure.tokens
        match event.type if is_shared(event) else None:
            case "token" if streams and data["text"]:
                yield from self._token(self.thread.id_of(data["message"]), data["kind"], data["text"])
            case "retry" | "node_retried" | "model_failed":
                yield from self._void()
            case "model_call":
                yield from self._end_reasoning()
            case "step":
                yield from self.update()
                yield from self._step(f"{event.scope}/" if event.scope else "", data["node"], data["next"])
            case "tool_progress" if self.thread.disclosure.tool_results and (call := self.thread.call(data["call_id"])):
                yield ag.CustomEvent(name="tool_progress", value=data | {"call_id": call.id})
            case "message" | "tool_started" | "tool_result" | "turn_started" | "run_ended":
                yield from self.update()

    def update(self) -> Events:
        """What has changed in the thread's messages."""
        shown, wanted = self._shown, self.thread.messages
        pairs = enumerate(zip(shown, wanted, strict=False))
        same = next((n for n, (a, b) in pairs if a is not b and a != b), min(len(shown), len(wanted)))
        # A user's message comes in a snapshot, since its sender has it already.
        whole = max((n + 1 for n in range(same, len(wanted)) if wanted[n].role == "user"), default=same)
        if whole > same:  # See `in_order`.
            yield ag.MessagesSnapshotEvent(messages=wanted[:same])
        if whole > same or same < len(shown):
            yield self._snapshot(wanted[:whole])
        for place in range(whole, len(wanted)):
            self._shown = wanted[:place]
            yield from self._message(wanted[place])
        self._shown = wanted

    def closing(self) -> Events:
        """After the run's last event."""
        yield from self.update()
        if self._text:  # The log does not have it.
            yield from self._void()
        yield from self._end_reasoning()
        while self._steps:
            yield ag.StepFinishedEvent(step_name=self._steps.pop())

    def _snapshot(self, messages: list[ag.Message], emptied: bool = False) -> ag.BaseEvent:
        """A client keeps its reasoning messages unless a snapshot has some, so to remove one it must be emptied."""
        more: list[ag.Message] = []
        if emptied and self._reasoning:
            more.append(ag.ReasoningMessage(id=self._reasoning_id, content=""))
        if self._text and all(message.id != self._text_id for message in messages):
            more.append(ag.AssistantMessage(id=self._text_id, content="" if emptied else "".join(self._text)))
        return ag.MessagesSnapshotEvent(messages=[*messages, *more, *self.thread.waiting.values()])

    def _token(self, id: str, kind: str, text: str) -> Events:
        if self._text and id != self._text_id:
            yield from self._void()
        if kind == "reasoning":
            if not self._reasoning:
                self._reasoning_id = f"{id}-reasoning"
                yield from _reasoning_starts(self._reasoning_id)
            self._reasoning.append(text)
            yield ag.ReasoningMessageContentEvent(message_id=self._reasoning_id, delta=text)
            return
        if not self._text:
            yield from self._end_reasoning()
            self._text_id = id
            yield ag.TextMessageStartEvent(message_id=id, role="assistant")
        self._text.append(text)
        yield ag.TextMessageContentEvent(message_id=id, delta=text)

    def _end_reasoning(self) -> Events:
        if self._reasoning:
            self._reasoning = []
            yield from _reasoning_ends(self._reasoning_id)

    def _void(self) -> Events:
        if not (self._text or self._reasoning_id):
            return
        yield from self._end_reasoning()
        if self._text:
            self._text = []
            yield ag.TextMessageEndEvent(message_id=self._text_id)
        emptied = [ag.ReasoningMessage(id=self._reasoning_id, content="")] if self._reasoning_id else []
        self._reasoning_id = ""
        yield self._snapshot([*self._shown, *emptied])

    def _message(self, message: ag.Message) -> Events:
        if isinstance(message, ag.ToolMessage):
            about = {"message_id": message.id, "tool_call_id": message.tool_call_id}
            yield ag.ToolCallResultEvent.model_validate(about | {"content": message.content, "role": "tool"})
            return
        assert isinstance(message, ag.AssistantMessage)
        text, streamed = message.content or "", "".join(self._text)
        if streamed and not (message.id == self._text_id and text.startswith(streamed)):
            yield from self._void()
            streamed = ""
        yield from self._end_reasoning()
        self._text, self._reasoning_id = [], ""
        if text and not streamed:
            yield ag.TextMessageStartEvent(message_id=message.id, role="assistant")
        if rest := text[len(streamed) :]:
            yield ag.TextMessageContentEvent(message_id=message.id, delta=rest)
        if text:
            yield ag.TextMessageEndEvent(message_id=message.id)
        for call in message.tool_calls or ():
            name = call.function.name
            yield ag.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=name, parent_message_id=message.id)
            yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=call.id)

    def _step(self, path: str, node: str, following: str) -> Events:
        name = path + node
        if node != START and name not in self._steps:  # It began before the run was resumed.
            self._steps.append(name)
            yield ag.StepStartedEvent(step_name=name)
        for ended in [each for each in self._steps[::-1] if each == name or each.startswith((f"{name}/", f"{name}~"))]:
            self._steps.remove(ended)
            yield ag.StepFinishedEvent(step_name=ended)
        if following != FINISH and path + following not in self._steps:
            self._steps.append(path + following)
            yield ag.StepStartedEvent(step_name=path + following)


class Unclosed:
    """What one client has seen begin and not end. It must all end before that client can skip ahead."""

    def __init__(self) -> None:
        self._endings: dict[tuple[type, str], list[ag.BaseEvent]] = {}

    def note(self, event: ag.BaseEvent) -> None:
        match event:
            case ag.TextMessageStartEvent(message_id=id):
                self._endings[ag.TextMessageEndEvent, id] = [ag.TextMessageEndEvent(message_id=id)]
            case ag.ReasoningStartEvent(message_id=id):
                self._endings[ag.ReasoningEndEvent, id] = list(_reasoning_ends(id))
            case ag.StepStartedEvent(step_name=name):
                self._endings[ag.StepFinishedEvent, name] = [ag.StepFinishedEvent(step_name=name)]
            case (
                ag.TextMessageEndEvent(message_id=id)
                | ag.ReasoningEndEvent(message_id=id)
                | ag.StepFinishedEvent(step_name=id)
            ):
                self._endings.pop((type(event), id), None)

    def endings(self) -> list[ag.BaseEvent]:
        return [event for events in reversed(self._endings.values()) for event in events]


def in_order(opening: list[ag.BaseEvent], asked: ag.RunAgentInput, has_more: bool = False) -> list[ag.BaseEvent]:
    """A client never moves a message that it has. So first those go that it has out of place, as after a turn in
    another tab; or, if it `has_more` than its request says, all that may be."""
    snapshot = opening[0]
    assert isinstance(snapshot, ag.MessagesSnapshotEvent)
    places = {message.id: place for place, message in enumerate(snapshot.messages)}
    theirs = [places[message.id] for message in asked.messages if message.id in places]
    start = min(theirs, default=0) if len(asked.messages) == MESSAGES_READ else 0
    end = start + len(theirs)
    right = next((place for place, found in enumerate(theirs, start) if place != found), end)
    if right == end and not has_more:
        return opening
    return [ag.MessagesSnapshotEvent(messages=snapshot.messages[:right]), *opening]


def _reasoning_starts(id: str) -> Events:
    yield ag.ReasoningStartEvent(message_id=id)
    yield ag.ReasoningMessageStartEvent(message_id=id, role="reasoning")


def _reasoning_ends(id: str) -> Events:
    yield ag.ReasoningMessageEndEvent(message_id=id)
    yield ag.ReasoningEndEvent(message_id=id)


def last_event(thread: Thread, asked: ag.RunAgentInput) -> ag.BaseEvent:
    """How the thread's last run ended. It never says why one failed."""
    outcome: ag.RunFinishedOutcome = ag.RunFinishedSuccessOutcome()
    if thread.goes_on_by_itself or thread.status in _ERRORS:
        code = {"running": "interrupted", "cancelled": "shutdown"}.get(thread.status, thread.status)
        return ag.RunErrorEvent(code=code, message=_ERRORS[code])
    if thread.status == "paused" and thread.question:
        outcome = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(thread, thread.question)])
    elif thread.status in ("cancelled", "abandoned"):
        outcome = ag.RunFinishedCancelledOutcome()
    return ag.RunFinishedEvent(thread_id=asked.thread_id, run_id=asked.run_id, outcome=outcome, result=thread.output)


def _interrupt(thread: Thread, question: Question) -> ag.Interrupt:
    about = {} if question.data is None else {"data": question.data}
    interrupt = ag.Interrupt(
        id=thread.id_of(f"q{question.id}"), reason="input_required", message=question.text, metadata=about or None
    )
    if is_approval(question):
        call = thread.call(question.data.get("call_id"))  # None for one that a sub-agent makes.
        call = call if call and call.function.name == question.data["approve"] else None
        interrupt.reason, interrupt.tool_call_id = ("tool_call", call.id) if call else ("confirmation", None)
        interrupt.response_schema = _APPROVAL
    return interrupt


def is_approval(question: Question) -> bool:
    return isinstance(question.data, dict) and "approve" in question.data


def answer_in(entry: ag.ResumeEntry, question: Question) -> Any:
    """An approval takes the protocol's form, and whatever `Approve` does. Nothing unclear counts as a yes."""
    given = entry.payload
    if not is_approval(question):
        return given
    if entry.status == "cancelled":
        return Approve.deny()
    if not (isinstance(given, dict) and "approved" in given):
        return given
    approved, reason, edited = given["approved"], given.get("reason") or "", given.get("editedArgs")
    if not (isinstance(approved, bool) and isinstance(reason, str) and isinstance(edited, dict | None)):
        raise HTTPException(
            400, "In an approval, `approved` is true or false, `reason` text and `editedArgs` an object."
        )
    if not approved:
        return Approve.deny(reason)
    return Approve.allow(reason) if edited is None else Approve.edit(edited, reason)


def said_in(asked: ag.RunAgentInput, known: set[str]) -> Said | None:
    """The user's messages at the end that the server does not know, as one. All else that was sent is passed over."""
    new: list[ag.UserMessage] = []
    for message in reversed(asked.messages):
        if message.role in ("assistant", "tool") or message.id in known or message.id.startswith(OUR_IDS):
            break
        if isinstance(message, ag.UserMessage):
            new.append(message)
    if not new:
        return None
    if not 0 < len(new[0].id) <= LONGEST_ID:
        raise HTTPException(400, f"A message's id is 1 to {LONGEST_ID} characters.")
    parts = [part for each in new[::-1] for part in ([each.content] if isinstance(each.content, str) else each.content)]
    if len(new) == MESSAGES_READ or len(parts) > MOST_PARTS:
        raise HTTPException(400, f"Send under {MESSAGES_READ} new messages, with at most {MOST_PARTS} parts in all.")
    texts = [part if isinstance(part, str) else part.text for part in parts if isinstance(part, str | ag.TextPart)]
    attached = [_attachment(part) for part in parts if not isinstance(part, str | ag.TextPart)]
    said = Message.user("\n\n".join(filter(None, texts)), *attached)
    if not (said.content.strip() or said.images):
        raise HTTPException(400, "The message is empty. Send some text, a picture or a document.")
    return Said(new[0].id, asked.run_id, said)


def _attachment(part: ag.ImagePart | ag.DocumentPart | ag.AudioPart | ag.VideoPart) -> Image:
    """Never by URL, which would have this server fetch whatever a client names."""
    try:
        if isinstance(source := part.source, ag.DataSource):
            data = base64.b64decode(source.value, validate=True)
            if part.type == "image" and source.mime_type in _PICTURES:
                return Image.from_bytes(data, source.mime_type)
            if part.type == "document":
                return Document.from_bytes(data)
    except ValueError:
        pass
    raise HTTPException(
        400, "Attach a PNG, JPEG, GIF or WebP image, a PDF or UTF-8 text, as base64 data and not a URL."
    )
