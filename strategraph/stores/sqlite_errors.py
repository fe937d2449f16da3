"""What went wrong with a database file, and what to do about it."""

import errno
import sqlite3

from strategraph.errors import StoreError


def code_of(error: BaseException) -> int:
    """SQLite's primary result code, or 0 if the error did not come from SQLite itself."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_busy(error: BaseException) -> bool:
    return code_of(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def explain(path: str, error: sqlite3.Error | OSError) -> StoreError:
    code, number = code_of(error), getattr(error, "errno", None)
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
        return read_only(path)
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


def read_only(path: str) -> StoreError:
    return StoreError(
        f"Cannot use the store {path}: the file or its folder is read-only, or another user's. "
        "Give this user write access to both, or use a store in another folder."
    )


def damaged(path: str, detail: str) -> StoreError:
    return StoreError(
        f"The store {path} is damaged ({detail:.100}). Restore it from a backup, "
        "or salvage a copy with the sqlite3 program's .recover command."
    )


def missing(path: str) -> StoreError:
    return StoreError(f"There is no store at {path}. Check the path, or run an agent with this store first.")


def not_ours(path: str, what: str) -> StoreError:
    return StoreError(f"{path} is not a strategraph store: it is {what}. Choose another path.")


def newer_format(path: str, found: int, known: int) -> StoreError:
    return StoreError(
        f"The store {path} is in a newer format ({found}; this release reads up to {known}). "
        "Upgrade strategraph to open it."
    )


def not_upgraded(path: str, error: sqlite3.Error) -> StoreError:
    return StoreError(
        f"The store {path} could not be upgraded to this release's format ({error}), and is unchanged. "
        "Open it with the release that wrote it, or use a new store."
    )
