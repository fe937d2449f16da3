"""The default store."""

import contextlib
import json
import threading
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from strategraph._threads import in_thread
from strategraph.errors import SessionError
from strategraph.log.events import Data, Event
from strategraph.log.store import NAME_AN_OWNER, Hit, Scratch, Store, busy, check_snapshot, overtaken, owner_in
from strategraph.stores import rows
from strategraph.stores.memory_log import Log
from strategraph.stores.memory_retention import KEPT, Retention

if TYPE_CHECKING:
    from strategraph.stores.memory_search import MemoryIndex


class MemoryStore(Store):
    """Keeps logs in this process, until `delete` or until the store itself goes. Old unnamed sessions go sooner."""

    def __init__(self) -> None:
        self._sessions: dict[str, Log] = {}
        self._entries: dict[str, dict[str, str]] = {}
        self._written = 0
        self._index: MemoryIndex | None = None
        self._claimed: set[str] = set()
        self._retention = Retention()
        self._unused_names: set[str] = set()
        self._lock = threading.Lock()  # `run` and `run_sync` use different threads.

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        with self._lock:
            log = self._sessions.get(session)
            if log is None or log.skipped + len(log.events) != expected_seq:
                log = self._sessions[session] = self._log_at(session, expected_seq)
            self._extend(log, events)
            for key, entry in scratch.items() if scratch else ():
                if entry is None:
                    log.scratch.pop(key, None)
                else:
                    log.scratch[key] = entry

    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        with rows.storing(f"The session {session!r}"):  # What is replaced is gone, so be as strict as a file is.
            for event in events if snapshot is None else (snapshot, *events):
                rows.to_row(event)
        with self._lock:
            log = self._log_at(session, expected_seq)
            if snapshot is not None:
                check_snapshot(session, snapshot, log.skipped + 1, log.last)
                self._written += 1
                log = log.trimmed(snapshot, self._written)
                log.owner = log.owner or owner_in([snapshot]) or ""
            self._extend(log, events)
            self._sessions[session] = log
        await self._prune_index()

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        log = self._sessions.get(session) or Log()
        start = max(after - log.skipped, 0)
        return log.events[start : None if limit is None else start + limit]

    async def last_events(self) -> list[Event]:
        with self._lock:
            return sorted((log.events[-1] for log in self._sessions.values() if log.events), key=lambda e: -e.time)

    async def read_scratch(self, session: str) -> dict[str, Data]:
        return dict((self._sessions.get(session) or Log()).scratch)

    async def owners(self) -> dict[str, str]:
        return {session: log.owner for session, log in self._logs().items()}

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        from strategraph.stores.memory_search import MemoryIndex  # Only a search needs sqlite3.

        with self._lock:
            index = self._index = self._index or MemoryIndex()
        return await in_thread(lambda: index.search(self._logs, query, owners, session, limit))

    async def read_entries(self, owner: str) -> dict[str, Data]:
        with self._lock:
            return {key: json.loads(text) for key, text in self._entries.get(owner, {}).items()}

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        with rows.storing("A memory entry"):
            texts = {key: None if entry is None else rows.to_json(entry) for key, entry in changes.items()}
        with self._lock:
            merged = {**self._entries.get(owner, {}), **texts}
            self._entries[owner] = {key: text for key, text in merged.items() if text is not None}

    async def entry_owners(self) -> list[str]:
        with self._lock:
            return sorted(owner for owner, entries in self._entries.items() if entries)

    @contextlib.asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        with self._lock:
            if session in self._claimed:
                raise busy(session)
            if session not in self._sessions and session not in self._unused_names and self._retention.gave(session):
                raise SessionError(
                    f"The session {session!r} is gone: in memory, only the latest {KEPT} unnamed sessions stay, and "
                    "those whose result you hold. To keep one, name it with session=, or give the Agent a store=."
                )
            self._unused_names.discard(session)
            self._retention.keep(session)  # To use its id again is to name it.
            self._claimed.add(session)
        try:
            yield
        finally:
            self._claimed.discard(session)

    async def delete(self, session: str) -> None:
        if session in self._sessions or session in self._claimed:
            async with self.claim(session):
                with self._lock:
                    self._sessions.pop(session, None)
                await self._prune_index()

    def _new_name(self) -> str:
        self._unused_names.add(name := self._retention.new_name())
        return name

    def _run_ended(self, session: str, status: str, result: object) -> None:
        with self._lock:
            for name in () if status == "paused" else self._retention.add(session, status == "finished", result):
                self._sessions.pop(name, None)

    def _log_at(self, session: str, expected_seq: int) -> Log:
        log = self._sessions.get(session) or Log()
        if log.last != expected_seq:
            raise overtaken(session)
        return log

    def _extend(self, log: Log, events: Sequence[Event]) -> None:
        for event in events:
            self._written += 1
            log.ids.append(self._written)
            log.events.append(event)
            if event.type in NAME_AN_OWNER:
                log.owner = log.owner or owner_in([event]) or ""

    def _logs(self) -> dict[str, Log]:
        with self._lock:
            return dict(self._sessions)

    async def _prune_index(self) -> None:
        if index := self._index:
            await in_thread(lambda: index.prune(self._logs))
