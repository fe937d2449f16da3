"""One session of the store in memory."""

from array import array
from dataclasses import dataclass, field

from strategraph.log.events import Data, Event


@dataclass(slots=True)
class Log:
    """Only ever grows: trimming makes a new one, so a reader in another thread needs no lock."""

    events: list[Event] = field(default_factory=list)
    ids: "array[int]" = field(default_factory=lambda: array("q"))
    """For each event, its place among all that the store was given."""
    scratch: dict[str, Data] = field(default_factory=dict)
    owner: str = ""
    skipped: int = 0
    """How many sequence numbers come before the first event."""

    @property
    def last(self) -> int:
        return self.skipped + len(self.events)

    def trimmed(self, snapshot: Event, snapshot_id: int) -> "Log":
        cut = snapshot.seq - self.skipped
        events, ids = [snapshot, *self.events[cut:]], array("q", [snapshot_id, *self.ids[cut:]])
        return Log(events, ids, self.scratch, self.owner, snapshot.seq - 1)
