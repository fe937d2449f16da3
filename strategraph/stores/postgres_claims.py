"""A store's claims, as advisory locks on one connection. The server takes them back when that ends."""

import contextlib
import os
import threading
import time
from collections.abc import AsyncIterator

import psycopg

from strategraph._threads import in_thread
from strategraph.errors import StoreError
from strategraph.log.store import busy
from strategraph.stores.postgres_log import digest
from strategraph.stores.postgres_pool import Pool
from strategraph.stores.postgres_schema import Connection

_CHECK_SECONDS = 0.5
_TAKE = "SELECT key FROM unnest(%s::bigint[]) key WHERE pg_try_advisory_lock(key)"
_RELEASE = "SELECT pg_advisory_unlock(key) FROM unnest(%s::bigint[]) key"


class Claims:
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
        key = int.from_bytes(digest(session)[:8], signed=True)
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
            time.sleep(_CHECK_SECONDS)
            with self._lock:
                if not (self._wanted or self._is_settling or self._taken):
                    self._is_watched = False
                    return
            self._try_to_settle(check=True)
