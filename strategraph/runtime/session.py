"""A session's state, derived from its log, and the one way to write to that log."""

import asyncio
from collections.abc import Iterable
from typing import Any

from strategraph.errors import StoreError
from strategraph.graph.edge import START
from strategraph.llm.request import ToolSchema
from strategraph.runtime import snapshots
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import FORMAT_VERSION, Data, Event, EventType, standing
from strategraph.runtime.meter import Meter
from strategraph.runtime.records import read_message
from strategraph.runtime.run_state import Run, is_retry
from strategraph.runtime.stores.base import Scratch, Store, change_scratch
from strategraph.runtime.stores.garbage import collection_paused

_VIEW_EVENTS = {
    EventType.MESSAGE,
    EventType.RUN_STARTED,
    EventType.ROLLED_BACK,
    EventType.COMPRESSION,
    EventType.SNAPSHOT,
}
VALUE_KEY = "value"
"""The scratch entry that holds the value in flight."""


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
        self.offered: list[str] = []
        self.call_progress: dict[str, tuple[str, str]] = {}
        """For the latest reply's calls, by id, the type of the last tool event and any approver's note."""
        self.owner = ""
        self.derived: dict[str, Any] = {}
        """Caches of what the layers above work out from the events."""
        self._writing = asyncio.Lock()

    @property
    def snapshot(self) -> Data:
        """What stands in for the events that were trimmed away; empty if none were."""
        return self.events[0].data if self.events and self.events[0].type == EventType.SNAPSHOT else {}

    @property
    def seq(self) -> int:
        return self.events[-1].seq if self.events else 0

    async def refreshed(self) -> "Session":
        """This state brought up to date, or a new one if the log is no longer the one that it read."""
        events = await self.store.read(self.name, max(self.seq - 1, 0))
        if self.events and (
            events[:1] != self.events[-1:] or any(event.type == EventType.MEMORY_TIDIED for event in events[1:])
        ):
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
        elif event.type == EventType.SNAPSHOT:
            self.conversation = snapshots.read_conversation(data["conversation"])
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
                self.call_progress[data["call_id"]] = event.type, data.get("note", "")
            case EventType.OVERFLOW:
                run.overflows_in_a_row += 1
                self.meter.windows[data["model"]] = run.overflowed_window = data["window"]
            case EventType.GRAPH:
                self.graph = data
            case EventType.TOOLS:
                self.tools, self.offered = data["tools"], data["offered"]
            case EventType.QUESTION:
                run.question, run.question_id = data, event.seq
            case EventType.ANSWER:
                run.answers.append((run.question, data))
            case EventType.UNDO_STARTED:
                run.status = "rolling back"
            case EventType.FORKED | EventType.ROLLED_BACK:
                run.status, run.ending = "cut", {}
            case EventType.MEMORY_OPENED:
                self.owner = self.owner or data["owner"]
            case EventType.SNAPSHOT:
                self._restore(data)
            case EventType.RUN_STARTED:
                self.run = Run(event.run, event.seq, data, status="running")
            case EventType.RUN_RESUMED:
                run.status, run.about, run.overflows_in_a_row = "running", data, 0
            case EventType.RUN_ENDED:
                run.status, run.ending = data["status"], data

    def state_record(self) -> Data:
        """All that the events so far have done, for a snapshot."""
        output = self.run.ending.get("output_message")
        return {
            "conversation": snapshots.conversation_record(self.conversation, also_keep=output),
            "meter": snapshots.meter_record(self.meter),
            "run": snapshots.run_record(self.run),
            "graph": self.graph,
            "tools": self.tools,
            "offered": self.offered,
            "calls": {call: list(progress) for call, progress in self.call_progress.items()},
            "owner": self.owner,
        }

    def _restore(self, data: Data) -> None:
        self.meter, self.run = snapshots.read_meter(data["meter"]), snapshots.read_run(data["run"])
        self.graph, self.tools, self.offered, self.owner = data["graph"], data["tools"], data["offered"], data["owner"]
        self.call_progress = {call: (kind, note) for call, (kind, note) in data["calls"].items()}
