"""A PostgreSQL store's tables, and the function that writes to a log.

The tables are those that sqlite_file.py describes, with `version` added and no `search_stale`. `search` holds each
message's tokens under a GIN index of their hashes, and `search_progress` has a row for each session.
"""

from typing import Any

import psycopg

from strategraph.errors import StoreError

Connection = psycopg.Connection[tuple[Any, ...]]
_VERSION = 1

# Text and not jsonb, which refuses NUL and lone surrogates, and reorders keys.
_TABLES = """
CREATE SCHEMA strategraph;
CREATE TABLE strategraph.version (version integer NOT NULL);
INSERT INTO strategraph.version VALUES (1);
CREATE TABLE strategraph.sessions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    name text NOT NULL,
    owner text NOT NULL DEFAULT '',
    first_seq bigint NOT NULL DEFAULT 1,
    last_seq bigint NOT NULL DEFAULT 0,
    last_write bigint
) WITH (fillfactor = 80);
CREATE INDEX ON strategraph.sessions (owner);
CREATE TABLE strategraph.events (
    id bigint GENERATED ALWAYS AS IDENTITY,
    session bigint NOT NULL REFERENCES strategraph.sessions ON DELETE CASCADE,
    seq bigint NOT NULL,
    version bigint NOT NULL,
    step bigint NOT NULL,
    time_ns bigint NOT NULL,
    write bigint NOT NULL,
    run text NOT NULL,
    scope text NOT NULL,
    type text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE TABLE strategraph.scratch (
    id bigint GENERATED ALWAYS AS IDENTITY,
    session bigint REFERENCES strategraph.sessions ON DELETE CASCADE,
    key text NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (session, id)
);
CREATE TABLE strategraph.entries (
    id bigint GENERATED ALWAYS AS IDENTITY,
    owner text,
    key text,
    data text NOT NULL,
    PRIMARY KEY (owner, key)
);
CREATE TABLE strategraph.search (
    event bigint PRIMARY KEY,
    session bigint NOT NULL,
    seq bigint NOT NULL,
    size integer NOT NULL,
    hashes integer[] NOT NULL,
    tokens text NOT NULL,
    UNIQUE (session, seq),
    FOREIGN KEY (session, seq) REFERENCES strategraph.events ON DELETE CASCADE
);
CREATE INDEX ON strategraph.search USING gin (hashes) WITH (gin_pending_list_limit = 256);
CREATE TABLE strategraph.search_progress (
    session bigint PRIMARY KEY REFERENCES strategraph.sessions ON DELETE CASCADE,
    seq bigint NOT NULL
);
"""

# A whole append or trim is one statement, so a client that freezes is never holding the session's row.
# It gives 0 if the write is in the log, -1 if another writer came first, or the log's first number if `cut` is outside.
_WRITE = """
CREATE FUNCTION strategraph.write(
    its_digest bytea, its_name text, expected bigint, token bigint, its_owner text, cut bigint,
    added jsonb, changes jsonb
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    head strategraph.sessions;
BEGIN
    IF expected = 0 THEN
        IF cut < 1 THEN RETURN 1; END IF;
        INSERT INTO strategraph.sessions (digest, name) VALUES (its_digest, its_name) ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO head FROM strategraph.sessions WHERE digest = its_digest FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN -1; END IF;
    IF head.last_write = token THEN RETURN 0; END IF;
    IF head.last_seq <> expected THEN
        PERFORM FROM strategraph.events
            WHERE session = head.id AND seq IN (expected + 1, cut) AND write = token;
        RETURN CASE WHEN FOUND THEN 0 ELSE -1 END;
    END IF;
    IF cut IS NOT NULL THEN
        IF cut < head.first_seq OR (expected > 0 AND cut > expected) THEN RETURN head.first_seq; END IF;
        DELETE FROM strategraph.events WHERE session = head.id AND seq <= cut;
    END IF;
    INSERT INTO strategraph.events (session, seq, version, run, scope, step, type, time_ns, data, write)
        SELECT head.id, (e->>0)::bigint, (e->>1)::bigint, e->>2, e->>3, (e->>4)::bigint, e->>5, (e->>6)::bigint,
            e->>7, token
        FROM jsonb_array_elements(added) e;
    IF changes <> '[]' THEN
        DELETE FROM strategraph.scratch
            WHERE session = head.id AND key IN (SELECT c->>0 FROM jsonb_array_elements(changes) c);
        INSERT INTO strategraph.scratch (session, key, data)
            SELECT head.id, c->>0, c->>1 FROM jsonb_array_elements(changes) c WHERE c->>1 IS NOT NULL;
    END IF;
    UPDATE strategraph.sessions SET
        first_seq = coalesce(cut, first_seq),
        last_seq = greatest(expected, (added->-1->>0)::bigint),
        last_write = token,
        owner = CASE owner WHEN '' THEN its_owner ELSE owner END
    WHERE id = head.id;
    RETURN 0;
END $$;
"""

# The form with two numbers, which the claims' single numbers cannot collide with.
_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'SGph')}, 0)"
_EXISTS = "SELECT FROM pg_tables WHERE schemaname = 'strategraph' AND tablename = 'version'"


def create_tables(db: Connection, place: str, create: bool) -> None:
    """Make them, in one transaction, if they are missing and `create` allows."""
    if _has_tables(db, place):
        return
    if not create:
        raise StoreError(f"There is no store at {place}. Check the database's name, or run an agent on it first.")
    with db.transaction():
        db.execute(_LOCK)
        if not _has_tables(db, place):  # Another process may have been first.
            db.execute(_TABLES + _WRITE)


def _has_tables(db: Connection, place: str) -> bool:
    if not db.execute(_EXISTS).rowcount:
        return False
    version: int = db.execute("SELECT coalesce(max(version), 0) FROM strategraph.version").fetchall()[0][0]
    if version > _VERSION:
        raise StoreError(
            f"The store at {place} is in a newer format ({version}; this release reads up to {_VERSION}). "
            "Upgrade strategraph to open it."
        )
    return version > 0
