"""What every store does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from strategraph.errors import SessionError
from strategraph.runtime.events import Data, Event

Scratch = Mapping[str, Data | None]
"""Changes to what a session keeps only in order to resume. None deletes an entry."""


class Store(ABC):
    """Holds one append-only log a session."""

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
        """The events whose sequence number is above `after`, up to `limit` of them; none for an unknown session."""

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


def busy(session: str) -> SessionError:
    return SessionError(
        f"The session {session!r} is busy with another run. Wait for that to end. If it is then "
        "unfinished, continue it with resume() or give it up with abandon()."
    )


def overtaken(session: str) -> SessionError:
    return SessionError(f"Another writer has changed the session {session!r}, so this run wrote nothing more.")


def change_scratch(entries: dict[str, Data], changes: Scratch | None) -> None:
    for key, entry in changes.items() if changes else ():
        if entry is None:
            entries.pop(key, None)
        else:
            entries[key] = entry
