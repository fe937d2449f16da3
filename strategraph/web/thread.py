"""A thread as its session's log tells it: whose it is, how it stands, and the messages that a client may see."""

import contextlib
import hashlib
import json
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ag_ui import core as ag

from strategraph import Event, Message, Question, SessionError, Store
from strategraph.web.disclosure import Disclosure

Data = dict[str, Any]
OUR_IDS = "strategraph-"
"""How the ids that the server makes begin. A message that has one is never new."""
_OWNER = "strategraph.web.Thread"


def session_for(thread_id: str) -> str:
    return f"web-{hashlib.sha256(thread_id.encode()).hexdigest()[:32]}"


async def may_use(store: Store, thread_id: str, user: str, *, take: bool) -> bool | None:
    """Whether the thread is this user's; None if there is none. With `take`, a new one becomes theirs.

    The owner is in the log's first event, which only one writer can append. As session state, it outlasts trimming.
    `SessionMemory` reads it too.
    """
    session, mark = session_for(thread_id), {"id": thread_id, "user": user}
    if take and not await store.read(session, limit=1):
        with contextlib.suppress(SessionError):  # Another request was first.
            await store.append(
                session, 0, [Event(session, 1, "", "", 0, "state", time.time(), {"objects": {_OWNER: mark}})]
            )
    for first in await store.read(session, limit=1):
        objects = first.data.get({"state": "objects", "snapshot": "state"}.get(first.type, ""), {})
        return bool(objects.get(_OWNER) == mark)
    return None


@dataclass(frozen=True)
class Said:
    """A client's new message."""

    id: str
    run_id: str
    message: Message

    @property
    def request_id(self) -> str:
        """What the log keeps of the request. The run's id is not stored, so the hash gives no redacted text away."""
        attempt = hashlib.sha256(json.dumps([self.run_id, self.message.content]).encode()).hexdigest()[:16]
        return f"{attempt}:{self.id}"

    @property
    def shown(self) -> ag.Message:
        return _user_message(self.id, self.message.content, [each.url for each in self.message.images])


class Thread:
    """It takes a session's events in order.

    Attributes:
        status: Of the last run, as in `run_ended`; or "running", which a run that was killed still is.
        question: The last one that was asked.
        waiting: By id, the messages that are known to have been sent to the run, and that it has yet to take.
    """

    def __init__(self, session: str, disclosure: Disclosure) -> None:
        self.session, self.disclosure = session, disclosure
        self.seq, self.status = 0, "finished"
        self.ending: Data = {}
        self.question: Question | None = None
        self.waiting: dict[str, ag.Message] = {}
        self.message_ids: set[str] = set()
        self.questions: set[str] = set()
        self._attempts: set[str] = set()
        self._turn_id: str | None = None
        self._sent_ids: deque[str | None] = deque()
        self._inbox: dict[str, str] = {}
        """The ids of sent messages, by their keys in the scratch."""
        self._last: Data = {"id": 0, "role": "", "content": ""}
        self._logged: list[ag.Message] = []
        self._logged_at: list[int] = []
        """For each, the number of the event that it stems from, which is how far a rollback must go to remove it."""
        self._said_at = 0
        self._answered = 0
        """How many of those there were when the last turn ended."""
        self._places: dict[str, int] = {}
        self._unlogged: list[ag.Message] = []
        self._calls: dict[str, ag.ToolCall] = {}
        self._call_ids: set[str] = set()
        self._unchecked: Data | None = None
        """A reply that may not have passed the user's nodes. One that is logged as a run is given up never does."""

    @property
    def messages(self) -> list[ag.Message]:
        return [*self._logged, *self._unlogged]

    @property
    def output(self) -> Any:
        """Of the last run, as plain JSON, unless it is a message's text."""
        return _plain(self.ending.get("output"))

    @property
    def goes_on_by_itself(self) -> bool:
        """Whether the last run has not ended, or was ended by a server's shutdown and by nobody's wish."""
        return self.status == "running" or (self.status == "cancelled" and "shutdown" in self.ending)

    def has_taken(self, said: Said) -> bool:
        return said.id in self.message_ids or said.request_id.partition(":")[0] in self._attempts

    def id_of(self, number: int | str) -> str:
        return f"{OUR_IDS}{self.session[-8:]}-{number}"

    def call(self, provider_id: object) -> ag.ToolCall | None:
        """One of the last reply's."""
        return self._calls.get(provider_id) if isinstance(provider_id, str) else None

    def begin_turn(self, said: Said) -> None:
        """The input is logged only with the model's reply, and is shown meanwhile."""
        self._unlogged = [said.shown]

    async def catch_up(self, store: Store, before: int | None = None) -> None:
        events = await store.read(self.session, self.seq)
        self.take(event for event in events if before is None or event.seq < before)

    async def find_waiting(self, store: Store) -> None:
        """Their text is not in the log until the nodes have seen it."""
        entries = await store.read_scratch(self.session) if self._sent_ids else {}
        records = {key.rpartition("|")[2]: entry.get("message") for key, entry in entries.items()}
        for key, id in self._inbox.items():
            if record := records.get(key):
                self.waiting[id] = _from_record(id, record)

    def take(self, events: Iterable[Event]) -> None:
        for event in events:
            if not event.seq or event.seq > self.seq:
                self.seq = event.seq or self.seq
                if is_shared(event) or event.type == "question":
                    self._apply(event.type, event.data)

    def _apply(self, kind: str, data: Data) -> None:
        if self._unchecked and kind in ("step", "tool_started", "tool_result", "run_started", "run_ended"):
            reply, self._unchecked = self._unchecked, None
            if not kind.startswith("run_"):
                self._add_reply(reply)
        if kind in ("run_started", "snapshot") or (kind == "message" and data["role"] != "system"):
            self._said_at = self.seq
        match kind:
            case "message":
                self._add(data)
            case "tool_result":
                self._add_result(data["call_id"], data["content"], data["is_error"])
            case "run_started":
                self.status, self.ending, self.question, self._unlogged = "running", {}, None, []
                self._sent_ids.append(self._note_request(data))  # Any that the last run left come first.
                self._turn_id = self._sent_ids.popleft()
            case "run_resumed":
                self.status, self.ending = "running", {}
                self._unlogged = [each for each in self._unlogged if each.role == "user"]
            case "sent" if data.get("request_id", "").partition(":")[2] not in self.message_ids:
                self._sent_ids.append(id := self._note_request(data))
                if id:
                    self._inbox[data["key"]] = id
            case "turn_started":
                self._add_answer(data)
                self._said_at = self.seq
                self._turn_id = self._sent_ids.popleft() if self._sent_ids else None
            case "run_ended" if self.status == "running" or data != self.ending:
                self._end(data)
            case "question":
                self._ask(data, self.seq)
            case "rolled_back":
                kept = sum(seq <= data["to_seq"] for seq in self._logged_at)
                del self._logged[kept:], self._logged_at[kept:]
                self._places = {message.id: place for place, message in enumerate(self._logged)}
                self.status, self.ending, self._unlogged = "finished", {}, []
                self._sent_ids, self._answered = deque(), kept
            case "snapshot":
                self._restore(data)

    def _note_request(self, data: Data) -> str | None:
        attempt, _, message_id = str(data.get("request_id", "")).partition(":")
        if not message_id:  # It did not come through the web.
            return None
        self._attempts.add(attempt)
        self.message_ids.add(message_id)
        return message_id

    def _ask(self, data: Data, number: int) -> None:
        self.question = Question(data["text"], data["data"], id=number)
        self.questions.add(self.id_of(f"q{number}"))

    def _put(self, message: ag.Message) -> None:
        if (place := self._places.setdefault(message.id, len(self._logged))) == len(self._logged):
            self._logged.append(message)
            self._logged_at.append(self._said_at)
        else:
            self._logged[place], self._logged_at[place] = message, self._said_at

    def _add(self, record: Data) -> None:
        self._last = record
        if record["role"] == "tool":
            self._add_result(record["tool_call_id"], record["content"], record.get("is_error", False))
        elif record["role"] == "assistant" and self.disclosure.tokens:
            self._add_reply(record)
        elif record["role"] == "assistant":
            self._unchecked, self._calls = record, {}
        elif _is_the_users(record):
            if "sent" in record.get("marks", ()):
                given = self._sent_ids.popleft() if self._sent_ids else None
            else:
                given, self._turn_id = self._turn_id, None
            message = _from_record(given or self.id_of(record["id"]), record)
            self.waiting.pop(message.id, None)
            self._unlogged = [each for each in self._unlogged if each.role == "user" and each.id != message.id]
            self._put(message)

    def _add_reply(self, record: Data) -> None:
        self._calls = {}
        for position, call in enumerate(record.get("tool_calls", ())):
            # Some providers use an id again, and a client takes it for the same call.
            unique = self.id_of(f"{record['id']}-{position}") if call["id"] in self._call_ids else call["id"]
            self._call_ids.add(unique)
            arguments = call["arguments"] if self.disclosure.tool_results else "{}"
            function = ag.FunctionCall(name=call["name"], arguments=arguments)
            self._calls[call["id"]] = ag.ToolCall(id=unique, function=function)
        is_seen = self.disclosure.tokens or (self.question and self.question.text.startswith(record["content"]))
        text = record["content"] if is_seen and record["origin"] in ("model", "node") else ""
        if text or self._calls:
            calls = list(self._calls.values()) or None
            self._put(ag.AssistantMessage(id=self.id_of(record["id"]), content=text or None, tool_calls=calls))

    def _add_result(self, call_id: str, content: str, is_error: bool) -> None:
        if call := self.call(call_id):
            text = self.disclosure.result(call.function.name, content, is_error)
            error = text if is_error else None
            self._put(
                ag.ToolMessage(id=self.id_of(f"result-{call.id}"), tool_call_id=call.id, content=text, error=error)
            )

    def _add_answer(self, ending: Data) -> None:
        """A turn's output, unless that is the reply which is already shown."""
        output = self._last["content"] if "output_message" in ending else _plain(ending.get("output"))
        text = output if isinstance(output, str | None) else json.dumps(output, ensure_ascii=False)
        is_shown = any((each.role, each.content) == ("assistant", text) for each in self._logged[self._answered :][-1:])
        if text and not is_shown:
            self._put(ag.AssistantMessage(id=self.id_of(f"a{self.seq}"), content=text))
        self._unlogged, self._answered = [], len(self._logged)

    def _end(self, ending: Data) -> None:
        self.status, self.ending = ending["status"], ending
        if self.status == "finished":
            return self._add_answer(ending)
        # What the stopped step had sent or streamed. It joins the history when the next run begins.
        asked = [each for each in self._unlogged if each.role == "user" and self.status != "abandoned"]
        words: list[ag.Message] = []
        for number, record in enumerate(ending.get("unanswered", ()), self._last["id"] + 1):
            if _is_the_users(record):
                asked = [_from_record(self._turn_id or self.id_of(number), record)]
            elif record["role"] == "tool":
                self._add_result(record["tool_call_id"], record["content"], record.get("is_error", False))
            elif record["role"] == "assistant" and record["content"] and self.disclosure.tokens:
                words = [ag.AssistantMessage(id=self.id_of(record["id"] or number), content=record["content"])]
        self._unlogged = [*asked, *words]

    def _restore(self, snapshot: Data) -> None:
        """The log has been trimmed, and this is what is left of its beginning."""
        self._logged, self._logged_at, self._places, self._call_ids, self._answered = [], [], {}, set(), 0
        for record in snapshot["conversation"]["originals"]:
            self._add(record)
        self._unchecked = None
        run = snapshot["run"]
        last_id = self._note_request(run["about"])  # A client that had no answer to it still ends with that message.
        self._turn_id = last_id if snapshot["conversation"]["run_input"] is None else None
        if run["question"]:
            self._ask(run["question"], run["question_id"])
        self._end(run["ending"] | {"status": run["status"]})


def is_shared(event: Event) -> bool:
    """Whether it is about the session's own history, and not that of a branch or a sub-agent."""
    return "]" not in event.scope


def _is_the_users(record: Data) -> bool:
    is_lasting = record.get("lifetime") != "next_request" and "key" not in record
    return (record["role"], record["origin"]) == ("user", "user") and is_lasting


def _from_record(id: str, record: Data) -> ag.UserMessage:
    """Without what a node has put around the user's words."""
    start, end = record.get("marks", {}).get("input", (0, None))
    return _user_message(id, record["content"][start:end], record.get("images", ()))


def _user_message(id: str, text: str, attachments: Iterable[str]) -> ag.UserMessage:
    parts: list[ag.ContentPart] = []
    for stored in attachments:
        before, _, value = stored.partition(";base64,")
        if value:
            source = ag.DataSource(value=value, mime_type=before.rpartition(":")[2])
            is_image = source.mime_type.startswith("image/")
            parts.append(ag.ImagePart(source=source) if is_image else ag.DocumentPart(source=source))
    return ag.UserMessage(id=id, content=[ag.TextPart(text=text), *parts] if parts else text)


def _plain(stored: Any) -> Any:
    """A stored value without its tags. Of the library's own records, only a message's text is for a client."""
    if isinstance(stored, list):
        return [_plain(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    match stored.get("$"):
        case None:
            return {key: _plain(item) for key, item in stored.items()}
        case "message":
            return stored["value"]["content"]
        case "reply" | "tool_result" | "tool_results" | "tool_call" | "failed":
            return None
        case tag:
            return stored["value"] if tag.startswith("class ") else _plain(stored["value"])
