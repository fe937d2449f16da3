"""A second sign to other processes that a database is in use.

SQLite's own is a POSIX lock, which goes if anything in this process, such as a tool, reads the file and closes it.
The next process to close the database would think itself the last, and remove the WAL that we still write to.
Linux has locks that belong to one descriptor, so we hold one of those on the same bytes.
"""

import contextlib
import os
import sqlite3
import struct
import sys
import threading

_SHARED_BYTES = 0x40000002, 510  # Fixed by SQLite's file format.
_closing = threading.RLock()  # Closing a descriptor would drop the lock of a connection that is removing the WAL.


def announce(db: sqlite3.Connection, path: str) -> int | None:
    """The descriptor that holds the lock, where the system has such locks."""
    if sys.platform != "linux":
        return None
    descriptor = None
    with contextlib.suppress(OSError, sqlite3.Error):
        db.execute("PRAGMA user_version").fetchall()  # Takes SQLite's lock, so that nothing can refuse ours.
        descriptor = os.open(path, os.O_RDONLY)
        _set_lock(descriptor, held=True)
    return descriptor


def close(db: sqlite3.Connection, descriptor: int | None) -> None:
    with _closing:
        if descriptor is not None:
            _set_lock(descriptor, held=False)
        with contextlib.suppress(sqlite3.Error):
            db.close()
        if descriptor is not None:
            os.close(descriptor)


def _set_lock(descriptor: int, held: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        request = struct.pack("hhqqi4x", fcntl.F_RDLCK if held else fcntl.F_UNLCK, os.SEEK_SET, *_SHARED_BYTES, 0)
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
