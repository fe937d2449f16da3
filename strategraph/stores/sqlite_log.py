"""The statements that read and change logs. Each function runs inside its caller's transaction."""

import json
import sqlite3
from collections.abc import Mapping, Sequence

from strategraph.log.events import Data, Event, EventType
from strategraph.log.store import check_snapshot, overtaken
from strategraph.stores import rows, sqlite_search
from strategraph.stores.sqlite_errors import code_of

_EVENTS_A_READ = 500  # Parsing holds the GIL, so a long log is read in pieces.
_HEAD = "SELECT id, (SELECT max(seq) FROM events WHERE session = sessions.id) FROM sessions WHERE name = ?"
_FIRST = "SELECT seq, type FROM events WHERE session = ? ORDER BY seq LIMIT 1"
_INSERT = f"INSERT INTO events (session, {rows.COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_READ = f"SELECT {rows.GATHERED} FROM events INDEXED BY events_in_order WHERE session = ? AND seq > ? AND seq <= ?"
_LAST = f"""SELECT name, {rows.COLUMNS} FROM sessions CROSS JOIN events
    ON events.id = (SELECT id FROM events WHERE session = sessions.id ORDER BY seq DESC LIMIT 1)
    ORDER BY time_ns DESC, sessions.id"""


def append(
    db: sqlite3.Connection,
    session: str,
    expected_seq: int,
    new: Sequence[rows.Row],
    scratch: Mapping[str, str],
    owner: str | None,
) -> None:
    """An empty text in `scratch` deletes its entry."""
    session_id = _open(db, session, expected_seq, owner)
    _insert(db, session_id, expected_seq + 1, new)
    for key, entry in scratch.items():
        if entry:
            db.execute("INSERT OR REPLACE INTO scratch (session, key, data) VALUES (?, ?, ?)", (session_id, key, entry))
        else:
            db.execute("DELETE FROM scratch WHERE session = ? AND key = ?", (session_id, key))


def trim(
    db: sqlite3.Connection, session: str, expected_seq: int, snapshot: Event, new: Sequence[rows.Row], owner: str | None
) -> None:
    """`new` is the snapshot's row, then those to append."""
    session_id = _open(db, session, expected_seq, owner)
    check_snapshot(session, snapshot, _first(db, session_id), expected_seq)
    _remove(db, session_id, snapshot.seq)
    _insert(db, session_id, snapshot.seq, new[:1])
    _insert(db, session_id, max(expected_seq, snapshot.seq) + 1, new[1:])


def delete(db: sqlite3.Connection, session: str) -> bool:
    """False if there was no such session."""
    session_id, last = _head(db, session)
    if session_id is None:
        return False
    _remove(db, session_id, last)
    db.execute("DELETE FROM scratch WHERE session = ?", (session_id,))
    db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
    return True


def read(db: sqlite3.Connection, session: str, after: int, limit: int | None) -> list[Event]:
    session_id, last = _head(db, session)
    if session_id is None:
        return []
    start, piece = max(after, _first(db, session_id) - 1), _EVENTS_A_READ
    last = last if limit is None else min(last, start + limit)
    events: list[Event] = []
    while start < last:
        end = min(start + piece, last)
        try:
            more = rows.to_events(session, db.execute(_READ, (session_id, start, end)).fetchone())
        except sqlite3.Error as error:
            if code_of(error) != sqlite3.SQLITE_TOOBIG or piece == 1:
                raise
            piece //= 2
            continue
        if [event.seq for event in more] != list(range(start + 1, end + 1)):
            raise ValueError(f"the session {session!r} has events missing")
        events += more
        start = end
    return events


def last_events(db: sqlite3.Connection) -> list[Event]:
    return [rows.to_events(rows.unescaped(name), row)[0] for name, *row in db.execute(_LAST).fetchall()]


def read_scratch(db: sqlite3.Connection, session: str) -> dict[str, Data]:
    found = db.execute("SELECT key, data FROM scratch WHERE session = ?", (_head(db, session)[0],))
    return {rows.unescaped(key): json.loads(data) for key, data in found.fetchall()}


def owners(db: sqlite3.Connection) -> dict[str, str]:
    found = db.execute("SELECT name, owner FROM sessions ORDER BY id")
    return {rows.unescaped(name): rows.unescaped(owner) for name, owner in found.fetchall()}


def _head(db: sqlite3.Connection, session: str) -> tuple[int | None, int]:
    """The session's id, if it has one, and its last sequence number."""
    session_id, last = db.execute(_HEAD, (rows.escaped(session),)).fetchone() or (None, 0)
    return session_id, last or 0


def _first(db: sqlite3.Connection, session_id: int) -> int:
    """The number that the log should start with: only a snapshot accounts for events that are not there."""
    seq, kind = db.execute(_FIRST, (session_id,)).fetchone() or (1, None)
    return int(seq) if kind == EventType.SNAPSHOT else 1


def _open(db: sqlite3.Connection, session: str, expected_seq: int, owner: str | None) -> int:
    """The id of a session that is about to be written to."""
    session_id, last = _head(db, session)
    if last != expected_seq:
        raise overtaken(session)
    if session_id is None:
        session_id = db.execute("INSERT INTO sessions (name) VALUES (?)", (rows.escaped(session),)).lastrowid
        assert session_id is not None
    if owner:
        named = db.execute(
            "UPDATE sessions SET owner = ? WHERE id = ? AND owner = ''", (rows.escaped(owner), session_id)
        )
        if named.rowcount:
            sqlite_search.mark_stale(db, session_id, last)
    return session_id


def _insert(db: sqlite3.Connection, session_id: int, first_seq: int, new: Sequence[rows.Row]) -> None:
    db.executemany(_INSERT, [(session_id, seq, *row[1:]) for seq, row in enumerate(new, first_seq)])


def _remove(db: sqlite3.Connection, session_id: int, up_to_seq: int) -> None:
    sqlite_search.mark_stale(db, session_id, up_to_seq)
    db.execute("DELETE FROM events WHERE session = ? AND seq <= ?", (session_id, up_to_seq))
    sqlite_search.rewind(db)
