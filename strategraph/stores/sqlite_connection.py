"""A connection to a SQLite store's file, and the care that its locks and its write-ahead log (WAL) need."""

import asyncio
import contextlib
import os
import random
import sqlite3
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

import filelock

from strategraph._threads import in_thread
from strategraph.errors import StoreError
from strategraph.stores.sql import UNREADABLE, run_in_thread
from strategraph.stores.sqlite_file import check_version, connect, damaged, explain, is_busy, mark

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
READ, WRITE = "BEGIN", "BEGIN IMMEDIATE"
PATIENCE_SECONDS = 30.0
_SHARED_BYTES = 0x40000002, 510  # Fixed by SQLite's file format.
_jitter = random.SystemRandom()  # Leaves a user's seeded generator alone.
_closing = threading.RLock()  # Closing a descriptor would drop the lock of a connection that is removing the WAL.


class _InUse(Exception):
    """Another thread has the connection."""


class Connection:
    """Shared by any loops and threads. It opens on first use, and waits for locks without blocking a loop."""

    def __init__(self, path: str, create: bool, sync: str) -> None:
        self._path, self._create, self._sync = path, create, sync
        self.real_path = path
        """With links resolved, as of the latest opening."""
        self._db: sqlite3.Connection | None = None
        self._second_lock: int | None = None
        self._lock = threading.Lock()  # Never held across an await.
        with _registry:
            _connections.add(self)

    @property
    def is_open(self) -> bool:
        return self._db is not None

    async def run(self, begin: str | None, work: Work[T], *, on_loop: bool = False, patience: float | None = None) -> T:
        """Try `work` until no lock is in its way, in a transaction that starts with `begin`, or in none."""
        pause, deadline = 0.001, time.monotonic() + (PATIENCE_SECONDS if patience is None else patience)
        while True:
            try:
                if on_loop and self._db is not None:
                    return self._attempt(begin, work)
                if not self._lock.locked():
                    return await run_in_thread(lambda _: self._attempt(begin, work))
            except _InUse:
                pass
            except (sqlite3.Error, OSError) as error:
                if not is_busy(error) or time.monotonic() >= deadline:
                    raise explain(self._path, error) from error
            await asyncio.sleep(pause * _jitter.uniform(0.5, 1.5))
            pause = min(pause * 1.5, 0.02)

    async def flush(self) -> None:
        """Put every commit so far on the disk. Apart from the commit, so that no other writer waits for the disk."""
        try:
            await in_thread(lambda: _flush(f"{self.real_path}-wal"))
        except OSError as error:
            raise explain(self._path, error) from error

    async def checkpoint(self, mode: str) -> None:
        """Move the WAL into the file. If that cannot be done now, the commits are safe where they are."""
        with contextlib.suppress(StoreError):
            await self.run(None, lambda db: _checkpoint(db, self.real_path, mode), patience=0.1)

    def close(self) -> None:
        """The next use opens it again."""
        if self._lock.acquire(timeout=5):  # At exit, a daemon thread may never let go.
            self._disconnect()
            self._lock.release()

    def pause(self) -> None:
        """Close it, and keep it closed until `unpause`."""
        self._lock.acquire()
        self._disconnect()

    def unpause(self) -> None:
        self._lock.release()

    def _attempt(self, begin: str | None, work: Work[T]) -> T:
        if not self._lock.acquire(blocking=False):
            raise _InUse
        try:
            with self._db or self._connect() as db:  # Commits, or rolls back.
                if begin:
                    db.execute(begin)
                    check_version(db, self._path)  # A newer release may have upgraded the file since we opened it.
                return work(db)
        except UNREADABLE as error:
            raise damaged(self._path, str(error)) from error
        finally:
            self._lock.release()

    def _connect(self) -> sqlite3.Connection:
        self.real_path = os.path.realpath(self._path)
        self._db = db = connect(self.real_path, self._create, self._sync)
        # SQLite's sign that the file is in use is a POSIX lock, which goes if anything in this process, such as a
        # tool, reads the file and closes it. The next process to close it would then remove the WAL that we still
        # write to. Linux has locks that belong to one descriptor, so we hold one of those on the same bytes.
        if sys.platform == "linux":
            with contextlib.suppress(OSError, sqlite3.Error):
                db.execute("PRAGMA user_version").fetchall()  # Takes SQLite's lock, so that nothing can refuse ours.
                self._second_lock = os.open(self.real_path, os.O_RDONLY)
                _lock_shared_bytes(self._second_lock, held=True)
        return db

    def _disconnect(self) -> None:
        db, descriptor = self._db, self._second_lock
        self._db = self._second_lock = None
        if db is None:
            return
        with _closing:
            if descriptor is not None:
                _lock_shared_bytes(descriptor, held=False)
            with contextlib.suppress(sqlite3.Error):
                db.close()
            if descriptor is not None:
                os.close(descriptor)


def _lock_shared_bytes(descriptor: int, held: bool) -> None:
    if sys.platform == "linux":
        request = struct.pack("hhqqi4x", fcntl.F_RDLCK if held else fcntl.F_UNLCK, os.SEEK_SET, *_SHARED_BYTES, 0)
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)


def _flush(wal: str) -> None:
    try:
        descriptor = os.open(wal, os.O_RDWR)  # SQLite holds no lock on the WAL itself, so closing this drops none.
    except FileNotFoundError:  # The last connection has closed, which flushes.
        return
    try:
        if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
            with contextlib.suppress(OSError):  # Not every file system has this.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _checkpoint(db: sqlite3.Connection, path: str, mode: str) -> None:
    """Keeps clear of the WAL-reset bug of SQLite before 3.51.3 (sqlite.org/wal.html).

    The bug loses commits when a writer starts the WAL afresh just as a checkpoint begins. Every mode is exposed, since
    one that cannot get the write lock goes on without it. But a writer starts afresh only when all of the WAL has been
    moved. So we commit something first, and keep other checkpoints from moving it. The checkpoint at close runs only
    under an exclusive lock on the file, so it meets no writer.
    """
    # A lock on the WAL leaves no file behind after a kill, but on Windows it would keep SQLite's writers out.
    name = f"{path}-lock-checkpoint" if sys.platform == "win32" else f"{path}-wal"
    descriptor = os.open(name, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not filelock.lock_descriptor(descriptor, blocking=False):
            raise _blocked()
        mark(db)
        if db.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]:
            raise _blocked()
        mark(db)  # The first write to an emptied WAL waits for the disk. Let it be this one, off the loop.
    finally:
        os.close(descriptor)


def _blocked() -> sqlite3.Error:
    error = sqlite3.OperationalError("checkpoint blocked")
    error.sqlite_errorcode = sqlite3.SQLITE_BUSY
    return error


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_registry = threading.Lock()
_paused: list[Connection] = []


def _before_fork() -> None:
    """A connection carried into a child believes in locks that it does not have, and can corrupt the file."""
    _registry.acquire()
    for connection in list(_connections):
        connection.pause()
        _paused.append(connection)


def _after_fork() -> None:
    while _paused:
        _paused.pop().unpause()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
