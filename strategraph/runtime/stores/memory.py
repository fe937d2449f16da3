"""The default store."""

import contextlib
import threading
from collections.abc import AsyncIterator, Sequence

from strategraph.runtime.events import Data, Event
from strategraph.runtime.stores.base import Scratch, Store, busy, change_scratch, overtaken


class MemoryStore(Store):
    """Keeps logs in this process, until `delete` or until the store itself goes."""

    def __init__(self) -> None:
        self._sessions: dict[str, tuple[list[Event], dict[str, Data]]] = {}
        self._claimed: set[str] = set()
        self._lock = threading.Lock()  # `run` and `run_sync` use different threads.

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        with self._lock:
            log, kept = stored = self._sessions.get(session) or ([], {})
            if len(log) != expected_seq:
                raise overtaken(session)
            self._sessions[session] = stored
            log.extend(events)
            change_scratch(kept, scratch)

    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return self._sessions.get(session, ([], {}))[0][after : None if limit is None else after + limit]

    async def last_events(self) -> list[Event]:
        with self._lock:
            return sorted((log[-1] for log, _ in self._sessions.values() if log), key=lambda event: -event.time)

    async def read_scratch(self, session: str) -> dict[str, Data]:
        return dict(self._sessions.get(session, ([], {}))[1])

    @contextlib.asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        with self._lock:
            if session in self._claimed:
                raise busy(session)
            self._claimed.add(session)
        try:
            yield
        finally:
            self._claimed.discard(session)

    async def delete(self, session: str) -> None:
        async with self.claim(session):
            self._sessions.pop(session, None)
