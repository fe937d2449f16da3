"""The store that keeps sessions in a SQLite file. docs/storage.md says what survives what."""

import asyncio
import contextlib
import hashlib
import os
import sqlite3
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from strategraph._locks import FileLock
from strategraph.errors import ConfigurationError, StoreError
from strategraph.log.events import Data, EventType
from strategraph.log.store import Hit, busy, check_snapshot, overtaken
from strategraph.stores import fts, sql
from strategraph.stores.search import Query, best, hit, parse_query, searched_text
from strategraph.stores.sqlite_connection import READ, WRITE, Connection, Work
from strategraph.stores.sqlite_file import explain

T = TypeVar("T")
BYTES_A_CHECKPOINT = 8_000_000
_BYTES_A_COMMIT = 16_000  # Roughly the pages that the smallest commit adds to the WAL.
_MOST_BYTES_TO_REBUILD = 256_000_000  # A rebuild keeps every other writer waiting.
# Were a power cut to take one of these back, the tool or its undo would run again.
_BEFORE_AN_EFFECT = (EventType.TOOL_STARTED, EventType.UNDO_STARTED)
_PAUSE_SECONDS = 0.03  # Between the transactions of a long job: as long as a waiting writer sleeps.
_LAST_SEQ = "(SELECT max(seq) FROM events WHERE session = sessions.id)"


class SQLiteStore(sql.SQLStore):
    """Keeps logs in one file, which several processes may use at once.

    A run holds an operating-system lock on `<path>-lock-<hash of the session's name>`, which ends with its process. A
    kill leaves that file behind until the session is next used or deleted.

    An operation that raises `StoreError` has changed nothing, with one exception: a tool whose start was written but
    could not be flushed does not run, and is answered "outcome unknown". Damage is found only when that part is read.
    Even reading needs write access, for the WAL's index.

    Args:
        path: The file, relative to the current folder. It is not touched until the store is used.
        create: Whether to make the file and its folders if they are missing.
        sync: With "normal" every commit survives the process, and all up to a tool's start survive a power cut.
            With "full", every commit survives a power cut.
    """

    _LAST_SEQ = _LAST_SEQ

    def __init__(
        self, path: str | os.PathLike[str], *, create: bool = True, sync: Literal["normal", "full"] = "normal"
    ) -> None:
        name = os.fsdecode(path)
        if not name.strip() or "\0" in name or name == ":memory:":
            raise ConfigurationError(f"A store needs a file's path, not {name!r}. For memory, leave store= out.")
        if sync not in ("normal", "full"):
            raise ConfigurationError(f'sync= is "normal" or "full", not {sync!r}.')
        self.path = os.path.abspath(os.path.expanduser(name))
        self.sync = sync
        # Two, so that a long read holds up no other session's writes.
        self._reader, self._writer = Connection(self.path, create, sync), Connection(self.path, create, sync)
        self._since_checkpoint = 0
        for connection in (self._reader, self._writer):
            weakref.finalize(self, connection.close)

    def __repr__(self) -> str:
        return f"SQLiteStore({self.path!r})"

    def close(self) -> None:
        """Let go of the file now, rather than when the store is collected. The next use opens it again."""
        self._reader.close()
        self._writer.close()

    @contextlib.asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        if not self._writer.is_open:
            await self._writer.run(None, lambda db: None)  # No lock file beside a file that is not ours.
        digest = hashlib.sha256(sql.escaped(session).encode()).hexdigest()[:24]
        lock = FileLock(f"{self._writer.real_path}-lock-{digest}")
        try:
            if not lock.acquire():
                raise busy(session)
        except OSError as error:
            raise explain(self.path, error) from error
        abandoned = False
        try:
            yield
        except GeneratorExit:  # The loop has gone, so nothing can be awaited.
            abandoned = True
            raise
        finally:
            lock.release()
            if self._since_checkpoint and not abandoned:
                with contextlib.suppress(StoreError):
                    await self._writer.run(WRITE, _wipe_scratch, on_loop=self.sync == "normal", patience=0.1)
                await self._checkpoint("TRUNCATE")

    async def delete(self, session: str) -> None:
        async with self.claim(session):
            if not await self._write(lambda db: _delete(db, session)):
                return
            with contextlib.suppress(StoreError, OSError):  # The session is deleted either way.
                await self._in_steps(_refresh)
                if os.path.getsize(self.path) <= _MOST_BYTES_TO_REBUILD:
                    await self._write(lambda db: fts.purge(db) if _has_index(db) else None)
                    await self._writer.run(None, lambda db: db.execute("VACUUM").fetchall())

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        fts.require()
        parsed = parse_query(query)
        if await self._reader.run(READ, _is_behind):
            await self._in_steps(_catch_up)
        return await self._reader.run(READ, lambda db: _find(db, parsed, owners, session, limit))

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        encoded = sql.encode_entries(changes)
        if await self._write(lambda db: _change_entries(db, sql.escaped(owner), encoded)):
            await self._checkpoint("TRUNCATE")  # The WAL still has the old text.

    def _session_key(self, session: str) -> tuple[str, object]:
        return "name", sql.escaped(session)

    async def _select(self, statement: str, values: Sequence[object], decode: Callable[[Iterable[Any]], T]) -> T:
        return await self._reader.run(READ, lambda db: decode(db.execute(statement, values).fetchall()))

    async def _commit(self, write: sql.Write) -> None:
        size, before_an_effect = 0, False
        for *_, kind, _, data in write.rows:
            size += len(data)
            before_an_effect |= kind in _BEFORE_AN_EFFECT
        for _, text in write.scratch:
            size += len(text or "")
        # An append that does not wait for the disk costs less than handing it to a thread.
        await self._write(lambda db: _write_log(db, write), size, on_loop=self.sync == "normal" and not write.snapshot)
        if before_an_effect and self.sync == "normal":
            await self._writer.flush()
        if write.snapshot:
            with contextlib.suppress(StoreError):  # The log is trimmed either way, and the next search would do this.
                await self._in_steps(_refresh)

    async def _write(self, change: Work[T], size: int = 0, on_loop: bool = False) -> T:
        if self._since_checkpoint > BYTES_A_CHECKPOINT:
            await self._checkpoint("RESTART")
        result = await self._writer.run(WRITE, change, on_loop=on_loop)
        self._since_checkpoint += _BYTES_A_COMMIT + size
        return result

    async def _in_steps(self, step: Work[bool]) -> None:
        """Repeat `step` while it says that there is more to do, and let other writers in between."""
        while await self._write(step):
            self._since_checkpoint += 2 * _CHARACTERS_A_STEP
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _checkpoint(self, mode: str) -> None:
        self._since_checkpoint = 0
        await self._writer.checkpoint(mode)


# Logs and entries. Each function runs inside its caller's transaction.
#
# secure_delete zeroes a row where it is, but not a copy left behind when SQLite moved it to another page. VACUUM
# removes those, and so does a DELETE with no WHERE, which zeroes whole pages. So fragments of raw tool output go only
# when a run stops and no session is unfinished.

_HEAD = f"SELECT id, coalesce({_LAST_SEQ}, 0) FROM sessions WHERE name = ?"
_ADD_EVENT = f"INSERT INTO events ({sql.COLUMNS}, session) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"


def _write_log(db: sqlite3.Connection, write: sql.Write) -> None:
    name = sql.escaped(write.session)
    if not (head := db.execute(_HEAD, (name,)).fetchone()):
        db.execute("INSERT INTO sessions (name) VALUES (?)", (name,))
        head = db.execute(_HEAD, (name,)).fetchone()
    session_id, last = head
    if last != write.expected_seq:
        raise overtaken(write.session)
    if write.owner:
        named = db.execute("UPDATE sessions SET owner = ? WHERE id = ? AND owner = ''", (write.owner, session_id))
        if named.rowcount:
            _mark_stale(db, session_id, last)
    if write.snapshot:
        [first] = db.execute("SELECT coalesce(min(seq), 1) FROM events WHERE session = ?", (session_id,)).fetchone()
        check_snapshot(write.session, write.snapshot, first, last)
        _remove_events(db, session_id, write.snapshot.seq)
    db.executemany(_ADD_EVENT, [(*row, session_id) for row in write.rows])
    _change(db, "scratch", "session", session_id, write.scratch)


def _delete(db: sqlite3.Connection, session: str) -> bool:
    """False if there was no such session."""
    head = db.execute(_HEAD, (sql.escaped(session),)).fetchone()
    if head:
        _remove_events(db, *head)
        db.execute("DELETE FROM scratch WHERE session = ?", head[:1])
        db.execute("DELETE FROM sessions WHERE id = ?", head[:1])
    return bool(head)


def _remove_events(db: sqlite3.Connection, session_id: int, up_to_seq: int) -> None:
    _mark_stale(db, session_id, up_to_seq)
    db.execute("DELETE FROM events WHERE session = ? AND seq <= ?", (session_id, up_to_seq))
    # SQLite gives the highest ids out again.
    db.execute(f"UPDATE search_progress SET last_event = {_NEWEST} WHERE last_event > {_NEWEST}")


def _change(db: sqlite3.Connection, table: str, column: str, holder: object, changes: sql.Changes) -> bool:
    """Change the keys of a session's scratch or an owner's entries. True if one was deleted."""
    deleted = 0
    for key, text in changes:
        if text is None:
            deleted += db.execute(f"DELETE FROM {table} WHERE {column} = ? AND key = ?", (holder, key)).rowcount
        else:
            statement = f"""INSERT INTO {table} ({column}, key, data) VALUES (?, ?, ?)
                ON CONFLICT ({column}, key) DO UPDATE SET data = excluded.data"""
            db.execute(statement, (holder, key, text))
    return deleted > 0


def _change_entries(db: sqlite3.Connection, owner: str, changes: sql.Changes) -> bool:
    """True if one was deleted."""
    if deleted := _change(db, "entries", "owner", owner, changes):  # Rewriting this small table spares us a VACUUM.
        kept = db.execute("SELECT id, owner, key, data FROM entries").fetchall()
        db.execute("DELETE FROM entries")
        db.executemany("INSERT INTO entries (id, owner, key, data) VALUES (?, ?, ?, ?)", kept)
    return deleted


def _wipe_scratch(db: sqlite3.Connection) -> None:
    if not db.execute("SELECT 1 FROM scratch LIMIT 1").fetchall():
        db.execute("DELETE FROM scratch")


# The search index. It is right for every event up to `search_progress.last_event`, but for those listed in
# `search_stale`. Writers touch only those two plain tables, so they need no FTS5. Text that is deleted without FTS5
# stays in the index until the file is next searched with it, and its words until the next rebuild.

EVENTS_A_STEP = 2_000
_CHARACTERS_A_STEP = 1_000_000
_INDEXED = "(SELECT last_event FROM search_progress)"
_NEWEST = "(SELECT coalesce(max(id), 0) FROM events)"
_MESSAGES = "FROM events CROSS JOIN sessions ON sessions.id = events.session WHERE type = 'message'"


def _mark_stale(db: sqlite3.Connection, session_id: int, up_to_seq: int) -> None:
    """Call this before a session's events are deleted, and when its owner changes."""
    db.execute(
        f"""INSERT OR IGNORE INTO search_stale SELECT id FROM events
        WHERE session = ? AND seq <= ? AND id <= {_INDEXED} AND type = 'message'""",
        (session_id, up_to_seq),
    )


def _is_behind(db: sqlite3.Connection) -> bool:
    return bool(db.execute(f"SELECT {_INDEXED} < {_NEWEST} OR EXISTS (SELECT 1 FROM search_stale)").fetchone()[0])


def _catch_up(db: sqlite3.Connection) -> bool:
    """One step towards a whole index. True if there is more to do."""
    fts.create(db)
    if _refresh(db):
        return True
    start, newest = db.execute(f"SELECT {_INDEXED}, {_NEWEST}").fetchone()
    following = db.execute("SELECT id FROM events WHERE id > ? ORDER BY id LIMIT ?", (start, EVENTS_A_STEP))
    reached, size = start, 0
    for (reached,) in following.fetchall():
        size += _index_event(db, reached)
        if size >= _CHARACTERS_A_STEP:
            break
    db.execute("UPDATE search_progress SET last_event = ?", (reached,))
    return bool(reached < newest)


def _refresh(db: sqlite3.Connection) -> bool:
    """One step of putting the stale events right. True if there is more to do."""
    if not _has_index(db):
        return False
    statement = f"""SELECT event, event <= {_INDEXED},
        (SELECT length(tokens) FROM search WHERE rowid = event) FROM search_stale ORDER BY event LIMIT ?"""
    stale, size = db.execute(statement, (EVENTS_A_STEP,)).fetchall(), 0
    for event_id, is_due, length in stale:
        fts.remove(db, event_id)
        db.execute("DELETE FROM search_stale WHERE event = ?", (event_id,))
        size += (length or 0) + (_index_event(db, event_id) if is_due else 0)
        if size >= _CHARACTERS_A_STEP:
            return True
    return len(stale) == EVENTS_A_STEP


def _index_event(db: sqlite3.Connection, event_id: int) -> int:
    """Index the event if it is a message, and give its size."""
    found = db.execute(f"SELECT owner, name, data {_MESSAGES} AND events.id = ?", (event_id,)).fetchall()
    for owner, name, data in found:
        fts.add(db, event_id, sql.unescaped(owner), sql.unescaped(name), searched_text(sql.to_data(data)))
        return len(data)
    return 0


def _find(db: sqlite3.Connection, query: Query, owners: Collection[str], session: str | None, limit: int) -> list[Hit]:
    if not owners or not _has_index(db):  # It has none until something is written.
        return []
    # Another writer may have made an event stale since the index caught up, and its id may now be someone else's.
    statement = f"""SELECT name, {sql.COLUMNS} {_MESSAGES} AND events.id = ? AND events.id <= {_INDEXED}
        AND NOT EXISTS (SELECT 1 FROM search_stale WHERE event = events.id)"""
    return [
        hit(event, query)
        for event_id in best(fts.Matcher(db, owners, session), query, limit)
        for event in sql.to_events(db.execute(statement, (event_id,)).fetchall())
    ]


def _has_index(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'search'").fetchall()) and fts.available()
