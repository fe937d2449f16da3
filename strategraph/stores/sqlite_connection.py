"""One connection, shared by any loops and threads, that waits for locks without blocking a loop."""

import asyncio
import contextlib
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from strategraph._threads import in_thread
from strategraph.stores import sqlite_presence
from strategraph.stores.sqlite_errors import explain, is_busy
from strategraph.stores.sqlite_file import connect

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
PATIENCE_SECONDS = 30.0
_jitter = random.SystemRandom()  # Leaves a user's seeded generator alone.


class _InUse(Exception):
    """Another thread has the connection."""


class Connection:
    def __init__(self, path: str, create: bool, sync: str) -> None:
        self._settings = path, create, sync
        self._db: sqlite3.Connection | None = None
        self._presence: int | None = None
        self._lock = threading.Lock()  # Never held across an await.
        with _registry:
            _connections.add(self)

    @property
    def is_open(self) -> bool:
        return self._db is not None

    async def run(self, work: Work[T], *, quick: bool = False, patience: float | None = None) -> T:
        """Try `work` until no lock is in its way. Only `quick` work runs on the loop."""
        pause, deadline = 0.001, time.monotonic() + (PATIENCE_SECONDS if patience is None else patience)
        while True:
            try:
                if quick and self.is_open:
                    return self._attempt(work)
                if not self._lock.locked():
                    return await _to_its_end(lambda: self._attempt(work))
            except _InUse:
                pass
            except (sqlite3.Error, OSError) as error:
                if not is_busy(error) or time.monotonic() >= deadline:
                    raise explain(self._settings[0], error) from error
            await asyncio.sleep(pause * _jitter.uniform(0.5, 1.5))
            pause = min(pause * 1.5, 0.02)

    def close(self) -> None:
        """The next use opens it again."""
        if self._lock.acquire(timeout=5):  # At exit, a daemon thread may never let go.
            self._disconnect()
            self._lock.release()

    def _attempt(self, work: Work[T]) -> T:
        if not self._lock.acquire(blocking=False):
            raise _InUse
        try:
            if self._db is None:
                path, create, sync = self._settings
                self._db = connect(os.path.realpath(path), create, sync)
                self._presence = sqlite_presence.announce(self._db, path)
            with self._db:  # Commits, or rolls back, a transaction that the work began.
                return work(self._db)
        finally:
            self._lock.release()

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            sqlite_presence.close(db, self._presence)


async def _to_its_end(function: Callable[[], T]) -> T:
    """Run in a thread, and hold a cancellation back until the thread is done, so that no write lands later."""
    running = threading.Lock()
    wanted = True

    def job() -> T:
        with running:
            if not wanted:
                raise asyncio.CancelledError
            return function()

    try:
        return await in_thread(job)
    except asyncio.CancelledError:
        wanted = False
        while running.locked():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.001)
        raise


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_registry = threading.Lock()
_paused: list[Connection] = []


def _before_fork() -> None:
    """A connection carried into a child believes in locks that it does not have, and can corrupt the file."""
    _registry.acquire()
    for connection in list(_connections):
        connection._lock.acquire()
        _paused.append(connection)
        connection._disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
