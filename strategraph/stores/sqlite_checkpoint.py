"""Moving the WAL into the file, clear of the WAL-reset bug of SQLite before 3.51.3 (sqlite.org/wal.html).

The bug loses commits when a writer starts the WAL afresh just as a checkpoint begins. Every mode is exposed, since one
that cannot get the write lock goes on without it. But a writer starts afresh only when all of the WAL has been moved.
So we commit something first, and keep other checkpoints from moving it.

Automatic checkpoints are off. The one at close runs only under an exclusive lock on the file, so it meets no writer.
"""

import os
import sqlite3
import sys

from strategraph.stores import sqlite_schema as schema
from strategraph.stores.file_lock import try_lock


def checkpoint(db: sqlite3.Connection, path: str, mode: str) -> None:
    # SQLite holds no lock on the WAL itself, so closing this drops only ours. A kill leaves no file behind.
    wal = os.open(f"{os.path.realpath(path)}-wal", os.O_RDWR)
    try:
        if sys.platform == "win32":  # There, a lock keeps writers from the bytes that it covers.
            os.lseek(wal, 1 << 40, os.SEEK_SET)
        if not try_lock(wal):
            raise _blocked()
        schema.mark(db)
        if db.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]:
            raise _blocked()
        # The first write to an emptied WAL waits for the disk. Let it be this one, off the loop.
        schema.mark(db)
    finally:
        os.close(wal)


def _blocked() -> sqlite3.Error:
    error = sqlite3.OperationalError("checkpoint blocked")
    error.sqlite_errorcode = sqlite3.SQLITE_BUSY
    return error
