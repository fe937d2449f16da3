"""An FTS5 index of texts by number, and how it ranks them."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Collection, Iterable

from strategraph.errors import StoreError
from strategraph.stores.words import Query, Term, tokens

# BM25 costs time for each text that it scores, and reads the whole list of texts of each word that it weighs.
MOST_RANKED = 1_000
MOST_WEIGHED = 4
_SAMPLE = 100
_NEWEST = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"


@functools.cache
def available() -> bool:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        try:
            create(db)
        except sqlite3.OperationalError:
            return False
    return True


def require() -> None:
    if not available():
        raise StoreError(
            f"Search needs SQLite's FTS5 extension, and this Python's SQLite ({sqlite3.sqlite_version}) was built "
            "without it. Use a Python that has it, such as python.org's. Sessions are stored either way."
        )


def create(db: sqlite3.Connection) -> None:
    # The table keeps each text's tokens. Without them, removing a text would need the very same tokens again,
    # and a Python with newer Unicode tables would corrupt the index.
    db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (tokens, tokenize = 'ascii')")


def add(db: sqlite3.Connection, number: int, owner: str, session: str, text: str) -> None:
    if found := tokens(text):
        found += _tag("o", owner), _tag("s", session)
        db.execute("INSERT INTO search (rowid, tokens) VALUES (?, ?)", (number, " ".join(found)))


def remove(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM search WHERE rowid = ?", (number,))


def purge(db: sqlite3.Connection) -> None:
    """Erase the words of removed texts. Merging the index would be quicker, but can keep some."""
    db.execute("INSERT INTO search (search) VALUES ('rebuild')")


def best(db: sqlite3.Connection, query: Query, owners: Collection[str], session: str | None, limit: int) -> list[int]:
    """The numbers of the best texts, the best first. Of equals, the higher number comes first."""
    if not query.terms or not owners or limit <= 0:
        return []
    within = _any_of(f'"{_tag("o", owner)}"' for owner in owners)
    if session is not None:
        within += f' AND "{_tag("s", session)}"'
    most = min(max(MOST_RANKED, limit), 2**31)

    def newest(expression: str, count: int) -> list[int]:
        return [number for (number,) in db.execute(_NEWEST, (f"{expression} AND {within}", count)).fetchall()]

    def rarest_first(terms: Iterable[Term]) -> list[str]:
        samples = {word: sample for word in map(_expression, terms) if (sample := newest(word, _SAMPLE))}
        # Of two full samples, the one that reaches further back is of the rarer word.
        return sorted(samples, key=lambda word: (len(samples[word]), samples[word][-1]))

    if candidates := newest(" AND ".join(map(_expression, query.terms)), most):
        words = rarest_first(query.terms) if len(query.terms) > MOST_WEIGHED else list(map(_expression, query.terms))
        return _ranked(db, " AND ".join(words[:MOST_WEIGHED]), candidates)[:limit]
    # Rarest first, so that the many texts with a common word do not push out the few with a telling one.
    some: set[int] = set()
    for count, word in enumerate(words := rarest_first(query.loose), 1):
        some.update(newest(word, most - len(some)))
        if len(some) >= most or (count >= MOST_WEIGHED and len(some) >= limit):
            words = words[: max(count, MOST_WEIGHED)]
            break
    return _ranked(db, _any_of(words), some)[:limit] if some else []


def _ranked(db: sqlite3.Connection, expression: str, numbers: Collection[int]) -> list[int]:
    # The plus keeps SQLite from running the query once for each number.
    statement = f"""SELECT rowid, bm25(search) FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?
        AND +rowid IN ({",".join(map(str, numbers))})"""
    scored = db.execute(statement, (expression, min(numbers), max(numbers))).fetchall()
    return [number for number, _ in sorted(scored, key=lambda row: (row[1], -row[0]))]


def _expression(term: Term) -> str:
    return _any_of(f'"{" ".join(spelling)}"' for spelling in term.spellings)  # A token never has a quote.


def _any_of(expressions: Iterable[str]) -> str:
    return f"({' OR '.join(expressions)})"


@functools.lru_cache(maxsize=1_024)
def _tag(kind: str, name: str) -> str:
    """A token that no text has, so that the index itself narrows a search to an owner or a session."""
    return f"§{kind}{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:24]}"
