"""Keeping a file's search index in step with its events. Each function runs inside its caller's transaction.

The index is right for every event up to `search_progress.last_event`, but for those listed in `search_stale`.
Writers touch only those two plain tables, so they need no FTS5.
"""

import json
import sqlite3
from collections.abc import Collection

from strategraph.log.store import Hit
from strategraph.stores import fts, rows
from strategraph.stores.search import hit, searched_text
from strategraph.stores.words import Query

CHARACTERS_A_STEP = 1_000_000
_EVENTS_A_STEP = 2_000
_INDEXED = "(SELECT last_event FROM search_progress)"
_NEWEST = "(SELECT coalesce(max(id), 0) FROM events)"
_MESSAGES = "FROM events CROSS JOIN sessions ON sessions.id = events.session WHERE type = 'message'"


def mark_stale(db: sqlite3.Connection, session_id: int, up_to_seq: int) -> None:
    """Call this before a session's events are deleted, and when its owner changes."""
    db.execute(
        f"""INSERT OR IGNORE INTO search_stale SELECT id FROM events
        WHERE session = ? AND seq <= ? AND id <= {_INDEXED} AND type = 'message'""",
        (session_id, up_to_seq),
    )


def rewind(db: sqlite3.Connection) -> None:
    """Call this after events are deleted: SQLite gives the highest ids out again."""
    db.execute(f"UPDATE search_progress SET last_event = {_NEWEST} WHERE last_event > {_NEWEST}")


def is_behind(db: sqlite3.Connection) -> bool:
    return bool(db.execute(f"SELECT {_INDEXED} < {_NEWEST} OR EXISTS (SELECT 1 FROM search_stale)").fetchone()[0])


def catch_up(db: sqlite3.Connection) -> bool:
    """One step towards a whole index. True if there is more to do."""
    fts.create(db)
    if refresh(db):
        return True
    start, newest = db.execute(f"SELECT {_INDEXED}, {_NEWEST}").fetchone()
    following = db.execute("SELECT id FROM events WHERE id > ? ORDER BY id LIMIT ?", (start, _EVENTS_A_STEP))
    reached, size = start, 0
    for (reached,) in following.fetchall():
        size += _add(db, reached)
        if size >= CHARACTERS_A_STEP:
            break
    db.execute("UPDATE search_progress SET last_event = ?", (reached,))
    return bool(reached < newest)


def refresh(db: sqlite3.Connection) -> bool:
    """One step of putting the stale events right. True if there is more to do."""
    if not _usable(db):
        return False
    statement = f"""SELECT event, event <= {_INDEXED},
        (SELECT length(tokens) FROM search WHERE rowid = event) FROM search_stale ORDER BY event LIMIT ?"""
    stale, size = db.execute(statement, (_EVENTS_A_STEP,)).fetchall(), 0
    for event_id, is_due, length in stale:
        fts.remove(db, event_id)
        db.execute("DELETE FROM search_stale WHERE event = ?", (event_id,))
        size += (length or 0) + (_add(db, event_id) if is_due else 0)
        if size >= CHARACTERS_A_STEP:
            return True
    return len(stale) == _EVENTS_A_STEP


def purge(db: sqlite3.Connection) -> None:
    if _usable(db):
        fts.purge(db)


def find(db: sqlite3.Connection, query: Query, owners: Collection[str], session: str | None, limit: int) -> list[Hit]:
    if not _usable(db):  # Nothing has been written yet.
        return []
    # Another writer may have made an event stale since the index caught up, and its id may now be someone else's.
    statement = f"""SELECT name, {rows.COLUMNS} {_MESSAGES} AND events.id = ? AND events.id <= {_INDEXED}
        AND NOT EXISTS (SELECT 1 FROM search_stale WHERE event = events.id)"""
    return [
        hit(rows.to_events(rows.unescaped(name), row)[0], query)
        for event_id in fts.best(db, query, owners, session, limit)
        for name, *row in db.execute(statement, (event_id,)).fetchall()
    ]


def _usable(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'search'").fetchall()) and fts.available()


def _add(db: sqlite3.Connection, event_id: int) -> int:
    """Index the event if it is a message, and give its size."""
    for owner, name, data in db.execute(
        f"SELECT owner, name, data {_MESSAGES} AND events.id = ?", (event_id,)
    ).fetchall():
        if not isinstance(message := json.loads(data), dict):
            raise ValueError("an event is malformed")
        fts.add(db, event_id, rows.unescaped(owner), rows.unescaped(name), searched_text(message))
        return len(data)
    return 0
