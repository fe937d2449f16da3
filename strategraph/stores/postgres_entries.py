"""The statements for memory entries. Each is a transaction by itself, and safe to repeat."""

import json
from collections.abc import Mapping

from strategraph.log.events import Data
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.rows import escaped, to_json, unescaped

_CHANGE = """WITH changes AS (SELECT c->>0 AS key, c->>1 AS data FROM jsonb_array_elements(%(changes)s::jsonb) c),
    removed AS (
        DELETE FROM strategraph.entries WHERE owner = %(owner)s AND key IN (SELECT key FROM changes WHERE data IS NULL)
    )
    INSERT INTO strategraph.entries (owner, key, data) SELECT %(owner)s, key, data FROM changes WHERE data IS NOT NULL
    ON CONFLICT (owner, key) DO UPDATE SET data = excluded.data"""


def read(db: Connection, owner: str) -> dict[str, Data]:
    found = db.execute("SELECT key, data FROM strategraph.entries WHERE owner = %s ORDER BY id", (escaped(owner),))
    return {unescaped(key): json.loads(data) for key, data in found.fetchall()}


def owners(db: Connection) -> list[str]:
    return sorted(unescaped(owner) for (owner,) in db.execute("SELECT DISTINCT owner FROM strategraph.entries"))


def change(db: Connection, owner: str, texts: Mapping[str, str | None]) -> None:
    changes = to_json([(escaped(key), text) for key, text in texts.items()])
    db.execute(_CHANGE, {"owner": escaped(owner), "changes": changes})
