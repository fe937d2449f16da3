"""A session's state, derived from its log, and the one way to write to that log."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from strategraph.errors import StoreError
from strategraph.log.events import FORMAT_VERSION, Data, Event, EventType, standing
from strategraph.log.scope import REQUEST_KEY, Run, Scope, ScratchArea, restore
from strategraph.log.store import Scratch, Store

_VIEW_EVENTS = {
    EventType.MESSAGE,
    EventType.FORGOTTEN,
    EventType.RUN_STARTED,
    EventType.ROLLED_BACK,
    EventType.COMPRESSION,
}
_SESSION_EVENTS = {
    *(EventType.RUN_STARTED, EventType.RUN_RESUMED, EventType.RUN_ENDED, EventType.QUESTION, EventType.ANSWER),
    *(EventType.UNDO_STARTED, EventType.FORKED, EventType.ROLLED_BACK),
    *(EventType.MEMORY_OPENED, EventType.SNAPSHOT, EventType.SCOPE_STARTED),
}


class Session(Scope):
    """The main scope, with the log. Loading and writing both give it meaning through `apply_to_view` and `apply`."""

    is_dry_run = False
    """Nothing is stored, no tool starts and no model is sent the history."""

    def __init__(self, name: str, store: Store) -> None:
        super().__init__()
        self.name = name
        self.store = store
        self.events: list[Event] = []
        self.scratch = ScratchArea()
        self.owner = ""
        self.derived: dict[str, Any] = {}
        """Caches of what the layers above work out from the events."""
        self.listeners: list[Callable[[Event], object]] = []
        """Told of each event once it is written."""
        self._writing = asyncio.Lock()

    @property
    def snapshot(self) -> Data:
        """What stands in for the events that were trimmed away; empty if none were."""
        return self.events[0].data if self.events and self.events[0].type == EventType.SNAPSHOT else {}

    @property
    def seq(self) -> int:
        return self.events[-1].seq if self.events else 0

    @property
    def is_queued(self) -> bool:
        return REQUEST_KEY in self.scratch.at("")

    def scope_at(self, path: str) -> Scope | None:
        """None for one that is not open."""
        if not path:
            return self
        parent = self.scope_at(path.rpartition("/")[0])
        return parent.children.get(path) if parent else None

    async def refreshed(self) -> "Session":
        """This state brought up to date, or a new one if the log is no longer the one that it read."""
        events = await self.store.read(self.name, max(self.seq - 1, 0))
        if self.events and (
            events[:1] != self.events[-1:] or any(event.type == EventType.MEMORY_TIDIED for event in events[1:])
        ):
            return await Session(self.name, self.store).refreshed()
        self.replay(events[1:] if self.events else events)
        self.scratch = ScratchArea(await self.store.read_scratch(self.name) if self.events else None)
        self._writing = asyncio.Lock()  # The next run may be on another loop.
        return self

    def replay(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.version > FORMAT_VERSION:
                raise StoreError(f"The session {self.name!r} is in a newer format. Upgrade strategraph to open it.")
            if event.type in _VIEW_EVENTS:
                self.apply_to_view(event)
            self.apply(event)

    async def write(self, events: list[Event], scratch: Scratch | None = None) -> None:
        """Append atomically. What the events do to the view has been done when they were staged."""
        await self._writing.acquire()  # `async with` costs twice as much, and every step comes by here.
        try:
            seq = last = self.events[-1].seq if self.events else 0
            for event in events:
                event.seq = seq = seq + 1
            try:
                await self._append(last, events, scratch)
            except asyncio.CancelledError:
                if await self._landed(last, events):  # It went through all the same.
                    self._written(events, scratch)
                raise
            self._written(events, scratch)
        finally:
            self._writing.release()

    def _append(self, last: int, events: list[Event], scratch: Scratch | None) -> Awaitable[None]:
        return self.store.append(self.name, last, events, scratch)

    async def _landed(self, last: int, events: list[Event]) -> bool:
        """Whether what follows `last` in the store is this write, and not another writer's."""
        found = await self.store.read(self.name, last, limit=1)
        return bool(found and events) and (found[0].type, found[0].time) == (events[0].type, events[0].time)

    def _written(self, events: list[Event], scratch: Scratch | None) -> None:
        for event in events:
            self.apply(event)
        if scratch:
            self.scratch.change(scratch)
        if self.listeners:
            for event in events:
                for listener in self.listeners:
                    listener(event)

    def apply_to_view(self, event: Event) -> None:
        if event.type == EventType.ROLLED_BACK:
            earlier = Session(self.name, self.store)
            earlier.replay(e for e in standing([*self.events, event]) if e.type != EventType.ROLLED_BACK)
            earlier.conversation.last_id = self.conversation.last_id  # A handle never comes to mean another message.
            self.conversation = earlier.conversation
            self.meter.drop_anchor()
        elif scope := self.scope_at(event.scope):
            scope.change_view(event)

    def apply(self, event: Event) -> None:
        self.events.append(event)
        if event.type in _SESSION_EVENTS:
            self._apply_to_session(event)
        elif not event.scope:
            self.advance(event)
        elif scope := self.scope_at(event.scope):
            scope.advance(event)

    def _apply_to_session(self, event: Event) -> None:
        data, run = event.data, self.run
        match event.type:
            case EventType.RUN_STARTED:
                self.run, self.children = Run(event.run, event.seq, data, status="running"), {}
                self.unanswered.clear()
            case EventType.RUN_RESUMED:
                run.status, run.about = "running", data
                for scope in (self, *self.descendants()):
                    scope.run.overflows_in_a_row = scope.run.incomplete_in_a_row = 0
            case EventType.RUN_ENDED:
                run.status, run.ending = data["status"], data
                self.unanswered[:] = data.get("unanswered", ())
            case EventType.SCOPE_STARTED:
                if parent := self.scope_at(event.scope.rpartition("/")[0]):
                    parent.children[event.scope] = Scope(event.scope, parent, data)
                    parent.children[event.scope].opened_at = event.time
            case EventType.QUESTION:
                run.question, run.question_id = data, event.seq
            case EventType.ANSWER:
                run.answers.append((run.question, data))
            case EventType.UNDO_STARTED:
                run.status = "rolling back"
            case EventType.FORKED | EventType.ROLLED_BACK:
                run.status, run.ending, self.children = "cut", {}, {}
                self.unanswered.clear()
            case EventType.MEMORY_OPENED:
                self.owner = self.owner or data["owner"]
            case EventType.SNAPSHOT:
                restore(self, data)
                self.owner = data["owner"]
