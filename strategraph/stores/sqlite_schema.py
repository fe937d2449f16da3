"""The tables, and the steps from each version of them to the next."""

import sqlite3

from strategraph.stores.sqlite_errors import newer_format, not_ours

APPLICATION_ID = int.from_bytes(b"SGph")

# Entry n takes a file from version n to n + 1. Add to the list; never change a released entry.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE sessions (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE
        )""",
        # `id` is declared so that VACUUM keeps it, and a search index can refer to it.
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY,
            session INTEGER NOT NULL REFERENCES sessions (id),
            seq INTEGER NOT NULL,
            version INTEGER NOT NULL,
            run TEXT NOT NULL,
            scope TEXT NOT NULL,
            step INTEGER NOT NULL,
            type TEXT NOT NULL,
            time_ns INTEGER NOT NULL,
            data TEXT NOT NULL
        )""",
        "CREATE UNIQUE INDEX events_in_order ON events (session, seq)",
        """CREATE TABLE scratch (
            session INTEGER NOT NULL REFERENCES sessions (id),
            key TEXT NOT NULL,
            data TEXT NOT NULL,
            PRIMARY KEY (session, key)
        )""",
    ),
    (
        "ALTER TABLE sessions ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
        """CREATE TABLE entries (
            id INTEGER PRIMARY KEY,
            owner TEXT NOT NULL,
            key TEXT NOT NULL,
            data TEXT NOT NULL,
            UNIQUE (owner, key)
        )""",
        # The index itself is made by the first search, so that a SQLite without FTS5 can store sessions.
        "CREATE TABLE search_progress (last_event INTEGER NOT NULL)",
        "INSERT INTO search_progress VALUES (0)",
        "CREATE TABLE search_stale (event INTEGER PRIMARY KEY)",
    ),
]


def known_version(db: sqlite3.Connection, path: str) -> int:
    """The file's version, unless it is one that this release must not touch."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise newer_format(path, version, len(MIGRATIONS))
    return version


def is_marked(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def mark(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def migrate(db: sqlite3.Connection, path: str) -> None:
    """Bring a new or an older file up to date, in one transaction."""
    if known_version(db, path) == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        version = known_version(db, path)  # Another process may have been first.
        if not is_marked(db) and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise not_ours(path, "another program's SQLite database")
        for statements in MIGRATIONS[version:]:
            for statement in statements:
                db.execute(statement)
        mark(db)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
