"""The store that keeps sessions in PostgreSQL. docs/storage.md says what survives what."""

import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from strategraph.log.events import Data, Event
from strategraph.log.store import Hit, Scratch, Store
from strategraph.stores import postgres_entries, postgres_index, postgres_log, postgres_search, rows, words
from strategraph.stores.postgres_claims import Claims
from strategraph.stores.postgres_connection import Connector
from strategraph.stores.postgres_errors import damaged
from strategraph.stores.postgres_pool import Pool, Work

T = TypeVar("T")
_CONNECTIONS = 8


class PostgresStore(Store):
    """Keeps logs in a database, which processes on any number of machines may use at once.

    Args:
        url: As libpq takes it. No connection is made until the store is used.
        create: Whether to make the tables if they are missing.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        connect = Connector(url, create)
        self._place = connect.place
        self._pool, self._claims_pool = Pool(connect, _CONNECTIONS), Pool(connect, 1)
        self._claims = Claims(self._claims_pool)
        for pool in (self._pool, self._claims_pool):
            weakref.finalize(self, pool.close)

    def __repr__(self) -> str:
        return f"PostgresStore({self._place!r})"

    def close(self) -> None:
        """Disconnect now, rather than when the store is collected. The next use connects again."""
        self._pool.close()
        self._claims_pool.close()

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        await self._pool.run(postgres_log.writing(session, expected_seq, None, events, scratch), writes=True)

    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        await self._pool.run(postgres_log.writing(session, expected_seq, snapshot, events, None), writes=True)

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return await self._read(lambda db: postgres_log.read(db, session, after, limit))

    async def last_events(self) -> list[Event]:
        return await self._read(postgres_log.last_events)

    async def read_scratch(self, session: str) -> dict[str, Data]:
        return await self._read(lambda db: postgres_log.read_scratch(db, session))

    async def owners(self) -> dict[str, str]:
        return await self._read(postgres_log.owners)

    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        parsed, names = words.parse(query), list(map(rows.escaped, owners))
        if not parsed.terms or not names or limit <= 0:
            return []
        while await self._read(lambda db: postgres_index.catch_up(db, names)):
            pass
        return await self._read(lambda db: postgres_search.find(db, parsed, names, session, limit))

    async def read_entries(self, owner: str) -> dict[str, Data]:
        return await self._read(lambda db: postgres_entries.read(db, owner))

    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        with rows.storing("A memory entry"):
            texts = {key: None if entry is None else rows.to_json(entry) for key, entry in changes.items()}
        await self._pool.run(lambda db: postgres_entries.change(db, owner, texts), writes=True)

    async def entry_owners(self) -> list[str]:
        return await self._read(postgres_entries.owners)

    def claim(self, session: str) -> AbstractAsyncContextManager[None]:
        return self._claims.holding(session)

    async def delete(self, session: str) -> None:
        async with self.claim(session):
            await self._pool.run(lambda db: postgres_log.delete(db, session), writes=True)

    async def _read(self, fetch: Work[T]) -> T:
        try:
            return await self._pool.run(fetch)
        except (ValueError, TypeError, RecursionError) as error:
            raise damaged(self._place, error) from error
