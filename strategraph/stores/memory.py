"""The default store, which keeps everything in this process."""

import contextlib
import hashlib
import secrets
import threading
import weakref
from array import array
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from strategraph._threads import in_thread
from strategraph.errors import SessionError
from strategraph.log.events import Data, Event, EventType
from strategraph.log.store import Hit, IndexedStore, Scratch, check_snapshot, overtaken, owner_in
from strategraph.stores import fts, sql
from strategraph.stores.search import Query, best, hit, parse_query, searched_text

UNNAMED_KEPT = 256


class MemoryStore(IndexedStore):
    """Keeps logs in this process, until `delete` or until the store itself goes. Old unnamed sessions go sooner."""

    def __init__(self) -> None:
        self._sessions: dict[str, _Log] = {}
        self._entries: dict[str, dict[str, str]] = {}
        self._written = 0
        self._index: _Index | None = None
        self._unnamed = _Unnamed()
        self._lock = threading.Lock()  # `run` and `run_sync` use different threads.

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        with self._lock:
            log = self._sessions[session] = self._log_at(session, expected_seq)
            self._extend(log, events)
            for key, entry in scratch.items() if scratch else ():
                if entry is None:
                    log.scratch.pop(key, None)
                else:
                    log.scratch[key] = entry

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        log = self._sessions.get(session) or _Log()
        start = max(after - log.skipped, 0)
        return log.events[start : None if limit is None else start + limit]

    async def read_scratch(self, session: str) -> dict[str, Data]:
        return dict((self._sessions.get(session) or _Log()).scratch)

    async def last_events(self) -> list[Event]:
        return sorted((log.events[-1] for log in self._logs().values() if log.events), key=lambda event: -event.time)

    async def delete(self, session: str) -> None:
        async with super().claim(session):  # Ours would refuse a session that has been let go.
            with self._lock:
                self._sessions.pop(session, None)
            await self._prune_index()

    @contextlib.asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        async with super().claim(session):
            with self._lock:
                if session not in self._sessions and self._unnamed.was_used(session):
                    raise SessionError(
                        f"The session {session!r} is gone: in memory, only the latest {UNNAMED_KEPT} unnamed sessions "
                        "stay, and those whose result you hold. To keep one, name it with session=, or give the "
                        "Agent a store=."
                    )
                self._unnamed.keep(session)  # To use its id again is to name it.
            yield

    def new_name(self) -> str:
        with self._lock:
            return self._unnamed.new_name()

    def run_ended(self, session: str, status: str, result: object) -> None:
        with self._lock:
            for name in () if status == "paused" else self._unnamed.add(session, status == "finished", result):
                self._sessions.pop(name, None)

    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        # What is replaced is gone, so be as strict about the values as a file is.
        sql.encode_write(session, expected_seq, snapshot, events, None)
        with self._lock:
            log = self._log_at(session, expected_seq)
            if snapshot is not None:
                check_snapshot(session, snapshot, log.skipped + 1, expected_seq)
                old, cut = log, snapshot.seq - log.skipped
                log = _Log(scratch=old.scratch, owner=old.owner, skipped=snapshot.seq - 1)
                self._extend(log, [snapshot])
                log.ids += old.ids[cut:]
                log.events += old.events[cut:]
            self._extend(log, events)
            self._sessions[session] = log
        await self._prune_index()

    async def owners(self) -> dict[str, str]:
        return {session: log.owner for session, log in self._logs().items()}

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        with self._lock:
            index = self._index = self._index or _Index()
        return await in_thread(lambda: index.search(self._logs, parse_query(query), owners, session, limit))

    async def read_entries(self, owner: str) -> dict[str, Data]:
        with self._lock:
            return {sql.unescaped(key): sql.to_data(text) for key, text in self._entries.get(owner, {}).items()}

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        texts = dict(sql.encode_entries(changes))
        with self._lock:
            merged = {**self._entries.get(owner, {}), **texts}
            self._entries[owner] = {key: text for key, text in merged.items() if text is not None}

    async def entry_owners(self) -> list[str]:
        with self._lock:
            return sorted(owner for owner, entries in self._entries.items() if entries)

    def _log_at(self, session: str, expected_seq: int) -> "_Log":
        log = self._sessions.get(session) or _Log()
        if log.skipped + len(log.events) != expected_seq:
            raise overtaken(session)
        return log

    def _extend(self, log: "_Log", events: Sequence[Event]) -> None:
        for event in events:
            self._written += 1
            log.ids.append(self._written)
            log.events.append(event)
        log.owner = log.owner or owner_in(events)

    def _logs(self) -> dict[str, "_Log"]:
        with self._lock:
            return dict(self._sessions)

    async def _prune_index(self) -> None:
        if index := self._index:
            await in_thread(lambda: index.prune(self._logs))


@dataclass(slots=True)
class _Log:
    """One session. It only ever grows: trimming makes a new one, so a reader in another thread needs no lock."""

    events: list[Event] = field(default_factory=list)
    ids: "array[int]" = field(default_factory=lambda: array("q"))
    """For each event, its place among all that the store was given."""
    scratch: dict[str, Data] = field(default_factory=dict)
    owner: str = ""
    skipped: int = 0
    """How many sequence numbers come before the first event."""


class _Unnamed:
    """Which unnamed sessions to let go, so that a long-lived agent does not grow for ever. Needs the store's lock."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        self._unused: set[str] = set()
        # Finished sessions and stopped ones are counted apart, so that good runs do not push out one to resume.
        self._latest: tuple[dict[str, weakref.ref[object] | None], ...] = {}, {}
        self._held: dict[str, weakref.ref[object]] = {}
        self._released: deque[str] = deque()

    def new_name(self) -> str:
        """It ends in a check, by which a dropped one is known without being remembered."""
        start = secrets.token_hex(6)
        self._unused.add(name := start + self._check(start))
        return name

    def was_used(self, name: str) -> bool:
        return len(name) == 20 and name[12:] == self._check(name[:12]) and name not in self._unused

    def keep(self, name: str) -> None:
        self._unused.discard(name)
        self._held.pop(name, None)
        for sessions in self._latest:
            sessions.pop(name, None)

    def add(self, name: str, finished: bool, result: object) -> list[str]:
        """The sessions to drop, now that this one's run has ended."""
        latest = self._latest[finished]
        latest[name] = None if result is None else weakref.ref(result)
        dropped = []
        if len(latest) > UNNAMED_KEPT:
            oldest = next(iter(latest))
            reference = latest.pop(oldest)
            if reference and (held := reference()) is not None:
                self._held[oldest] = weakref.ref(held, lambda _: self._released.append(oldest))
            else:
                dropped.append(oldest)
        while self._released:
            if self._held.pop(released := self._released.popleft(), None):
                dropped.append(released)
        return dropped

    def _check(self, start: str) -> str:
        return hashlib.blake2s(start.encode(errors="replace"), digest_size=4, key=self._key).hexdigest()


@dataclass
class _Indexed:
    """How far the index has got with a session."""

    log: _Log
    owner: str
    seen: int = 0
    messages: list[int] = field(default_factory=list)


class _Index:
    """The same search index as a file's, in a database in memory."""

    def __init__(self) -> None:
        self._db = fts.in_memory(self)
        self._sessions: dict[str, _Indexed] = {}
        self._events: dict[int, Event] = {}
        self._lock = threading.RLock()

    def search(
        self,
        logs: Callable[[], dict[str, _Log]],
        query: Query,
        owners: Collection[str],
        session: str | None,
        limit: int,
    ) -> list[Hit]:
        with self._lock:
            for name, log in self.prune(logs).items():
                self._catch_up(name, self._sessions.setdefault(name, _Indexed(log, log.owner)))
            self._db.commit()  # Never rolled back: `_sessions` counts what was added before an error too.
            found = best(fts.Matcher(self._db, owners, session), query, limit) if owners else []
            return [hit(self._events[event_id], query) for event_id in found]

    def prune(self, logs: Callable[[], dict[str, _Log]]) -> dict[str, _Log]:
        """Let go of the sessions that were deleted or trimmed, or have been given an owner. Gives the logs."""
        with self._lock:
            now = logs()
            for name, indexed in list(self._sessions.items()):
                if now.get(name) is not indexed.log or indexed.log.owner != indexed.owner:
                    for event_id in self._sessions.pop(name).messages:
                        fts.remove(self._db, event_id)
                        del self._events[event_id]
            self._db.commit()
            return now

    def _catch_up(self, session: str, indexed: _Indexed) -> None:
        for place in range(indexed.seen, len(indexed.log.events)):
            event_id, event = indexed.log.ids[place], indexed.log.events[place]
            if event.type == EventType.MESSAGE:
                fts.add(self._db, event_id, indexed.owner, session, searched_text(event.data))
                self._events[event_id] = event
                indexed.messages.append(event_id)
            indexed.seen = place + 1
