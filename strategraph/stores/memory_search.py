"""Search for the store in memory: the same index as a file's, in a database in memory."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from strategraph.log.events import Event, EventType
from strategraph.log.store import Hit
from strategraph.stores import fts, words
from strategraph.stores.memory_log import Log
from strategraph.stores.search import hit, searched_text

Logs = Callable[[], dict[str, Log]]


@dataclass
class _Progress:
    log: Log
    owner: str
    seen: int = 0
    ids: list[int] = field(default_factory=list)


class MemoryIndex:
    def __init__(self) -> None:
        fts.require()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close).atexit = False  # At exit, a thread may be using it.
        fts.create(self._db)
        self._sessions: dict[str, _Progress] = {}
        self._events: dict[int, Event] = {}
        self._lock = threading.Lock()

    def search(self, logs: Logs, query: str, owners: Collection[str], session: str | None, limit: int) -> list[Hit]:
        parsed = words.parse(query)
        with self._lock:
            self._prune(now := logs())
            for name, log in now.items():
                self._catch_up(name, self._sessions.setdefault(name, _Progress(log, log.owner)))
            self._db.commit()  # Never rolled back: `_sessions` counts what was added before an error too.
            return [hit(self._events[found], parsed) for found in fts.best(self._db, parsed, owners, session, limit)]

    def prune(self, logs: Logs) -> None:
        """Let go of the sessions that were deleted or trimmed, or have been given an owner."""
        with self._lock:
            self._prune(logs())
            self._db.commit()

    def _prune(self, logs: dict[str, Log]) -> None:
        for name, progress in list(self._sessions.items()):
            if logs.get(name) is not progress.log or progress.log.owner != progress.owner:
                for event_id in self._sessions.pop(name).ids:
                    fts.remove(self._db, event_id)
                    del self._events[event_id]

    def _catch_up(self, session: str, progress: _Progress) -> None:
        for place in range(progress.seen, len(progress.log.events)):
            event_id, event = progress.log.ids[place], progress.log.events[place]
            if event.type == EventType.MESSAGE:
                fts.add(self._db, event_id, progress.owner, session, searched_text(event.data))
                self._events[event_id] = event
                progress.ids.append(event_id)
            progress.seen = place + 1
