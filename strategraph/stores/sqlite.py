"""The store that keeps sessions in a SQLite file. docs/storage.md says what survives what."""

import asyncio
import contextlib
import hashlib
import os
import sqlite3
import weakref
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Literal, TypeVar

from strategraph._threads import in_thread
from strategraph.errors import ConfigurationError, StoreError
from strategraph.log.events import Data, Event, EventType
from strategraph.log.store import Hit, Scratch, Store, busy, owner_in
from strategraph.stores import fts, rows, sqlite_entries, sqlite_log, sqlite_search, words
from strategraph.stores import sqlite_schema as schema
from strategraph.stores.file_lock import FileLock
from strategraph.stores.garbage import collection_paused
from strategraph.stores.sqlite_checkpoint import checkpoint
from strategraph.stores.sqlite_connection import Connection, Work
from strategraph.stores.sqlite_errors import damaged, explain
from strategraph.stores.sqlite_file import flush_wal

T = TypeVar("T")
_BYTES_A_CHECKPOINT = 8_000_000
_BYTES_A_COMMIT = 16_000  # Roughly the pages that the smallest commit adds to the WAL.
_MOST_BYTES_TO_REBUILD = 256_000_000  # A rebuild keeps every other writer waiting.
# Were a power cut to take one of these back, the tool or its undo would run again.
_BEFORE_AN_EFFECT = (EventType.TOOL_STARTED, EventType.UNDO_STARTED)
_PAUSE_SECONDS = 0.03  # Between the transactions of a long job: as long as a waiting writer sleeps.


class SQLiteStore(Store):
    """Keeps logs in one file, which several processes may use at once.

    Args:
        path: The file. It is not touched until the store is used.
        create: Whether to make the file and its folders if they are missing.
        sync: With "normal" every commit survives the process, and all up to a tool's start survive a power cut.
            With "full", every commit survives a power cut.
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
            new = [rows.to_row(event) for event in events]
            entries = {rows.escaped(k): "" if v is None else rows.to_json(v) for k, v in (scratch or {}).items()}
        except rows.UNSTORABLE as error:
            raise rows.unstorable(f"The session {session!r}", error) from error
        owner = owner_in(events)
        size = sum(len(row[-1]) for row in new) + sum(map(len, entries.values()))
        await self._write(
            lambda db: sqlite_log.append(db, session, expected_seq, new, entries, owner), size, self.sync == "normal"
        )
        if self.sync == "normal" and any(event.type in _BEFORE_AN_EFFECT for event in events):
            await self._flush()

    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        if snapshot is None:
            return await self.append(session, expected_seq, events)
        with rows.storing(f"The session {session!r}"):
            new = [rows.to_row(event) for event in (snapshot, *events)]
        owner = owner_in([snapshot, *events])
        size = sum(len(row[-1]) for row in new)
        await self._write(lambda db: sqlite_log.trim(db, session, expected_seq, snapshot, new, owner), size)
        with contextlib.suppress(StoreError):  # The log is trimmed either way, and the next search would do this.
            await self._in_steps(sqlite_search.refresh)

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return await self._read(lambda db: sqlite_log.read(db, session, after, limit))

    async def last_events(self) -> list[Event]:
        return await self._read(sqlite_log.last_events)

    async def read_scratch(self, session: str) -> dict[str, Data]:
        return await self._read(lambda db: sqlite_log.read_scratch(db, session))

    async def owners(self) -> dict[str, str]:
        return await self._read(sqlite_log.owners)

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        fts.require()
        parsed = words.parse(query)
        if await self._read(sqlite_search.is_behind):
            await self._in_steps(sqlite_search.catch_up)
        return await self._read(lambda db: sqlite_search.find(db, parsed, owners, session, limit))

    async def read_entries(self, owner: str) -> dict[str, Data]:
        return await self._read(lambda db: sqlite_entries.read(db, owner))

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        with rows.storing("A memory entry"):
            texts = {key: None if entry is None else rows.to_json(entry) for key, entry in changes.items()}
        if await self._write(lambda db: sqlite_entries.change(db, owner, texts)):
            await self._checkpoint("TRUNCATE")  # The WAL still has the old text.

    async def entry_owners(self) -> list[str]:
        return await self._read(sqlite_entries.owners)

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
        async with self.claim(session):
            if not await self._write(lambda db: sqlite_log.delete(db, session)):
                return
            with contextlib.suppress(StoreError, OSError):  # The session is deleted either way.
                await self._in_steps(sqlite_search.refresh)
                await self._rebuild()

    # secure_delete zeroes a row where it is, but not a copy left behind when SQLite moved it to another page.

    async def _rebuild(self) -> None:
        if os.path.getsize(self.path) <= _MOST_BYTES_TO_REBUILD:
            await self._write(sqlite_search.purge)
            await self._writer.run(lambda db: db.execute("VACUUM").fetchall())

    def _wipe_scratch(self, db: sqlite3.Connection) -> None:
        self._begin(db, "BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM scratch LIMIT 1").fetchall():
            db.execute("DELETE FROM scratch")  # With no WHERE, this zeroes whole pages.

    def _begin(self, db: sqlite3.Connection, statement: str) -> None:
        db.execute(statement)
        schema.known_version(db, self.path)  # A newer release may have upgraded the file since we opened it.

    async def _write(self, change: Work[T], size: int = 0, quick: bool = False) -> T:
        def in_one_transaction(db: sqlite3.Connection) -> T:
            self._begin(db, "BEGIN IMMEDIATE")
            return change(db)

        if self._since_checkpoint > _BYTES_A_CHECKPOINT:
            await self._checkpoint("RESTART")
        result = await self._writer.run(in_one_transaction, quick=quick)
        self._since_checkpoint += _BYTES_A_COMMIT + size
        return result

    async def _in_steps(self, step: Work[bool]) -> None:
        """Repeat `step` while it says that there is more to do, and let other writers in between."""
        try:
            while await self._write(step):
                self._since_checkpoint += 2 * sqlite_search.CHARACTERS_A_STEP
                await asyncio.sleep(_PAUSE_SECONDS)
        except (ValueError, TypeError, RecursionError) as error:
            raise damaged(self.path, str(error)) from error

    async def _read(self, fetch: Work[T]) -> T:
        def in_one_snapshot(db: sqlite3.Connection) -> T:
            self._begin(db, "BEGIN")
            try:
                with collection_paused():
                    return fetch(db)
            except (ValueError, TypeError, RecursionError) as error:
                raise damaged(self.path, str(error)) from error

        return await self._reader.run(in_one_snapshot)

    async def _flush(self) -> None:
        """After the commit and not as part of it, so that no other writer waits for the disk."""
        try:
            await in_thread(lambda: flush_wal(self.path))
        except OSError as error:
            raise explain(self.path, error) from error

    async def _checkpoint(self, mode: str) -> None:
        """Move the WAL into the file. If that cannot be done now, the commits are safe where they are."""
        self._since_checkpoint = 0
        with contextlib.suppress(StoreError):
            await self._writer.run(lambda db: checkpoint(db, self.path, mode), patience=0.1)
