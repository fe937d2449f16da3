"""A SQLite store's file: its tables, creating and checking it, and what to tell the user when it cannot be used.

Even the header is read through SQLite: closing any other descriptor of the file would drop the POSIX locks of
every connection in this process.

The file's `application_id` is 0x53477068 ("SGph"), and its `user_version` is the version of the schema. A file of any
other version is refused.

    sessions         Each session's name and owner
    events           The logs. `time_ns` is in Unix nanoseconds.
    scratch          What only `resume` needs
    entries          Memory entries and records of undos, by owner
    search           FTS5, made by the first search: each message's `tokens`, by its event's `id`
    search_progress  The `id` of the event that the index has reached
    search_stale     Indexed events that have since been deleted or given an owner

`data` is JSON. `name`, `owner`, `run`, `scope`, `type` and `key` are stored as they would stand between JSON's quotes,
which leaves ordinary names unchanged. NUL, lone surrogates and integers of up to 4,300 digits (Python's limit) come
back as written. As in any JSON, a high surrogate directly before a low one comes back as one character.
"""

import contextlib
import errno
import os
import sqlite3
import stat
import threading
from pathlib import Path

from strategraph.errors import StoreError

_APPLICATION_ID = int.from_bytes(b"SGph")
_VERSION = 2
_TABLES = (
    "CREATE TABLE sessions (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, owner TEXT NOT NULL DEFAULT '')",
    # `id` is declared so that VACUUM keeps it, and the search index can refer to it.
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        session INTEGER NOT NULL REFERENCES sessions (id),
        seq INTEGER NOT NULL,
        version INTEGER NOT NULL,
        run TEXT NOT NULL,
        scope TEXT NOT NULL,
        step INTEGER NOT NULL,
        type TEXT NOT NULL,
        time_ns INTEGER NOT NULL,
        data TEXT NOT NULL
    )""",
    "CREATE UNIQUE INDEX events_in_order ON events (session, seq)",
    """CREATE TABLE scratch (
        session INTEGER NOT NULL REFERENCES sessions (id),
        key TEXT NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (session, key)
    )""",
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        owner TEXT NOT NULL,
        key TEXT NOT NULL,
        data TEXT NOT NULL,
        UNIQUE (owner, key)
    )""",
    # The index itself is made by the first search, so that a SQLite without FTS5 can store sessions.
    "CREATE TABLE search_progress (last_event INTEGER NOT NULL)",
    "INSERT INTO search_progress VALUES (0)",
    "CREATE TABLE search_stale (event INTEGER PRIMARY KEY)",
)
_creating = threading.Lock()  # So that no thread connects while another still has the new file open.


def connect(path: str, create: bool, sync: str) -> sqlite3.Connection:
    """A connection that never waits for a lock, to a file that is ours and has its tables."""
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
        _create_tables(db, path)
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
            _is_marked(db)
    except (OSError, sqlite3.Error) as error:
        return _code_of(error) == sqlite3.SQLITE_CORRUPT
    return True


def check_version(db: sqlite3.Connection, path: str) -> None:
    if (version := _version(db, path)) < _VERSION:
        raise StoreError(
            f"The store {path} is in format {version}, which is older than any release. Choose another path, "
            "or upgrade it by opening it once with the first release of strategraph."
        )


def mark(db: sqlite3.Connection) -> None:
    """Write to the header that the file is ours."""
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _is_marked(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)


def _version(db: sqlite3.Connection, path: str) -> int:
    """0 for a file without tables. A newer one than ours must not be touched."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > _VERSION:
        raise StoreError(
            f"The store {path} is in a newer format ({version}; this release reads up to {_VERSION}). "
            "Upgrade strategraph to open it."
        )
    return version


def _create_tables(db: sqlite3.Connection, path: str) -> None:
    if not _version(db, path):
        with db:
            db.execute("BEGIN IMMEDIATE")
            if not _version(db, path):  # Another process may have been first.
                if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise _not_ours(path, "another program's SQLite database")
                for statement in _TABLES:
                    db.execute(statement)
                mark(db)
                db.execute(f"PRAGMA user_version = {_VERSION}")
    check_version(db, path)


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
        raise _missing(path) from None
    if not stat.S_ISREG(status.st_mode):
        raise _not_ours(path, "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file")
    if not (os.access(path, os.R_OK | os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
        raise _read_only(path)
    if status.st_size == 0:
        if not create:
            raise _missing(path)
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.chmod(path, 0o600)  # SQLite gives the -wal and -shm files the same mode.
        return
    if not has_header(path):
        raise _not_ours(path, "not a SQLite database, or one whose header is damaged")
    with _peek(path) as db:
        if not _is_marked(db):
            raise _not_ours(path, "another program's SQLite database")
        _version(db, path)


def _peek(path: str) -> contextlib.closing[sqlite3.Connection]:
    """A connection for the header alone. It takes no locks and makes no files."""
    db = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro&immutable=1", uri=True)
    # Without this, a file that another process is extending looks cut short.
    db.execute("PRAGMA writable_schema = ON")
    return contextlib.closing(db)


# Errors


def _code_of(error: BaseException) -> int:
    """SQLite's primary result code, or 0 if the error did not come from SQLite itself."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_busy(error: BaseException) -> bool:
    return _code_of(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def explain(path: str, error: sqlite3.Error | OSError) -> StoreError:
    code, number = _code_of(error), getattr(error, "errno", None)
    detail = getattr(error, "strerror", None) or str(error)
    if is_busy(error):
        return StoreError(f"Another program keeps the store {path} locked. Close it or end its transaction, and retry.")
    if code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT):
        return StoreError(f"Cannot write to the store {path}: the disk is full. Free some space, then resume.")
    if code == sqlite3.SQLITE_IOERR:
        return StoreError(
            f"Cannot use the store {path}: the disk is full, over a quota or size limit, or failing ({detail}). "
            "Free some space or check the disk, then resume."
        )
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM) or number in (errno.EACCES, errno.EPERM, errno.EROFS):
        return _read_only(path)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return damaged(path, detail)
    if code == sqlite3.SQLITE_CONSTRAINT:
        return StoreError(
            f"The store {path} refused a change ({detail:.100}). Remove any trigger or index that another program "
            "added to it, or restore it from a backup."
        )
    if code == sqlite3.SQLITE_TOOBIG:
        return StoreError(f"A value is too big for the store {path}. Keep it in a file and pass on the file's name.")
    if code == sqlite3.SQLITE_CANTOPEN or isinstance(error, OSError):
        return StoreError(f"Cannot open the store {path}: {detail}. Check the path and its folder.")
    return damaged(path, detail)  # Such as a missing table, or text that is not UTF-8.


def _read_only(path: str) -> StoreError:
    return StoreError(
        f"Cannot use the store {path}: the file or its folder is read-only, or another user's. "
        "Give this user write access to both, or use a store in another folder."
    )


def damaged(path: str, detail: str) -> StoreError:
    return StoreError(
        f"The store {path} is damaged ({detail:.100}). Restore it from a backup, "
        "or salvage a copy with the sqlite3 program's .recover command."
    )


def _missing(path: str) -> StoreError:
    return StoreError(f"There is no store at {path}. Check the path, or run an agent with this store first.")


def _not_ours(path: str, what: str) -> StoreError:
    return StoreError(f"{path} is not a strategraph store: it is {what}. Choose another path.")
