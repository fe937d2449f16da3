"""What a store does: `Store` keeps the logs, and `IndexedStore` adds what memory needs."""

import contextlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass

from strategraph.errors import ConfigurationError, SessionError, StoreError
from strategraph.log.events import Data, Event, EventType

Scratch = Mapping[str, Data | None]
"""Changes to what a session keeps only in order to resume. None deletes an entry."""
_NAME_AN_OWNER = frozenset({EventType.MEMORY_OPENED, EventType.SNAPSHOT})
# Not on the store, so that a subclass need not call our `__init__`.
_claims: dict[tuple[int, str], object] = {}


class Store(ABC):
    """Keeps one append-only log a session, which is enough to run, resume, fork and roll back.

    A store of your own implements the five abstract methods, and `strategraph.testing.check_store` tests it.
    `dataclasses.asdict(event)` is ready for `json.dumps`, and `Event(**fields)` is the way back. Keep its `time`
    exact, and the keys of its `data` in order. Raise `StoreError` when the database fails, so that the run can resume.
    """

    @abstractmethod
    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        """Add all the events and change the scratch entries, or do nothing. None in `scratch` deletes an entry.

        Entries that are left out stay. Return only after the commit, since a tool starts as soon as this returns.
        Raises `SessionError` unless the log's last sequence number is `expected_seq` (0 if it is new).
        If the caller is cancelled, the write has either happened or never will by the time that this raises.
        """

    @abstractmethod
    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        """The events whose sequence number is above `after`, up to `limit` of them; none for an unknown session."""

    @abstractmethod
    async def read_scratch(self, session: str) -> dict[str, Data]:
        """The session's scratch entries: the value in flight and the raw tool output of an unfinished run."""

    @abstractmethod
    async def last_events(self) -> list[Event]:
        """The last event of each session, the most recent first."""

    @abstractmethod
    async def delete(self, session: str) -> None:
        """Remove a session's events and scratch, if it has any. Done under `claim`, so it refuses one in use."""

    def claim(self, session: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Be the session's only writer while inside. Raises `SessionError` at once if there is another.

        This one excludes the other users of this object. Override it in a store that processes share.
        """
        return _claim_in_process(self, session)

    def new_name(self) -> str:
        """A name for the session of a run that was given none."""
        return secrets.token_hex(6)

    def run_ended(self, session: str, status: str, result: object) -> None:  # noqa: B027
        """Called when the run that got its session from `new_name` stops, so that a store can let such sessions go."""


@dataclass(frozen=True)
class Hit:
    """A message that a search found.

    Attributes:
        session: The session that has it.
        seq: Its event's sequence number.
        handle: Its handle there, such as "m12".
        role: "user", "assistant", "tool" or "system".
        time: When it was written, in Unix seconds.
        snippet: One line of its text, around the match.
    """

    session: str
    seq: int
    handle: str
    role: str
    time: float
    snippet: str


class IndexedStore(Store):
    """A store that memory can use: it also searches messages, keeps entries and trims logs.

    A session's owner is `data["owner"]` of its first `memory_opened` or `snapshot` event that names one.
    """

    @abstractmethod
    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        """Put `snapshot` in place of all events up to its `seq`, and append `events`; or do nothing.

        Raises `SessionError` as `append` does, and `StoreError` for a snapshot outside the log. From then on
        `read` starts with the snapshot. A log that is new (`expected_seq` 0) can begin with one at any number.
        """

    @abstractmethod
    async def owners(self) -> dict[str, str]:
        """By session, the project and user whose memory it belongs to, or "" if it never used memory."""

    @abstractmethod
    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        """The messages that best match any text, the best first, among the sessions of these owners.

        Our stores search messages in every scope, but not repairs or calls to `recall` and the memory tools. The parts
        of a path or a name must stand together, in order. If no message has all the words, matches are taken from the
        rarest word first. A long query is scored by its rarest words, usually four. Of equals, the newer comes first.

        All our stores find the same messages, but may order them differently. For word frequencies, SQLite counts
        every owner's messages, and PostgreSQL these owners' newest 5,000.
        """

    @abstractmethod
    async def read_entries(self, owner: str) -> dict[str, Data]:
        """An owner's memory entries by id, in the order of their first writing."""

    @abstractmethod
    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        """Write all these entries, or none. None deletes one."""

    @abstractmethod
    async def entry_owners(self) -> list[str]:
        """The owners that have an entry."""


@contextlib.asynccontextmanager
async def _claim_in_process(store: Store, session: str) -> AsyncIterator[None]:
    key, token = (id(store), session), object()
    if _claims.setdefault(key, token) is not token:  # Atomic among threads.
        raise busy(session)
    try:
        yield
    finally:
        del _claims[key]


def indexed(store: Store) -> IndexedStore:
    """The store, for code that needs more of it than the logs."""
    if not isinstance(store, IndexedStore):
        raise ConfigurationError(
            f"Memory needs a store that can search and keep entries, and {type(store).__name__} keeps only logs. "
            "Give store= a path or a postgresql:// URL, or make your store a subclass of strategraph.IndexedStore."
        )
    return store


def owner_in(events: Sequence[Event]) -> str:
    """The owner that these events give their session, or "" if they name none. The first that is named stands."""
    for event in events:
        if event.type in _NAME_AN_OWNER and event.data.get("owner"):
            return str(event.data["owner"])
    return ""


def check_snapshot(session: str, snapshot: Event, first: int, last: int) -> None:
    """Refuse what would leave a gap in a log that runs from `first` to `last` (0 if it is new)."""
    if snapshot.type != EventType.SNAPSHOT:
        raise StoreError(f"Cannot trim the session {session!r} to a {snapshot.type!r} event. Give a snapshot event.")
    if snapshot.seq < max(first, 1) or 0 < last < snapshot.seq:
        raise StoreError(
            f"Cannot trim the session {session!r} at {snapshot.seq}: its log runs from {first} to {last}. "
            "Give the snapshot the number of the last event that it replaces."
        )


def busy(session: str) -> SessionError:
    return SessionError(
        f"The session {session!r} is busy with another run. Wait for that to end. If it is then "
        "unfinished, continue it with resume() or give it up with abandon()."
    )


def overtaken(session: str) -> SessionError:
    return SessionError(f"Another writer has changed the session {session!r}, so this run wrote nothing more.")
