"""Search in PostgreSQL: keeping the index in step with the events, and matching by the rules of SQLite's FTS5.

Progress is kept for each session, whose events commit in order. One mark for the whole table would pass over a row
that took its id early and committed late. A deleted event takes its row of the index with it.
"""

import math
import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from strategraph.log.store import Hit
from strategraph.stores import sql
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.search import Query, Term, best, hit, searched_text, tokens

_BYTES_A_STEP = 1_000_000
_EVENTS_A_STEP = 2_000
_NEW = f"""WITH behind AS (
        SELECT s.id, coalesce(p.seq, 0) AS reached
        FROM sessions s LEFT JOIN search_progress p ON p.session = s.id
        WHERE s.owner = ANY(%s) AND s.last_seq > coalesce(p.seq, 0) ORDER BY s.id LIMIT {_EVENTS_A_STEP}
    ), following AS (
        SELECT e.* FROM behind CROSS JOIN LATERAL (
            SELECT session, seq, CASE type WHEN 'message' THEN data END AS data FROM events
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
        INSERT INTO search (event, session, seq, size, hashes, tokens)
        SELECT e.id, e.session, e.seq, (m->>2)::integer, (m->>3)::integer[], m->>4
        FROM jsonb_array_elements(%s::jsonb) m
        JOIN events e ON e.session = (m->>0)::bigint AND e.seq = (m->>1)::bigint AND e.type = 'message'
        FOR KEY SHARE OF e ON CONFLICT DO NOTHING
    )
    INSERT INTO search_progress AS old
    SELECT s.id, (p->>1)::bigint FROM jsonb_array_elements(%s::jsonb) p
    JOIN sessions s ON s.id = (p->>0)::bigint FOR KEY SHARE OF s
    ON CONFLICT (session) DO UPDATE SET seq = greatest(old.seq, excluded.seq)"""


def _hashes(words: Iterable[str]) -> str:
    """An array that GIN narrows a search by. Unlike a tsvector, it has no limit on size or positions."""
    return f"{{{','.join(str(zlib.crc32(token.encode()) >> 1) for token in set(words))}}}"


def _spaced(words: Iterable[str]) -> str:
    """Each token between spaces of its own, so that a phrase is a substring and its repeats do not overlap."""
    return f" {'  '.join(words)} "


def catch_up(db: Connection, owners: list[str]) -> bool:
    """One step towards a whole index of these owners' messages. True if there may be more to do."""
    found = db.execute(_NEW, (owners,)).fetchall()
    added, reached, size = [], {}, 0
    for session, seq, data in found:
        reached[session] = seq
        if data is not None:
            size += len(data.encode())
            if words := tokens(searched_text(sql.to_data(data))):
                added.append((session, seq, len(words), _hashes(words), _spaced(words)))
    if found:
        db.execute(_ADD, (sql.to_json(added), sql.to_json(list(reached.items()))), prepare=False)
    return len(found) == _EVENTS_A_STEP or size >= _BYTES_A_STEP


_SAMPLE = 5_000  # Word frequencies come from this many of the owners' newest messages.
_K1, _B = 1.2, 0.75
_TAGS = 2  # FTS5 counts a message's owner and session in its length.
_HAS = "(hashes @> %s::integer[] AND strpos(tokens, %s) > 0)"
_COUNT = "(octet_length(tokens) - octet_length(replace(tokens, %s, ''))) / octet_length(%s::text)"
_OWNED = "session IN (SELECT id FROM sessions WHERE owner = ANY(%s))"
_NAMED = "session = (SELECT id FROM sessions WHERE digest = %s)"
_EVENTS = f"""SELECT name, {sql.COLUMNS} FROM unnest(%s::bigint[]) WITH ORDINALITY best (event, place)
    JOIN search USING (event) JOIN events USING (session, seq) JOIN sessions ON sessions.id = session ORDER BY place"""


def find(db: Connection, query: Query, owners: list[str], digest: bytes | None, limit: int) -> list[Hit]:
    """`digest` names the one session to search, if any."""
    found = best(_Matcher(db, owners, digest), query, limit)
    return [hit(event, query) for event in sql.to_events(db.execute(_EVENTS, (found,)))] if found else []


class _Matcher:
    """The `search.Matcher` of some owners' messages."""

    def __init__(self, db: Connection, owners: list[str], digest: bytes | None) -> None:
        self._db, self._owners, self._digest = db, owners, digest
        self._messages, self._mean_size = 0, 1.0
        self._having: dict[tuple[str, ...], int] = {}

    def newest(self, terms: Sequence[Term], count: int) -> list[int]:
        conditions = [f"({' OR '.join([_HAS] * len(term))})" for term in terms] + [_OWNED]
        values: list[Any] = [value for phrase in _phrases(terms) for value in (_hashes(phrase), _spaced(phrase))]
        values.append(self._owners)
        if self._digest is not None:
            conditions.append(_NAMED)
            values.append(self._digest)
        where = " AND ".join(conditions)
        statement = f"SELECT event FROM search WHERE {where} ORDER BY event DESC LIMIT {count}"
        return [event for (event,) in self._rows(statement, values)]

    def rarest_first(self, terms: Sequence[Term]) -> list[Term]:
        phrases = _phrases(terms)
        counts = ", ".join(["count(*) FILTER (WHERE strpos(tokens, %s) > 0)"] * len(phrases))
        # Joining to '' unpacks each text once, and not once for each phrase.
        statement = f"""SELECT count(*), coalesce(avg(size), 0)::float8, {counts} FROM (
            SELECT size, tokens || '' AS tokens FROM (
                SELECT size, tokens FROM search WHERE {_OWNED} ORDER BY event DESC LIMIT {_SAMPLE}
            ) newest OFFSET 0
        ) sample"""
        [(self._messages, self._mean_size, *having)] = self._rows(statement, [*map(_spaced, phrases), self._owners])
        self._having = dict(zip(phrases, having, strict=True))
        return sorted(terms, key=lambda term: sum(self._having[phrase] for phrase in term))

    def scores(self, terms: Sequence[Term], numbers: Collection[int], has_all: bool) -> list[tuple[float, int]]:
        if not self._having:
            self.rarest_first(terms)  # Counts the words.
        phrases = _phrases(terms)
        odds = ((self._messages - self._having[phrase] + 0.5) / (self._having[phrase] + 0.5) for phrase in phrases)
        weights = [max(math.log(each), 1e-6) for each in odds]
        counts = ", ".join([_COUNT] * len(phrases))
        statement = f"""SELECT event, size, {counts} FROM (
            SELECT event, size, tokens || '' AS tokens FROM search WHERE event = ANY(%s::bigint[]) OFFSET 0
        ) candidates"""
        values = [*(_spaced(phrase) for phrase in phrases for _ in range(2)), list(numbers)]
        scored = []
        for event, size, *times in self._rows(statement, values):
            damping = _K1 * (1 - _B + _B * (size + _TAGS) / (self._mean_size + _TAGS))
            scored.append((sum(w * n / (n + damping) for w, n in zip(weights, times, strict=True)), event))
        return scored

    def _rows(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._db.execute(statement, values, prepare=False).fetchall()  # The best plan depends on the words.


def _phrases(terms: Iterable[Term]) -> list[tuple[str, ...]]:
    return [phrase for term in terms for phrase in term]
