"""What every store does."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from strategraph.errors import SessionError, StoreError
from strategraph.log.events import Data, Event, EventType

Scratch = Mapping[str, Data | None]
"""Changes to what a session keeps only in order to resume. None deletes an entry."""
NAME_AN_OWNER = frozenset({EventType.MEMORY_OPENED, EventType.SNAPSHOT})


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


class Store(ABC):
    """Holds one append-only log a session."""

    def _new_name(self) -> str:
        """For the session of a run that was given none."""
        return secrets.token_hex(6)

    def _run_ended(self, session: str, status: str, result: object) -> None:  # noqa: B027
        """Told of the run that began such a session, so that a store in memory can let it go in time."""

    @abstractmethod
    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        """Add all the events and change the scratch entries, or do nothing.

        Raises `SessionError` unless the log's last sequence number is `expected_seq` (0 if it is new).
        If the caller is cancelled, the write has either happened or never will by the time that this raises.
        """

    @abstractmethod
    async def read(self, session: str, after: int = 0, limit: int | None = None) -> list[Event]:
        """The events whose sequence number is above `after`, up to `limit` of them; none for an unknown session.

        A trimmed log starts with its snapshot, whose number can be above 1.
        """

    @abstractmethod
    async def last_events(self) -> list[Event]:
        """The last event of each session, the most recent first."""

    @abstractmethod
    async def read_scratch(self, session: str) -> dict[str, Data]:
        """The value in flight and the raw tool output of an unfinished run."""

    @abstractmethod
    def claim(self, session: str) -> AbstractAsyncContextManager[None]:
        """Be the session's only writer while inside. Raises `SessionError` if there is another."""

    @abstractmethod
    async def delete(self, session: str) -> None:
        """Remove a session for good."""

    @abstractmethod
    async def trim(self, session: str, expected_seq: int, snapshot: Event | None, events: Sequence[Event] = ()) -> None:
        """Put `snapshot` in place of all events up to its `seq`, and append `events`; or do nothing.

        Raises `SessionError` as `append` does. A log that is new (`expected_seq` 0) can begin with a snapshot.
        """

    @abstractmethod
    async def owners(self) -> dict[str, str]:
        """By session, the project and user whose memory it belongs to, or "" if it never used memory."""

    @abstractmethod
    async def search(
        self, query: str, owners: Collection[str], session: str | None = None, limit: int = 10
    ) -> list[Hit]:
        """The messages that best match any text, the best first, among the sessions of these owners."""

    @abstractmethod
    async def read_entries(self, owner: str) -> dict[str, Data]:
        """An owner's memory entries by id."""

    @abstractmethod
    async def change_entries(self, owner: str, changes: Mapping[str, Data | None]) -> None:
        """Write all these entries, or none. None deletes one."""

    @abstractmethod
    async def entry_owners(self) -> list[str]:
        """The owners that have an entry."""


def owner_in(events: Sequence[Event]) -> str | None:
    """The owner that these events give their session, if they name one. The first that is named stands."""
    for event in events:
        if event.type in NAME_AN_OWNER and event.data.get("owner"):
            return str(event.data["owner"])
    return None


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
