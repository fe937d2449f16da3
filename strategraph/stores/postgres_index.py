"""Keeping the search index in step with the events.

Progress is kept for each session, whose events commit in order. One mark for the whole table would pass over a row
that took its id early and committed late. A deleted event takes its row of the index with it.
"""

import json
import zlib
from collections.abc import Iterable

from strategraph.stores import words
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.rows import to_json
from strategraph.stores.search import searched_text

_BYTES_A_STEP = 1_000_000
_EVENTS_A_STEP = 2_000
_NEW = f"""WITH behind AS (
        SELECT s.id, coalesce(p.seq, 0) AS reached
        FROM strategraph.sessions s LEFT JOIN strategraph.search_progress p ON p.session = s.id
        WHERE s.owner = ANY(%s) AND s.last_seq > coalesce(p.seq, 0) ORDER BY s.id LIMIT {_EVENTS_A_STEP}
    ), following AS (
        SELECT e.* FROM behind CROSS JOIN LATERAL (
            SELECT session, seq, CASE type WHEN 'message' THEN data END AS data FROM strategraph.events
            WHERE session = behind.id AND seq > behind.reached ORDER BY seq LIMIT {_EVENTS_A_STEP}
        ) e LIMIT {_EVENTS_A_STEP}
    ), sized AS (
        SELECT *, sum(octet_length(data)) OVER (
            ORDER BY session, seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS before FROM following
    )
    SELECT session, seq, data FROM sized
    WHERE coalesce(before, 0) < {_BYTES_A_STEP} ORDER BY session, seq"""
# The row locks pass over what was deleted since it was read.
_ADD = """WITH added AS (
        INSERT INTO strategraph.search (event, session, seq, size, hashes, tokens)
        SELECT e.id, e.session, e.seq, (m->>2)::integer, (m->>3)::integer[], m->>4
        FROM jsonb_array_elements(%s::jsonb) m
        JOIN strategraph.events e ON e.session = (m->>0)::bigint AND e.seq = (m->>1)::bigint AND e.type = 'message'
        FOR KEY SHARE OF e ON CONFLICT DO NOTHING
    )
    INSERT INTO strategraph.search_progress AS old
    SELECT s.id, (p->>1)::bigint FROM jsonb_array_elements(%s::jsonb) p
    JOIN strategraph.sessions s ON s.id = (p->>0)::bigint FOR KEY SHARE OF s
    ON CONFLICT (session) DO UPDATE SET seq = greatest(old.seq, excluded.seq)"""


def hashes(tokens: Iterable[str]) -> str:
    """An array that GIN narrows a search by. Unlike a tsvector, it has no limit on size or positions."""
    return f"{{{','.join(str(zlib.crc32(token.encode()) >> 1) for token in set(tokens))}}}"


def spaced(tokens: Iterable[str]) -> str:
    """Each token between spaces of its own, so that a phrase is a substring and its repeats do not overlap."""
    return f" {'  '.join(tokens)} "


def catch_up(db: Connection, owners: list[str]) -> bool:
    """One step towards a whole index of these owners' messages. True if there may be more to do."""
    found = db.execute(_NEW, (owners,)).fetchall()
    added, reached, size = [], {}, 0
    for session, seq, data in found:
        reached[session] = seq
        if data is not None:
            size += len(data.encode())
            if not isinstance(message := json.loads(data), dict):
                raise ValueError("an event is malformed")
            if tokens := words.tokens(searched_text(message)):
                added.append((session, seq, len(tokens), hashes(tokens), spaced(tokens)))
    if found:
        db.execute(_ADD, (to_json(added), to_json(list(reached.items()))), prepare=False)
    return len(found) == _EVENTS_A_STEP or size >= _BYTES_A_STEP
