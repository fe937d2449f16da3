"""What the SQLite and PostgreSQL stores share: events as rows, and the statements that both databases take."""

import asyncio
import contextlib
import functools
import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import pydantic_core

from strategraph._threads import in_thread
from strategraph.errors import StoreError
from strategraph.log.events import Data, Event, EventType
from strategraph.log.store import IndexedStore, Scratch, owner_in

T = TypeVar("T")
Row = tuple[int, int, str, str, int, str, int, str]
COLUMNS = "seq, version, run, scope, step, type, time_ns, data"
Changes = list[tuple[str, str | None]]
"""Keys and their JSON, as they are stored. None deletes."""
UNSTORABLE = (TypeError, ValueError, OverflowError, RecursionError)
"""What encoding a value can raise."""
UNREADABLE = (TypeError, ValueError, RecursionError)
"""What decoding a damaged row can raise."""
_BILLION = 10**9
_LARGEST = 2**63 - 1
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Write(NamedTuple):
    """An append or a trim, encoded. If there is a snapshot, it is the first of `rows`."""

    session: str
    expected_seq: int
    snapshot: Event | None
    rows: list[Row]
    scratch: Changes
    owner: str


class SQLStore(IndexedStore):
    """A store in the tables `sessions`, `events`, `scratch` and `entries`."""

    _LAST_SEQ: str
    """SQL for the last sequence number of a row of `sessions`."""

    @abstractmethod
    def _session_key(self, session: str) -> tuple[str, object]:
        """The column of `sessions` by which a session is looked up, and its value."""

    @abstractmethod
    async def _select(self, statement: str, values: Sequence[object], decode: Callable[[Iterable[Any]], T]) -> T:
        """Run a statement whose placeholders are `?`, and decode its rows, both off the loop."""

    @abstractmethod
    async def _commit(self, write: Write) -> None: ...

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        await self._commit(encode_write(session, expected_seq, None, events, scratch))

    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        await self._commit(encode_write(session, expected_seq, snapshot, events, None))

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        after, limit = (min(max(number, 0), _LARGEST) for number in (after, _LARGEST if limit is None else limit))
        column, key = self._session_key(session)
        statement = f"""SELECT {COLUMNS} FROM events
            WHERE session = (SELECT id FROM sessions WHERE {column} = ?) AND seq > ? ORDER BY seq LIMIT ?"""
        return await self._select(statement, (key, after, limit), lambda rows: _to_log(session, after, rows))

    async def read_scratch(self, session: str) -> dict[str, Data]:
        column, key = self._session_key(session)
        statement = f"SELECT key, data FROM scratch WHERE session = (SELECT id FROM sessions WHERE {column} = ?)"
        return await self._select(statement, (key,), _by_key)

    async def last_events(self) -> list[Event]:
        statement = f"""SELECT name, {COLUMNS} FROM sessions CROSS JOIN events
            WHERE session = sessions.id AND seq = {self._LAST_SEQ} ORDER BY time_ns DESC, sessions.id"""
        return await self._select(statement, (), to_events)

    async def owners(self) -> dict[str, str]:
        statement = "SELECT name, owner FROM sessions ORDER BY id"
        return await self._select(statement, (), lambda rows: {unescaped(a): unescaped(b) for a, b in rows})

    async def read_entries(self, owner: str) -> dict[str, Data]:
        statement = "SELECT key, data FROM entries WHERE owner = ? ORDER BY id"
        return await self._select(statement, (escaped(owner),), _by_key)

    async def entry_owners(self) -> list[str]:
        statement = "SELECT DISTINCT owner FROM entries"
        return await self._select(statement, (), lambda rows: sorted(unescaped(owner) for (owner,) in rows))


# To rows


def encode_write(
    session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event], scratch: Scratch | None
) -> Write:
    last = max(expected_seq, snapshot.seq) if snapshot else expected_seq
    try:
        rows = [to_row(event, seq) for seq, event in enumerate(events, last + 1)]
        if snapshot:
            rows, events = [to_row(snapshot, snapshot.seq), *rows], [snapshot, *events]
        changes = _to_changes(scratch) if scratch else []
    except UNSTORABLE as error:
        raise _unstorable(f"The session {session!r}", error) from error
    return Write(session, expected_seq, snapshot, rows, changes, escaped(owner_in(events)))


def encode_entries(changes: Mapping[str, Data | None]) -> Changes:
    try:
        return _to_changes(changes)
    except UNSTORABLE as error:
        raise _unstorable("A memory entry", error) from error


def to_row(event: Event, seq: int) -> Row:
    # Whole nanoseconds give a clock's float back exactly.
    seconds, fraction = divmod(event.time, 1)
    time_ns = int(seconds) * _BILLION + round(fraction * _BILLION)
    if max(abs(time_ns), abs(event.step), abs(event.version)) > _LARGEST:
        raise ValueError("an event's time, step or version is out of range")
    run, scope, kind = escaped(event.run), escaped(event.scope), escaped(event.type)
    return seq, event.version, run, scope, event.step, kind, time_ns, to_json(event.data)


def to_json(value: Any) -> str:
    text = _encode(value)
    # A lone surrogate is not UTF-8, and its backslash form is also its JSON escape.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


@functools.lru_cache(maxsize=1_024)
def escaped(name: str) -> str:
    """A name as it stands between JSON's quotes: an ordinary one is unchanged, and any can be stored."""
    return to_json(name)[1:-1]


def _to_changes(changes: Mapping[str, Data | None]) -> Changes:
    return [(escaped(key), None if data is None else to_json(data)) for key, data in changes.items()]


def _unstorable(holder: str, error: Exception) -> StoreError:
    return StoreError(f"{holder} has a value that cannot be stored as JSON: {error}")


# From rows


def to_events(rows: Iterable[Any]) -> list[Event]:
    """Each row is a session's name and then `COLUMNS`."""
    return [_to_event(unescaped(row[0]), row[1:]) for row in rows]


def to_data(text: str) -> Data:
    try:
        data = pydantic_core.from_json(text)  # Twice as fast, and equal short strings share memory.
    except ValueError:  # It refuses lone surrogates and deep nesting.
        data = json.loads(text)
    if not isinstance(data, dict):
        raise ValueError("a row's data is not a JSON object")
    return data


@functools.lru_cache(maxsize=1_024)
def unescaped(stored: str) -> str:
    return str(json.loads('"' + stored + '"'))


def _to_event(session: str, row: Row) -> Event:
    seq, version, run, scope, step, kind, time_ns, data = row
    run, scope, kind = unescaped(run), unescaped(scope), unescaped(kind)
    return Event(session, seq, run, scope, int(step), kind, time_ns / _BILLION, to_data(data), int(version))


def _to_log(session: str, after: int, rows: Iterable[Row]) -> list[Event]:
    events = [_to_event(session, row) for row in rows]
    if events:
        # Only a snapshot accounts for events that are not there.
        first = events[0].seq if events[0].type == EventType.SNAPSHOT else after + 1
        if events[-1].seq != first + len(events) - 1:
            raise ValueError(f"the session {session!r} has events missing")
    return events


def _by_key(rows: Iterable[tuple[str, str]]) -> dict[str, Data]:
    return {unescaped(key): to_data(data) for key, data in rows}


# Off the loop


async def run_in_thread(function: Callable[[threading.Event], T], *, wait: bool = True) -> T:
    """The function is given an event that is set once the caller has been cancelled.

    With `wait`, a cancellation is held back until the thread is done, so that no write lands later.
    """
    running, cancelled = threading.Lock(), threading.Event()

    def job() -> T:
        with running:
            if cancelled.is_set():
                raise asyncio.CancelledError
            return function(cancelled)

    try:
        return await in_thread(job)
    except asyncio.CancelledError:
        cancelled.set()
        while wait and running.locked():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.001)
        raise
