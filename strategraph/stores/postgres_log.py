"""The statements that read and change logs. Each is a transaction by itself, and safe to repeat."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from typing import Any

from strategraph.log.events import Data, Event, EventType
from strategraph.log.store import Scratch, check_snapshot, overtaken, owner_in
from strategraph.stores import rows
from strategraph.stores.postgres_pool import Work
from strategraph.stores.postgres_schema import Connection

COLUMNS = "e.seq, e.version, e.run, e.scope, e.step, e.type, e.time_ns, e.data"
_EVENTS_A_PARSE = 500  # Parsing holds the GIL.
_SEPARATORS = (",", ",", '","', '","', ",", '","', ",", ",")
_LARGEST = 2**63 - 1
_WRITE = "SELECT strategraph.write(%s, %s, %s::bigint, %s::bigint, %s, %s::bigint, %s::jsonb, %s::jsonb)"
_READ = f"""SELECT s.first_seq, s.last_seq, {COLUMNS} FROM strategraph.sessions s LEFT JOIN LATERAL (
        SELECT * FROM strategraph.events WHERE session = s.id AND seq > %s::bigint ORDER BY seq LIMIT %s::bigint
    ) e ON true WHERE s.digest = %s ORDER BY e.seq"""
_LAST = f"""SELECT s.name, {COLUMNS} FROM strategraph.sessions s
    JOIN strategraph.events e ON e.session = s.id AND e.seq = s.last_seq ORDER BY e.time_ns DESC, s.id"""
_SCRATCH = """SELECT key, data FROM strategraph.scratch
    WHERE session = (SELECT id FROM strategraph.sessions WHERE digest = %s) ORDER BY id"""


def digest(session: str) -> bytes:
    """What a session is looked up by, since an index cannot hold a long name."""
    return hashlib.sha256(rows.escaped(session).encode()).digest()


def writing(
    session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event], scratch: Scratch | None
) -> Work[None]:
    """An append or a trim. It carries a random token, by which a repeat finds out that it has landed already."""
    cut, every = (None, events) if snapshot is None else (snapshot.seq, [snapshot, *events])
    if snapshot is not None and snapshot.type != EventType.SNAPSHOT:
        check_snapshot(session, snapshot, 1, expected_seq)
    start = max(expected_seq, cut or 0) + 1
    numbers = [*([] if cut is None else [cut]), *range(start, start + len(events))]
    with rows.storing(f"The session {session!r}"):
        added = [(seq, *rows.to_row(event)[1:]) for seq, event in zip(numbers, every, strict=True)]
        changes = [(rows.escaped(k), None if v is None else rows.to_json(v)) for k, v in (scratch or {}).items()]
    values = (
        *(digest(session), rows.escaped(session), expected_seq, secrets.randbits(63)),
        *(rows.escaped(owner_in(every) or ""), cut, rows.to_json(added), rows.to_json(changes)),
    )

    def write(db: Connection) -> None:
        [(outcome,)] = db.execute(_WRITE, values).fetchall()
        if outcome > 0 and snapshot is not None:
            check_snapshot(session, snapshot, outcome, expected_seq)
        if outcome:
            raise overtaken(session)

    return write


def delete(db: Connection, session: str) -> None:
    db.execute("DELETE FROM strategraph.sessions WHERE digest = %s", (digest(session),))


def read(db: Connection, session: str, after: int, limit: int | None) -> list[Event]:
    most = _LARGEST if limit is None else min(max(limit, 0), _LARGEST)
    found = db.execute(_READ, (min(after, _LARGEST), most, digest(session))).fetchall()
    if not found:
        return []
    first, last = found[0][:2]
    stored = [row[2:] for row in found if row[2] is not None]
    if [row[0] for row in stored] != list(range(max(after + 1, first), last + 1)[:most]):
        raise ValueError(f"the session {session!r} has events missing")
    events: list[Event] = []
    for start in range(0, len(stored), _EVENTS_A_PARSE):
        columns = zip(_SEPARATORS, zip(*stored[start : start + _EVENTS_A_PARSE], strict=True), strict=True)
        events += rows.to_events(session, [separator.join(map(str, column)) for separator, column in columns])
    return events


def to_event(named_row: Sequence[Any]) -> Event:
    return rows.to_events(rows.unescaped(named_row[0]), named_row[1:])[0]


def last_events(db: Connection) -> list[Event]:
    return list(map(to_event, db.execute(_LAST).fetchall()))


def read_scratch(db: Connection, session: str) -> dict[str, Data]:
    return {rows.unescaped(key): json.loads(data) for key, data in db.execute(_SCRATCH, (digest(session),))}


def owners(db: Connection) -> dict[str, str]:
    found = db.execute("SELECT name, owner FROM strategraph.sessions ORDER BY id")
    return {rows.unescaped(name): rows.unescaped(owner) for name, owner in found.fetchall()}
