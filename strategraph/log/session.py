"""A session's state, derived from its log, and the one way to write to that log."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any

from strategraph.errors import ConfigurationError, SessionError, StoreError
from strategraph.graph.edge import START
from strategraph.llm.messages import Message
from strategraph.llm.request import INCOMPLETE
from strategraph.log.events import FORMAT_VERSION, Data, Event, EventType, sent_the_history, standing
from strategraph.log.history import Conversation
from strategraph.log.records import read_message, read_usage
from strategraph.log.scope import Scope, restore
from strategraph.log.store import Scratch, Store

Listener = Callable[[Event], object]

# Beside the log a session keeps scratch entries, only in order to resume. Each is at a scope's path, under a key.
VALUE_KEY = "value"
"""A scope's value in flight."""
REQUEST_KEY = "request"
"""A task or an answer that waits for a worker. No node has seen it, so it is not in the log."""
DRAFT_KEY = "draft"
"""A reply that a node may still change. It is at the path of its history."""

INBOX = "//inbox"
"""The path of messages that were sent to a run, and that no node has seen. They outlast the run."""

_CHANGE_THE_HISTORY = (EventType.MESSAGE, EventType.COMPRESSION, EventType.FORGOTTEN)
_TURNS_TO_CLOSE = 12
"""Of the event loop, for generators that were left by `break` to close the stream inside them."""


class MessageArrived(Exception):
    """The run was about to be logged as finished, and has a message to answer first."""


class Session:
    """A log, and what its events add up to."""

    is_dry_run = False
    """Nothing is stored, no tool starts and no model is sent the history."""

    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.store = store
        self.events: list[Event] = []
        self.run = Scope()
        """The main graph's scope, in the latest run."""
        self.owner = ""
        self.state: Data = {}
        """By the name of its class, each object that outlives a run."""
        self.scratch: dict[str, dict[str, Data]] = {}
        self.listeners: list[Listener] = []
        """Told of each event once it is written."""
        self.background: set[asyncio.Task[Any]] = set()
        """Compressors that work while the run goes on."""
        self.unwritten: list[tuple[str, Data]] = []
        """Their events. Only a step may write, as a run can end at any time, so the next one takes these along."""
        self._writing = asyncio.Lock()

    @property
    def conversation(self) -> Conversation:
        return self.run.conversation

    @property
    def snapshot(self) -> Data:
        """What stands in for the events that were trimmed away; empty if none were."""
        return self.events[0].data if self.events and self.events[0].type == EventType.SNAPSHOT else {}

    @property
    def seq(self) -> int:
        return self.events[-1].seq if self.events else 0

    @property
    def is_queued(self) -> bool:
        return REQUEST_KEY in self.scratch_at("")

    @property
    def inbox(self) -> Mapping[str, Data]:
        return self.scratch_at(INBOX)

    def waiting_messages(self) -> dict[str, Message]:
        """Those of the inbox, in order, by their keys in the scratch."""
        entries = sorted(self.inbox.items(), key=lambda pair: pair[1]["after"])
        return {stored_key(INBOX, key): read_message(entry["message"]) for key, entry in entries}

    def scope_at(self, path: str) -> Scope | None:
        """None for one that is not open."""
        if not path:
            return self.run
        parent = self.scope_at(path.rpartition("/")[0])
        return parent.children.get(path) if parent else None

    def scratch_at(self, path: str) -> Mapping[str, Data]:
        return self.scratch.get(path, {})

    def clearing(self, *scopes: Scope) -> dict[str, Data | None]:
        """The changes that delete what these scopes, and those inside them, keep in order to resume."""
        inside = [each.path for scope in scopes for each in (scope, *scope.descendants())]
        paths = self.scratch.keys() - {INBOX} if self.run in scopes else [*inside, *map(state_path, inside)]
        return {stored_key(path, key): None for path in paths for key in self.scratch_at(path)}

    async def refreshed(self) -> "Session":
        """This state brought up to date, or a new one if the log is no longer the one that it read."""
        events = await self.store.read(self.name, max(self.seq - 1, 0))
        if self.events and (
            events[:1] != self.events[-1:] or any(event.type == EventType.MEMORY_TIDIED for event in events[1:])
        ):
            return await Session(self.name, self.store).refreshed()
        self.replay(events[1:] if self.events else events)
        self.scratch = {}
        self._change_scratch(await self.store.read_scratch(self.name) if self.events else {})
        self._writing = asyncio.Lock()  # The next run may be on another loop.
        return self

    def restore_drafts(self) -> None:
        """Bring back into view the replies that were on their way through the nodes when the run stopped."""
        for scope in (self.run, *self.run.descendants()):
            if entry := self.scratch_at(scope.path).get(DRAFT_KEY):
                conversation = scope.conversation
                conversation.draft, conversation.after_draft = (
                    read_message(entry["message"], entry["time"]),
                    (*entry["after"],),
                )
                conversation.draft_streamed = entry["streamed"]
                conversation.add(conversation.draft)
                for record in conversation.after_draft:
                    conversation.add(read_message(record, entry["time"]), record.get("shown"))

    def seen_draft(self) -> list[Event]:
        """The event for a draft that a person has seen, in a stream or in the question that waits, if there is one."""
        if not (entry := self.scratch_at("").get(DRAFT_KEY)):
            return []
        quoted = self.run.status == "paused" and "" != entry["message"]["content"] in self.run.question["text"]
        return [self.event(EventType.MESSAGE, entry["message"])] if quoted or entry["streamed"] else []

    def event(self, kind: str, data: Data) -> Event:
        """One to write where the latest run stands."""
        return Event(self.name, 0, self.run.id, "", self.run.step, kind, time.time(), data)

    async def write(self, events: list[Event], scratch: Scratch | None = None) -> None:
        """Append atomically. An event that changes the history has been applied when it was staged."""
        async with self._writing:
            while True:
                seq = last = self.seq
                for event in events:
                    event.seq = seq = seq + 1
                try:
                    await self.append(last, events, scratch)
                except asyncio.CancelledError:
                    if await self.landed(last, events):  # It went through all the same.
                        self._written(events, scratch)
                    raise
                except SessionError:
                    if not await self.take_in_sent():
                        raise
                    if events and events[-1].type == EventType.RUN_ENDED and events[-1].data["status"] == "finished":
                        raise MessageArrived from None
                else:
                    return self._written(events, scratch)

    async def take_in_sent(self) -> bool:
        """Catch up with the log, if all that others have done is to send messages. So a run never has to poll."""
        events = await self.store.read(self.name, self.seq)
        sent = [event for event in events if event.type == EventType.SENT]
        others = (
            e for e in events if e.type != EventType.SENT and (e.type, e.data) != (EventType.RUN_ENDED, self.run.ending)
        )
        if not sent or any(others) or events[0].seq != self.seq + 1:
            return False
        scratch = await self.store.read_scratch(self.name)
        self.replay(events)
        keys = (stored_key(INBOX, event.data["key"]) for event in sent)
        self._change_scratch({key: scratch.get(key) for key in keys})
        for listener in self.listeners:
            for event in sent:
                listener(event)
        return True

    def append(self, last: int, events: list[Event], scratch: Scratch | None) -> Awaitable[None]:
        return self.store.append(self.name, last, events, scratch)

    async def landed(self, last: int, events: list[Event]) -> bool:
        """Whether what follows `last` in the store is this write, and not another writer's."""
        found = await self.store.read(self.name, last, limit=1)
        return bool(found and events) and (found[0].type, found[0].time) == (events[0].type, events[0].time)

    def replay(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.version > FORMAT_VERSION:
                raise StoreError(f"The session {self.name!r} is in a newer format. Upgrade strategraph to open it.")
            self.events.append(event)
            self.apply(event)

    def apply(self, event: Event) -> None:
        """What each type of event means."""
        data, run = event.data, self.run
        if event.type == EventType.STATE:
            self.state = self.state | data["objects"]
        path = event.scope.rpartition("/")[0] if event.type == EventType.SCOPE_STARTED else event.scope
        if (scope := self.scope_at(path) if path else run) is None:
            return
        conversation = scope.conversation
        match event.type:
            case EventType.STEP:
                scope.finish_step(event)
            case EventType.MESSAGE:
                conversation.add(read_message(data, event.time), data.get("shown"))
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                scope.started_calls.add(data["position"])
                conversation.call_progress[data["call_id"]] = event.type, data.get("note", "")
            case EventType.MODEL_CALL:
                _count_call(scope, data)
            case EventType.OVERFLOW:
                conversation.meter.learn_window(data["model"], data["window"])
                for each in scope.lineage():
                    if each.conversation is conversation:
                        each.overflows_in_a_row, each.overflowed_window = each.overflows_in_a_row + 1, data["window"]
            case EventType.COMPRESSION:
                _show_compressed(conversation, event)
            case EventType.FORGOTTEN:
                conversation.rewrite(*([read_message(each) for each in data[key]] for key in ("originals", "view")))
            case EventType.GRAPH:
                scope.graph = data
            case EventType.TOOLS:
                scope.tools, scope.offered = data["tools"], data["offered"]
            case EventType.SCOPE_STARTED:
                scope.open(event.scope, data, event.time)
            case EventType.RUN_STARTED:
                run.start_run(event)
                conversation.run_input, conversation.before_run, conversation.unanswered = (
                    None,
                    conversation.last_id,
                    (),
                )
                conversation.meter.forget_unproven_windows()
            case EventType.TURN_STARTED:
                run.node, run.visits, run.last_step = START, {}, {}
                conversation.run_input, conversation.before_run = None, conversation.last_id
            case EventType.BRANCH_FAILED:
                scope.status, scope.ending = "failed", data
            case EventType.RUN_RESUMED:
                run.status, run.about = "running", data
                for each in (run, *run.descendants()):
                    each.overflows_in_a_row = each.incomplete_in_a_row = 0
            case EventType.RUN_ENDED:
                run.status, run.ending, conversation.unanswered = data["status"], data, data.get("unanswered", ())
            case EventType.QUESTION:
                run.question, run.question_id = data, event.seq
            case EventType.ANSWER:
                run.answers.append((run.question, data))
            case EventType.UNDO_STARTED:
                run.status = "rolling back"
            case EventType.FORKED | EventType.ROLLED_BACK:
                if event.type == EventType.ROLLED_BACK:
                    run.conversation = self._conversation_that_stands()
                run.status, run.ending, run.children, run.conversation.unanswered = "cut", {}, {}, ()
                self.state = data.get("state", {})
            case EventType.MEMORY_OPENED:
                self.owner = self.owner or data["owner"]
            case EventType.SNAPSHOT:
                restore(run, data)
                self.owner, self.state = data["owner"], data.get("state", {})

    def _conversation_that_stands(self) -> Conversation:
        earlier = Session(self.name, self.store)
        earlier.replay(event for event in standing(self.events) if event.type != EventType.ROLLED_BACK)
        earlier.conversation.last_id = self.conversation.last_id  # A handle never comes to mean another message.
        earlier.conversation.meter = self.conversation.meter
        earlier.conversation.meter.drop_anchor()
        return earlier.conversation

    def _written(self, events: list[Event], scratch: Scratch | None) -> None:
        for event in events:
            self.events.append(event)
            if event.type not in _CHANGE_THE_HISTORY:
                self.apply(event)
        if scratch:
            self._change_scratch(scratch)
        for event in events if self.listeners else ():
            for listener in self.listeners:
                listener(event)

    def _change_scratch(self, changes: Scratch) -> None:
        for stored, entry in changes.items():
            path, _, key = stored.rpartition("|")
            if entry is not None:
                self.scratch.setdefault(path, {})[key] = entry
            elif (entries := self.scratch.get(path)) and entries.pop(key, None) is not None and not entries:
                del self.scratch[path]


def _count_call(scope: Scope, call: Data) -> None:
    meter, usage, is_turn = scope.conversation.meter, read_usage(call), sent_the_history(call)
    if is_turn and "context_tokens" in call:  # The provider compacted, so this shows no scale.
        meter.anchor = call["context_tokens"], call["estimate"]
    elif is_turn:
        meter.observe(call.get("asked") or call["model"], call["input_tokens"], call["estimate"])
    for each in scope.lineage():
        each.usage += usage
        if is_turn and each.conversation is scope.conversation:
            each.asker, each.overflows_in_a_row = each.node, 0
            each.incomplete_in_a_row = each.incomplete_in_a_row + 1 if call.get("finish_reason") in INCOMPLETE else 0


def _show_compressed(conversation: Conversation, event: Event) -> None:
    before, view = {message.id: message for message in conversation.messages}, []
    for entry in event.data["view"]:
        if isinstance(entry, int):
            view.append(before[entry])
        else:
            original = conversation.originals.get(entry["id"])
            view.append(read_message(entry, original.time if original else event.time))
            conversation.keep(view[-1])
    kept = {entry for entry in event.data["view"] if isinstance(entry, int)}
    changed = (message.id for message in before.values() if message.id not in kept and message.origin != "summary")
    conversation.compressed_through = max([conversation.compressed_through, *changed])
    conversation.show(view)
    conversation.result_cap, conversation.compressed = event.data.get("result_cap"), True
    conversation.meter.drop_anchor()


def stored_key(path: str, key: str) -> str:
    return f"{path}|{key}" if path else key


def state_path(path: str) -> str:
    """Where the state of the agent at `path` is. No node's name holds a "/", so no scope is there."""
    return f"{path}//state"


_holders: dict[str, tuple["asyncio.Task[Any]", asyncio.Event]] = {}
"""By session, the task of this process that has claimed it, and the sign that it has let go."""


@contextlib.asynccontextmanager
async def claimed(store: Store, name: str) -> AsyncIterator[None]:
    """The store's claim. A run that has been cancelled, as by leaving its stream, is first given time to end."""
    task, released = asyncio.current_task(), asyncio.Event()
    assert task
    holder, gone = _holders.get(name, (task, released))
    if holder is not task and holder.get_loop() is task.get_loop():
        for _ in range(_TURNS_TO_CLOSE):
            await asyncio.sleep(0)
        if holder.cancelling():
            await gone.wait()
    try:
        async with store.claim(name):
            _holders[name] = task, released
            yield
    finally:
        if _holders.get(name) == (task, released):
            _holders.pop(name, None)
        released.set()


def check_name(name: str) -> None:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > 200:
        raise ConfigurationError(f"A session's name is 1 to 200 printable characters, not {name!r:.80}.")


def must_exist(session: Session) -> Session:
    if not session.events:
        raise SessionError(f"There is no session {session.name!r} in this store. Check the name and store=.")
    return session
