"""An index of texts by number in SQLite's FTS5, for the SQLite store and the one in memory."""

import contextlib
import functools
import hashlib
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Sequence

from strategraph.errors import StoreError
from strategraph.stores.search import Term, tokens

_SAMPLE = 100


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


def in_memory(holder: object) -> sqlite3.Connection:
    """An empty index for any thread, which is closed when `holder` goes."""
    require()
    db = sqlite3.connect(":memory:", check_same_thread=False)
    weakref.finalize(holder, db.close).atexit = False  # At exit, a thread may be using it.
    create(db)
    return db


def add(db: sqlite3.Connection, number: int, owner: str, session: str, text: str) -> None:
    if found := tokens(text):
        found += _tag("o", owner), _tag("s", session)
        db.execute("INSERT INTO search (rowid, tokens) VALUES (?, ?)", (number, " ".join(found)))


def remove(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM search WHERE rowid = ?", (number,))


def purge(db: sqlite3.Connection) -> None:
    """Erase the words of removed texts. Merging the index would be quicker, but can keep some."""
    db.execute("INSERT INTO search (search) VALUES ('rebuild')")


class Matcher:
    """The `search.Matcher` of some owners' texts, or of those in one of their sessions."""

    def __init__(self, db: sqlite3.Connection, owners: Collection[str], session: str | None) -> None:
        self._db = db
        self._within = _any_of(f'"{_tag("o", owner)}"' for owner in owners)
        if session is not None:
            self._within += f' AND "{_tag("s", session)}"'

    def newest(self, terms: Sequence[Term], count: int) -> list[int]:
        expression = " AND ".join([*map(_expression, terms), self._within])
        statement = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [number for (number,) in self._db.execute(statement, (expression, count)).fetchall()]

    def rarest_first(self, terms: Sequence[Term]) -> list[Term]:
        samples = {term: sample for term in terms if (sample := self.newest([term], _SAMPLE))}
        # Of two full samples, the one that reaches further back is of the rarer word.
        return sorted(samples, key=lambda term: (len(samples[term]), samples[term][-1]))

    def scores(self, terms: Sequence[Term], numbers: Collection[int], has_all: bool) -> list[tuple[float, int]]:
        expression = (" AND " if has_all else " OR ").join(map(_expression, terms))
        # The plus keeps SQLite from running the query once for each number.
        statement = f"""SELECT -bm25(search), rowid FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?
            AND +rowid IN ({",".join(map(str, numbers))})"""
        return self._db.execute(statement, (expression, min(numbers), max(numbers))).fetchall()


def _expression(term: Term) -> str:
    return _any_of(f'"{" ".join(spelling)}"' for spelling in term)  # A token never has a quote.


def _any_of(expressions: Iterable[str]) -> str:
    return f"({' OR '.join(expressions)})"


@functools.lru_cache(maxsize=1_024)
def _tag(kind: str, name: str) -> str:
    """A token that no text has, so that the index itself narrows a search to an owner or a session."""
    return f"§{kind}{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:24]}"
