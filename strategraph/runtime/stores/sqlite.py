"""The store that keeps sessions in a SQLite file. docs/storage.md says what survives what."""

import contextlib
import hashlib
import json
import os
import sqlite3
import weakref
from collections.abc import AsyncIterator, Sequence
from typing import Literal, TypeVar

from strategraph.errors import ConfigurationError, StoreError
from strategraph.runtime.events import Data, Event
from strategraph.runtime.stores import sqlite_rows as rows
from strategraph.runtime.stores import sqlite_schema as schema
from strategraph.runtime.stores.base import Scratch, Store, busy, overtaken
from strategraph.runtime.stores.file_lock import FileLock
from strategraph.runtime.stores.garbage import collection_paused
from strategraph.runtime.stores.sqlite_connection import Connection, Work
from strategraph.runtime.stores.sqlite_errors import code_of, damaged, explain

T = TypeVar("T")
_EVENTS_A_READ = 500  # Parsing holds the GIL, so a long log is read in pieces.
_BYTES_A_CHECKPOINT = 8_000_000
_BYTES_A_COMMIT = 16_000  # Roughly the pages that the smallest commit adds to the WAL.
_MOST_BYTES_TO_REBUILD = 256_000_000  # A rebuild keeps every other writer waiting.
_SESSION = "(SELECT id FROM sessions WHERE name = ?)"
_HEAD = "SELECT id, (SELECT max(seq) FROM events WHERE session = sessions.id) FROM sessions WHERE name = ?"
_INSERT = f"INSERT INTO events (session, {rows.COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_READ = f"SELECT {rows.GATHERED} FROM events INDEXED BY events_in_order WHERE session = ? AND seq > ? AND seq <= ?"
_LAST = f"""SELECT name, {rows.COLUMNS} FROM sessions CROSS JOIN events
    ON events.id = (SELECT id FROM events WHERE session = sessions.id ORDER BY seq DESC LIMIT 1)
    ORDER BY time_ns DESC, sessions.id"""


class SQLiteStore(Store):
    """Keeps logs in one file, which several processes may use at once.

    Args:
        path: The file. It is not touched until the store is used.
        create: Whether to make the file and its folders if they are missing.
        sync: With "normal" a commit survives the process; with "full", a power cut too.
    """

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

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        try:
            name, new = rows.escaped(session), [rows.to_row(event) for event in events]
            entries = {rows.escaped(k): "" if v is None else rows.to_json(v) for k, v in (scratch or {}).items()}
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise StoreError(f"The session {session!r} has a value that cannot be stored as JSON: {error}") from error

        def write(db: sqlite3.Connection) -> None:
            self._begin(db, "BEGIN IMMEDIATE")
            owner, last = _head(db, session)
            if last != expected_seq:
                raise overtaken(session)
            if owner is None:
                owner = db.execute("INSERT INTO sessions (name) VALUES (?)", (name,)).lastrowid
            db.executemany(_INSERT, [(owner, seq, *row[1:]) for seq, row in enumerate(new, expected_seq + 1)])
            for key, entry in entries.items():
                if entry:
                    db.execute(
                        "INSERT OR REPLACE INTO scratch (session, key, data) VALUES (?, ?, ?)", (owner, key, entry)
                    )
                else:
                    db.execute("DELETE FROM scratch WHERE session = ? AND key = ?", (owner, key))

        if self._since_checkpoint > _BYTES_A_CHECKPOINT:
            await self._checkpoint("RESTART")
        await self._writer.run(write, quick=self.sync == "normal")
        self._since_checkpoint += _BYTES_A_COMMIT + sum(len(row[-1]) for row in new) + sum(map(len, entries.values()))

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        def fetch(db: sqlite3.Connection) -> list[Event]:
            owner, last = _head(db, session)
            last = last if limit is None else min(last, after + limit)
            events: list[Event] = []
            start, piece = after, _EVENTS_A_READ
            while start < last:
                end = min(start + piece, last)
                try:
                    more = rows.to_events(session, db.execute(_READ, (owner, start, end)).fetchone())
                except sqlite3.Error as error:
                    if code_of(error) != sqlite3.SQLITE_TOOBIG or piece == 1:
                        raise
                    piece //= 2
                    continue
                if [event.seq for event in more] != list(range(start + 1, end + 1)):
                    raise ValueError(f"the session {session!r} has events missing")
                events += more
                start = end
            return events

        return await self._read(fetch)

    async def last_events(self) -> list[Event]:
        def fetch(db: sqlite3.Connection) -> list[Event]:
            return [rows.to_events(rows.unescaped(name), row)[0] for name, *row in db.execute(_LAST).fetchall()]

        return await self._read(fetch)

    async def read_scratch(self, session: str) -> dict[str, Data]:
        def fetch(db: sqlite3.Connection) -> dict[str, Data]:
            found = db.execute(f"SELECT key, data FROM scratch WHERE session = {_SESSION}", (rows.escaped(session),))
            return {rows.unescaped(key): json.loads(data) for key, data in found.fetchall()}

        return await self._read(fetch)

    @contextlib.asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        if not self._writer.is_open:
            await self._writer.run(lambda db: None)  # No lock file beside a file that is not ours.
        digest = hashlib.sha256(rows.escaped(session).encode()).hexdigest()[:24]
        lock = FileLock(f"{os.path.realpath(self.path)}-lock-{digest}")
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
                    await self._writer.run(self._wipe_scratch, quick=self.sync == "normal", patience=0.1)
                await self._checkpoint("TRUNCATE")

    async def delete(self, session: str) -> None:
        def remove(db: sqlite3.Connection) -> int:
            self._begin(db, "BEGIN IMMEDIATE")
            for table in ("scratch", "events"):
                db.execute(f"DELETE FROM {table} WHERE session = {_SESSION}", (rows.escaped(session),))
            return db.execute("DELETE FROM sessions WHERE name = ?", (rows.escaped(session),)).rowcount

        async with self.claim(session):
            if not await self._writer.run(remove):
                return
            self._since_checkpoint += _BYTES_A_COMMIT
            with contextlib.suppress(StoreError):  # The session is deleted either way.
                await self._writer.run(self._rebuild)

    # secure_delete zeroes a row where it is, but not a copy left behind when SQLite moved it to another page.

    def _rebuild(self, db: sqlite3.Connection) -> None:
        if os.path.getsize(self.path) <= _MOST_BYTES_TO_REBUILD:
            db.execute("VACUUM")

    def _wipe_scratch(self, db: sqlite3.Connection) -> None:
        self._begin(db, "BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM scratch LIMIT 1").fetchall():
            db.execute("DELETE FROM scratch")  # With no WHERE, this zeroes whole pages.

    def _begin(self, db: sqlite3.Connection, statement: str) -> None:
        db.execute(statement)
        schema.known_version(db, self.path)  # A newer release may have upgraded the file since we opened it.

    async def _read(self, fetch: Work[T]) -> T:
        def in_one_snapshot(db: sqlite3.Connection) -> T:
            self._begin(db, "BEGIN")
            try:
                with collection_paused():
                    return fetch(db)
            except (ValueError, TypeError, RecursionError) as error:
                raise damaged(self.path, str(error)) from error

        return await self._reader.run(in_one_snapshot)

    async def _checkpoint(self, mode: str) -> None:
        """Move the WAL into the file. If that cannot be done now, the commits are safe where they are."""

        def move(db: sqlite3.Connection) -> None:
            if db.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]:
                blocked = sqlite3.OperationalError("checkpoint blocked")
                blocked.sqlite_errorcode = sqlite3.SQLITE_BUSY
                raise blocked
            # The first write to an emptied WAL waits for the disk. Let it be this one, off the loop.
            schema.mark(db)

        self._since_checkpoint = 0
        with contextlib.suppress(StoreError):
            await self._writer.run(move, patience=0.1)


def _head(db: sqlite3.Connection, session: str) -> tuple[int | None, int]:
    """The session's id, if it has one, and its last sequence number."""
    owner, last = db.execute(_HEAD, (rows.escaped(session),)).fetchone() or (None, 0)
    return owner, last or 0
