"""The statements for memory entries. Each function runs inside its caller's transaction."""

import json
import sqlite3
from collections.abc import Mapping

from strategraph.log.events import Data
from strategraph.stores.rows import escaped, unescaped

_WRITE = """INSERT INTO entries (owner, key, data) VALUES (?, ?, ?)
    ON CONFLICT (owner, key) DO UPDATE SET data = excluded.data"""


def read(db: sqlite3.Connection, owner: str) -> dict[str, Data]:
    found = db.execute("SELECT key, data FROM entries WHERE owner = ? ORDER BY id", (escaped(owner),))
    return {unescaped(key): json.loads(data) for key, data in found.fetchall()}


def owners(db: sqlite3.Connection) -> list[str]:
    return sorted(unescaped(owner) for (owner,) in db.execute("SELECT DISTINCT owner FROM entries").fetchall())


def change(db: sqlite3.Connection, owner: str, texts: Mapping[str, str | None]) -> bool:
    """True if an entry was deleted."""
    deleted = 0
    for key, text in texts.items():
        names = escaped(owner), escaped(key)
        if text is None:
            deleted += db.execute("DELETE FROM entries WHERE owner = ? AND key = ?", names).rowcount
        else:
            db.execute(_WRITE, (*names, text))
    if deleted:
        # A row that once moved has left a copy on its old page. Rewriting this small table spares us a VACUUM.
        kept = db.execute("SELECT id, owner, key, data FROM entries").fetchall()
        db.execute("DELETE FROM entries")  # With no WHERE, this zeroes whole pages.
        db.executemany("INSERT INTO entries (id, owner, key, data) VALUES (?, ?, ?, ?)", kept)
    return deleted > 0
