"""Checking, creating and connecting to a database file.

Even the header is read through SQLite: closing any other descriptor of the file would drop the POSIX locks of
every connection in this process.
"""

import contextlib
import os
import sqlite3
import stat
import sys
import threading
from pathlib import Path

from strategraph.stores import sqlite_schema as schema
from strategraph.stores.sqlite_errors import code_of, missing, not_ours, not_upgraded, read_only

_creating = threading.Lock()  # So that no thread connects while another still has the new file open.


def connect(path: str, create: bool, sync: str) -> sqlite3.Connection:
    """A connection that never waits for a lock, to a file that is ours and up to date."""
    with _creating:
        if create and not os.path.exists(path):
            _create(path)
    _check(path, create)
    uri = f"{Path(path).as_uri()}?mode=rw"
    db = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA wal_autocheckpoint = 0")  # It would block the loop, and risk the WAL-reset bug.
        db.execute("PRAGMA checkpoint_fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        db.execute(f"PRAGMA fullfsync = {sync == 'full'}")
        db.execute(f"PRAGMA synchronous = {sync}")
        _migrate(db, path)
        # After the schema, so that our mark is in the file itself, where `_check` looks.
        db.execute("PRAGMA journal_mode = WAL").fetchone()
    except BaseException:
        db.close()
        raise
    return db


def has_header(path: str) -> bool:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) < 100:
            return False
        with _peek(path) as db:
            schema.is_marked(db)
    except (OSError, sqlite3.Error) as error:
        return code_of(error) == sqlite3.SQLITE_CORRUPT
    return True


def flush_wal(path: str) -> None:
    """Put every commit so far on the disk. SQLite holds no lock on the WAL itself, so opening it drops none."""
    try:
        descriptor = os.open(f"{os.path.realpath(path)}-wal", os.O_RDWR)
    except FileNotFoundError:  # The last connection has closed, which flushes.
        return
    try:
        if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
            import fcntl

            with contextlib.suppress(OSError):  # Not every file system has this.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _create(path: str) -> None:
    for folder in reversed(Path(path).parents):
        if not folder.exists():
            folder.mkdir(0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _check(path: str, create: bool) -> None:
    """Refuse a file before a real connection can put anything in it or beside it."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise missing(path) from None
    if not stat.S_ISREG(status.st_mode):
        raise not_ours(path, "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file")
    if not (os.access(path, os.R_OK | os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
        raise read_only(path)
    if status.st_size == 0:
        if not create:
            raise missing(path)
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.chmod(path, 0o600)  # SQLite gives the -wal and -shm files the same mode.
        return
    if not has_header(path):
        raise not_ours(path, "not a SQLite database, or one whose header is damaged")
    with _peek(path) as db:
        if not schema.is_marked(db):
            raise not_ours(path, "another program's SQLite database")
        schema.known_version(db, path)


def _peek(path: str) -> contextlib.closing[sqlite3.Connection]:
    """A connection for the header alone. It takes no locks and makes no files."""
    db = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro&immutable=1", uri=True)
    # Without this, a file that another process is extending looks cut short.
    db.execute("PRAGMA writable_schema = ON")
    return contextlib.closing(db)


def _migrate(db: sqlite3.Connection, path: str) -> None:
    try:
        schema.migrate(db, path)
    except sqlite3.Error as error:
        if code_of(error) in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
            raise not_upgraded(path, error) from error
        raise
