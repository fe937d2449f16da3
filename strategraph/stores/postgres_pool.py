"""A few connections, shared by any loops and threads, and the retries that outlast a restart of the server.

psycopg_pool's async pool belongs to one loop. Both of its pools connect in the background, so that a wrong password
shows only as a time-out.
"""

import asyncio
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

import psycopg

from strategraph._threads import in_thread
from strategraph.stores.postgres_connection import Connector
from strategraph.stores.postgres_deadline import Deadline
from strategraph.stores.postgres_errors import explain, will_pass
from strategraph.stores.postgres_schema import Connection

T = TypeVar("T")
Work = Callable[[Connection], T]
PATIENCE_SECONDS = 30.0
FIRST_PATIENCE_SECONDS = 5.0  # A server that has never answered is more likely a mistyped one.


class Pool:
    def __init__(self, connect: Connector, size: int) -> None:
        self._connect, self._size = connect, size
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()
        self._slots = threading.Semaphore(self._size)
        self._outage: tuple[float, psycopg.Error] | None = None
        self._queues: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}

    async def run(self, work: Work[T], *, writes: bool = False) -> T:
        """Do `work`, which must be safe to repeat. If it `writes`, a cancellation waits until that is settled."""
        started, cancelled, running = time.monotonic(), threading.Event(), threading.Lock()

        def job() -> T:
            with running:
                return self._persist(work, writes, started, cancelled)

        async with self.queue():
            try:
                return await in_thread(job)
            except asyncio.CancelledError:
                cancelled.set()
                while writes and running.locked():
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.sleep(0.002)
                raise

    def attempt(self, work: Work[T]) -> T:
        """One try, which blocks, and raises the driver's own errors."""
        with self._slots:
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
                self._open.add(db)
            try:
                with Deadline(db):
                    return work(db)
            finally:
                if db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                    self._idle.append(db)
                else:
                    self._discard(db)
                    self.close()  # What broke this one has probably broken them all.

    def close(self) -> None:
        """Close the connections that are not in use. The next use opens one again."""
        with contextlib.suppress(IndexError):
            while True:
                self._discard(self._idle.pop())

    def _discard(self, db: Connection) -> None:
        self._open.discard(db)
        db.close()

    def _persist(self, work: Work[T], writes: bool, started: float, cancelled: threading.Event) -> T:
        pause, sent, has_failed = 0.02, False, False

        def noting(db: Connection) -> T:
            nonlocal sent
            sent = writes
            return work(db)

        while sent or not cancelled.is_set():
            in_doubt = sent
            deadline = started + (PATIENCE_SECONDS if self._connect.has_connected else FIRST_PATIENCE_SECONDS)
            # Another caller's failure will do, or a long queue would wait out one connect_timeout after another.
            if (outage := self._outage) and outage[0] >= deadline:
                raise explain(self._connect.place, outage[1], in_doubt)
            try:
                result = self.attempt(noting)
            except psycopg.Error as error:
                if not will_pass(error):
                    raise explain(self._connect.place, error, in_doubt) from None
                if time.monotonic() >= deadline and has_failed:
                    self._outage = time.monotonic(), error.with_traceback(None)
                    raise explain(self._connect.place, error, sent) from None
                has_failed = True
            else:
                self._outage = None
                return result
            time.sleep(pause)
            pause = min(pause * 2, 0.5)
        raise asyncio.CancelledError

    def queue(self) -> asyncio.Semaphore:
        """Callers wait on their loop, so that a thousand sessions do not take a thousand threads."""
        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            for other in list(self._queues):
                if other.is_closed():
                    self._queues.pop(other, None)
            self._queues[loop] = asyncio.Semaphore(self._size)
        return self._queues[loop]

    def _disown(self) -> None:
        """In a forked child, whose copy of a socket would disturb the parent's session and outlive it."""
        with open(os.devnull) as nothing:
            for db in self._open:
                with contextlib.suppress(psycopg.Error):
                    os.dup2(nothing.fileno(), db.fileno(), inheritable=False)
                db.close()
        self._reset()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _after_fork() -> None:
    for pool in list(_pools):
        pool._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
