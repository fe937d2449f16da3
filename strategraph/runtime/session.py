"""A session's state, derived from its log, and the one way to write to that log."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from strategraph.errors import StoreError
from strategraph.graph.edge import START
from strategraph.llm.request import ToolSchema
from strategraph.llm.usage import Usage
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import FORMAT_VERSION, Data, Event, EventType, standing
from strategraph.runtime.meter import Meter
from strategraph.runtime.records import read_message, read_usage
from strategraph.runtime.stores.base import Scratch, Store, change_scratch
from strategraph.runtime.stores.garbage import collection_paused

_VIEW_EVENTS = {EventType.MESSAGE, EventType.RUN_STARTED, EventType.ROLLED_BACK, EventType.COMPRESSION}
VALUE_KEY = "value"
"""The scratch entry that holds the value in flight."""


@dataclass
class Run:
    """Where the session's latest run stands."""

    id: str = ""
    first_seq: int = 1
    graph: str = ""
    status: str = "finished"
    node: str = START
    step: int = 0
    path: list[str] = field(default_factory=list)
    visits: Counter[str] = field(default_factory=Counter)
    last_step: Data = field(default_factory=dict)
    ending: Data = field(default_factory=dict)
    overflows_in_a_row: int = 0
    overflowed_window: int | None = None
    started_calls: set[int] = field(default_factory=set)
    """The positions of the calls that the current step has started."""
    question: Data = field(default_factory=dict)
    question_id: int = 0
    answers: list[tuple[Data, Data]] = field(default_factory=list)
    """The current step's questions, each with the data of its `answer` event."""

    _usage: Usage = field(default_factory=Usage)
    _unsummed: list[Data] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        """Summed when asked for, and then in one go, which a long log's replay gains by."""
        if calls := self._unsummed:
            self._usage += read_usage(calls)
            self._unsummed = []
        return self._usage


def is_retry(step: Data) -> bool:
    return "error" in step and step["next"] == step["node"]


class Session:
    """`apply` is the whole meaning of the log: loading and writing both go through it."""

    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.store = store
        self.events: list[Event] = []
        self.scratch: dict[str, Data] = {}
        self.conversation = Conversation()
        self.meter = Meter()
        self.run = Run()
        self.graph: Data = {}
        self.tools: list[ToolSchema] = []
        self.call_progress: dict[str, Event] = {}
        """For the latest reply's calls, by id, the last tool event."""
        self._writing = asyncio.Lock()

    @property
    def seq(self) -> int:
        return self.events[-1].seq if self.events else 0

    async def refreshed(self) -> "Session":
        """This state brought up to date, or a new one if the log is no longer the one that it read."""
        events = await self.store.read(self.name, max(self.seq - 1, 0))
        if self.events and events[:1] != self.events[-1:]:
            return await Session(self.name, self.store).refreshed()
        self.replay(events[1:] if self.events else events)
        self.scratch = await self.store.read_scratch(self.name)
        self._writing = asyncio.Lock()  # The next run may be on another loop.
        return self

    def replay(self, events: Iterable[Event]) -> None:
        with collection_paused():
            for event in events:
                if event.version > FORMAT_VERSION:
                    raise StoreError(f"The session {self.name!r} is in a newer format. Upgrade strategraph to open it.")
                if event.type in _VIEW_EVENTS:
                    self.apply_to_view(event)
                self.apply(event)

    async def write(self, events: list[Event], scratch: Scratch | None = None) -> None:
        """Append atomically. What the events do to the view has been done when they were staged."""
        async with self._writing:
            last = self.seq
            for seq, event in enumerate(events, last + 1):
                event.seq = seq
            try:
                await self.store.append(self.name, last, events, scratch)
            except asyncio.CancelledError:
                if await self.store.read(self.name, last, limit=1):  # It went through all the same.
                    self._written(events, scratch)
                raise
            self._written(events, scratch)

    def _written(self, events: list[Event], scratch: Scratch | None) -> None:
        for event in events:
            self.apply(event)
        change_scratch(self.scratch, scratch)

    def apply_to_view(self, event: Event) -> None:
        data, conversation = event.data, self.conversation
        if event.type == EventType.MESSAGE:
            conversation.add(read_message(data, event.time), data.get("shown"))
        elif event.type == EventType.RUN_STARTED:
            conversation.run_input = None
        elif event.type == EventType.ROLLED_BACK:
            earlier = Session(self.name, self.store)
            earlier.replay(e for e in standing([*self.events, event]) if e.type != EventType.ROLLED_BACK)
            earlier.conversation.last_id = conversation.last_id  # A handle never comes to mean another message.
            self.conversation = earlier.conversation
            self.meter.drop_anchor()
        elif event.type == EventType.COMPRESSION:
            before = {message.id: message for message in conversation.messages}
            view = []
            for entry in data["view"]:
                if isinstance(entry, int):
                    view.append(before[entry])
                else:
                    original = conversation.originals.get(entry["id"])
                    view.append(read_message(entry, original.time if original else event.time))
                    conversation.keep(view[-1])
            conversation.show(view)
            conversation.result_cap, conversation.compressed = data.get("result_cap"), True
            self.meter.drop_anchor()

    def apply(self, event: Event) -> None:
        self.events.append(event)
        data, run = event.data, self.run
        match event.type:
            case EventType.STEP:
                if run.node != START:
                    run.path.append(run.node)
                    run.visits[run.node] += 1
                run.node, run.step, run.last_step = data["next"], event.step + 1, data
                if not is_retry(data):
                    run.started_calls.clear()
                run.answers.clear()
            case EventType.MESSAGE:
                if data["role"] == "assistant":
                    self.call_progress.clear()
            case EventType.MODEL_CALL:
                run._unsummed.append(data)
                if "estimate" in data:
                    self.meter.observe(data.get("asked") or data["model"], data["input_tokens"], data["estimate"])
                    run.overflows_in_a_row = 0
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                run.started_calls.add(data["position"])
                self.call_progress[data["call_id"]] = event
            case EventType.OVERFLOW:
                run.overflows_in_a_row += 1
                self.meter.windows[data["model"]] = run.overflowed_window = data["window"]
            case EventType.GRAPH:
                self.graph = data
            case EventType.TOOLS:
                self.tools = data["tools"]
            case EventType.QUESTION:
                run.question, run.question_id = data, event.seq
            case EventType.ANSWER:
                run.answers.append((run.question, data))
            case EventType.UNDO_STARTED:
                run.status = "rolling back"
            case EventType.FORKED | EventType.ROLLED_BACK:
                run.status, run.ending = "cut", {}
            case EventType.RUN_STARTED:
                self.run = Run(event.run, event.seq, data["graph"], status="running")
            case EventType.RUN_RESUMED:
                run.status, run.graph, run.overflows_in_a_row = "running", data["graph"], 0
            case EventType.RUN_ENDED:
                run.status, run.ending = data["status"], data
