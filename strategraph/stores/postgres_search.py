"""Finding and ranking messages, by the rules that `fts` follows in SQLite."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from strategraph.log.store import Hit
from strategraph.stores import fts
from strategraph.stores.postgres_index import hashes, spaced
from strategraph.stores.postgres_log import COLUMNS, digest, to_event
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.search import hit
from strategraph.stores.words import Query, Term

_SAMPLE = 5_000  # Word frequencies come from this many of the owners' newest messages.
_K1, _B = 1.2, 0.75
_TAGS = 2  # FTS5 counts a message's owner and session in its length.
_HAS = "(hashes @> %s::integer[] AND strpos(tokens, %s) > 0)"
_COUNT = "(octet_length(tokens) - octet_length(replace(tokens, %s, ''))) / octet_length(%s::text)"
_OWNED = "session IN (SELECT id FROM strategraph.sessions WHERE owner = ANY(%s))"
_NAMED = "session = (SELECT id FROM strategraph.sessions WHERE digest = %s)"
_EVENTS = f"""SELECT s.name, {COLUMNS} FROM unnest(%s::bigint[]) WITH ORDINALITY best (event, place)
    JOIN strategraph.search USING (event) JOIN strategraph.events e USING (session, seq)
    JOIN strategraph.sessions s ON s.id = e.session ORDER BY place"""


def find(db: Connection, query: Query, owners: list[str], session: str | None, limit: int) -> list[Hit]:
    best = _Search(db, owners, session).best(query, limit)
    return [hit(to_event(row), query) for row in db.execute(_EVENTS, (best,)).fetchall()] if best else []


class _Search:
    def __init__(self, db: Connection, owners: list[str], session: str | None) -> None:
        self._db, self._owners, self._session = db, owners, session
        self._messages, self._mean_size = 0, 1.0
        self._having: dict[tuple[str, ...], int] = {}

    def best(self, query: Query, limit: int) -> list[int]:
        most = min(max(fts.MOST_RANKED, limit), 2**31)
        if candidates := self._newest(query.terms, most):
            return self._ranked(self._rarest_first(query.terms)[: fts.MOST_WEIGHED], candidates)[:limit]
        # Rarest first, so that the many texts with a common word do not push out the few with a telling one.
        some: set[int] = set()
        weighed: list[Term] = []
        for term in self._rarest_first(query.loose):
            if len(weighed) >= fts.MOST_WEIGHED and len(some) >= limit:
                break
            if len(some) >= most:
                weighed.append(term)
            elif found := self._newest([term], most - len(some)):
                some.update(found)
                weighed.append(term)
        return self._ranked(weighed, some)[:limit] if some else []

    def _newest(self, terms: Sequence[Term], count: int) -> list[int]:
        conditions = [f"({' OR '.join([_HAS] * len(term.spellings))})" for term in terms] + [_OWNED]
        values: list[Any] = [value for phrase in _phrases(terms) for value in (hashes(phrase), spaced(phrase))]
        values.append(self._owners)
        if self._session is not None:
            conditions.append(_NAMED)
            values.append(digest(self._session))
        where = " AND ".join(conditions)
        statement = f"SELECT event FROM strategraph.search WHERE {where} ORDER BY event DESC LIMIT {count}"
        return [event for (event,) in self._rows(statement, values)]

    def _rarest_first(self, terms: Sequence[Term]) -> list[Term]:
        phrases = _phrases(terms)
        counts = ", ".join(["count(*) FILTER (WHERE strpos(tokens, %s) > 0)"] * len(phrases))
        # Joining to '' unpacks each text once, and not once for each phrase.
        statement = f"""SELECT count(*), coalesce(avg(size), 0)::float8, {counts} FROM (
            SELECT size, tokens || '' AS tokens FROM (
                SELECT size, tokens FROM strategraph.search WHERE {_OWNED} ORDER BY event DESC LIMIT {_SAMPLE}
            ) newest OFFSET 0
        ) sample"""
        [(self._messages, self._mean_size, *having)] = self._rows(statement, [*map(spaced, phrases), self._owners])
        self._having = dict(zip(phrases, having, strict=True))
        return sorted(terms, key=lambda term: sum(self._having[phrase] for phrase in term.spellings))

    def _ranked(self, terms: Sequence[Term], events: Collection[int]) -> list[int]:
        phrases = _phrases(terms)
        odds = ((self._messages - self._having[phrase] + 0.5) / (self._having[phrase] + 0.5) for phrase in phrases)
        weights = [max(math.log(each), 1e-6) for each in odds]
        counts = ", ".join([_COUNT] * len(phrases))
        statement = f"""SELECT event, size, {counts} FROM (
            SELECT event, size, tokens || '' AS tokens FROM strategraph.search WHERE event = ANY(%s::bigint[]) OFFSET 0
        ) candidates"""
        values = [*(spaced(phrase) for phrase in phrases for _ in range(2)), list(events)]
        scored = []
        for event, size, *times in self._rows(statement, values):
            damping = _K1 * (1 - _B + _B * (size + _TAGS) / (self._mean_size + _TAGS))
            scored.append((sum(w * n / (n + damping) for w, n in zip(weights, times, strict=True)), event))
        return [event for _, event in sorted(scored, reverse=True)]

    def _rows(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._db.execute(statement, values, prepare=False).fetchall()  # The best plan depends on the words.


def _phrases(terms: Iterable[Term]) -> list[tuple[str, ...]]:
    return [phrase for term in terms for phrase in term.spellings]
