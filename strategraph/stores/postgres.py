"""The store that keeps sessions in PostgreSQL. docs/storage.md says what survives what.

Each statement is a transaction by itself, and safe to repeat.
"""

import contextlib
import hashlib
import os
import secrets
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import psycopg

from strategraph._threads import in_thread
from strategraph.errors import StoreError
from strategraph.log.events import Data, EventType
from strategraph.log.store import Hit, busy, check_snapshot, overtaken
from strategraph.stores import postgres_search, sql
from strategraph.stores.postgres_connection import CHECK_SECONDS, Connector, Pool, Work
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.search import parse_query

T = TypeVar("T")
_CONNECTIONS = 8
_WRITE = "SELECT strategraph.write(%s, %s, %s::bigint, %s::bigint, %s, %s::bigint, %s::jsonb, %s::jsonb)"
_CHANGE_ENTRIES = """WITH changes AS (
        SELECT c->>0 AS key, c->>1 AS data FROM jsonb_array_elements(%(changes)s::jsonb) c
    ), removed AS (
        DELETE FROM entries WHERE owner = %(owner)s AND key IN (SELECT key FROM changes WHERE data IS NULL)
    )
    INSERT INTO entries (owner, key, data) SELECT %(owner)s, key, data FROM changes WHERE data IS NOT NULL
    ON CONFLICT (owner, key) DO UPDATE SET data = excluded.data"""
_TAKE = "SELECT key FROM unnest(%s::bigint[]) key WHERE pg_try_advisory_lock(key)"
_RELEASE = "SELECT pg_advisory_unlock(key) FROM unnest(%s::bigint[]) key"


class PostgresStore(sql.SQLStore):
    """Keeps logs in a database, which processes on any number of machines may use at once.

    Args:
        url: As libpq takes it. No connection is made until the store is used.
        place: The URL as errors may show it.
        create: Whether to make the tables if they are missing.
    """

    _LAST_SEQ = "last_seq"

    def __init__(self, url: str, place: str, *, create: bool = True) -> None:
        connect = Connector(url, place, create)
        self._place = place
        self._pool, self._claims_pool = Pool(connect, _CONNECTIONS), Pool(connect, 1)
        self._claims = _Claims(self._claims_pool)
        for pool in (self._pool, self._claims_pool):
            weakref.finalize(self, pool.close)

    def __repr__(self) -> str:
        return f"PostgresStore({self._place!r})"

    def close(self) -> None:
        """Disconnect now, rather than when the store is collected. The next use connects again."""
        self._pool.close()
        self._claims_pool.close()

    def claim(self, session: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._claims.holding(session)

    async def delete(self, session: str) -> None:
        async with self.claim(session):
            statement = "DELETE FROM sessions WHERE digest = %s"
            await self._pool.run(lambda db: db.execute(statement, (_digest(session),)), writes=True)

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        parsed, names = parse_query(query), list(map(sql.escaped, owners))
        while await self._read(lambda db: postgres_search.catch_up(db, names)):
            pass
        digest = None if session is None else _digest(session)
        return await self._read(lambda db: postgres_search.find(db, parsed, names, digest, limit))

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        values = {"owner": sql.escaped(owner), "changes": sql.to_json(sql.encode_entries(changes))}
        await self._pool.run(lambda db: db.execute(_CHANGE_ENTRIES, values), writes=True)

    def _session_key(self, session: str) -> tuple[str, object]:
        return "digest", _digest(session)

    async def _select(self, statement: str, values: Sequence[object], decode: Callable[[Iterable[Any]], T]) -> T:
        return await self._read(lambda db: decode(db.execute(statement.replace("?", "%s"), values).fetchall()))

    async def _commit(self, write: sql.Write) -> None:
        session, expected_seq, snapshot, rows, scratch, owner = write
        if snapshot and snapshot.type != EventType.SNAPSHOT:  # The server checks only its number.
            check_snapshot(session, snapshot, 1, expected_seq)
        token = secrets.randbits(63)  # By this, a repeat finds out that the write has landed already.
        cut = snapshot.seq if snapshot else None
        values = _digest(session), sql.escaped(session), expected_seq, token, owner, cut
        encoded = sql.to_json(rows), sql.to_json(scratch)
        [(outcome,)] = await self._pool.run(lambda db: db.execute(_WRITE, values + encoded).fetchall(), writes=True)
        if outcome > 0 and snapshot:
            check_snapshot(session, snapshot, outcome, expected_seq)
        if outcome:
            raise overtaken(session)

    async def _read(self, fetch: Work[T]) -> T:
        try:
            return await self._pool.run(fetch)
        except sql.UNREADABLE as error:
            raise StoreError(f"The store at {self._place} is damaged: {error}. Restore a backup.") from error


def _digest(session: str) -> bytes:
    """What a session is looked up by, since an index cannot hold a long name."""
    return hashlib.sha256(sql.escaped(session).encode()).digest()


class _Claims:
    """A store's claims, as advisory locks on one connection. The server takes them back when that ends."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool  # Of one connection, so `_settle` never runs twice at once.
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._wanted: set[int] = set()
        self._taken: set[int] = set()
        self._taken_on: Connection | None = None
        self._is_watched = self._is_settling = False

    @contextlib.asynccontextmanager
    async def holding(self, session: str) -> AsyncIterator[None]:
        if self._process != os.getpid():
            self._reset()
        key = int.from_bytes(_digest(session)[:8], signed=True)
        with self._lock:
            if key in self._wanted:  # The server would give one connection the same lock twice.
                raise busy(session)
            self._wanted.add(key)
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="strategraph-claims", daemon=True).start()
        abandoned = False
        try:
            if not await self._pool.run(lambda db: key in self._settle(db)):
                raise busy(session)
            yield
        except GeneratorExit:  # The loop has gone, so nothing can be awaited. The watcher releases it.
            abandoned = True
            raise
        finally:
            self._wanted.discard(key)
            if not abandoned and key in self._taken:
                async with self._pool.queue():
                    await in_thread(self._try_to_settle)

    def _settle(self, db: Connection, check: bool = False) -> set[int]:
        """Make the server's locks those that are wanted, as far as others allow, and give those held."""
        if db is not self._taken_on:
            self._taken, self._taken_on = set(), db
        self._is_settling = True
        wanted = self._wanted.copy()
        try:
            if spare := self._taken - wanted:
                db.execute(_RELEASE, (list(spare),))
                self._taken -= spare
            if (missing := wanted - self._taken) or check:
                self._taken |= {key for (key,) in db.execute(_TAKE, (list(missing),))}
        except psycopg.Error:
            self._taken = set()
            db.close()  # A statement that failed halfway may have left any of its locks.
            raise
        finally:
            self._is_settling = False
        return self._taken

    def _try_to_settle(self, check: bool = False) -> None:
        with contextlib.suppress(psycopg.Error, StoreError):  # Without a connection there are no locks to release.
            self._pool.attempt(lambda db: self._settle(db, check))

    def _watch(self) -> None:
        """Take the locks again after a restart. Until then, and if that fails, `expected_seq` protects the log."""
        while True:
            time.sleep(CHECK_SECONDS)
            with self._lock:
                if not (self._wanted or self._is_settling or self._taken):
                    self._is_watched = False
                    return
            self._try_to_settle(check=True)
