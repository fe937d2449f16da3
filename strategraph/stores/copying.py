"""Copying from one store to another, in steps that are each safe to repeat."""

from collections.abc import Sequence
from enum import StrEnum

from strategraph.errors import SessionError
from strategraph.log.events import Event, EventType
from strategraph.log.store import IndexedStore
from strategraph.stores.sql import to_row


class Outcome(StrEnum):
    """What became of one session, in the words that the command prints."""

    COPIED = "copied"
    EXTENDED = "brought up to date"
    PRESENT = "already there"
    DIFFERENT = "different in the target"
    BUSY = "in use"


async def copy_session(source: IndexedStore, target: IndexedStore, name: str) -> Outcome:
    """The target's log only ever grows, and does so in one write."""
    try:
        async with source.claim(name):  # So that the scratch belongs to these events.
            events, scratch = await source.read(name), await source.read_scratch(name)
        async with target.claim(name):
            there = await target.read(name)
            if not events:  # Deleted since it was listed.
                return Outcome.PRESENT
            if there and not _agree(events, there):
                return Outcome.DIFFERENT
            last = there[-1].seq if there else 0
            if last >= events[-1].seq:
                return Outcome.PRESENT
            changes = {**dict.fromkeys(await target.read_scratch(name)), **scratch}
            if not there and events[0].type == EventType.SNAPSHOT:
                await target.append(name, 0, [], changes)  # First, since a session without events is not yet there.
                await target.trim(name, 0, events[0], events[1:])
            else:
                await target.append(name, last, [event for event in events if event.seq > last], changes)
            return Outcome.EXTENDED if there else Outcome.COPIED
    except SessionError:
        return Outcome.BUSY


async def copy_entries(source: IndexedStore, target: IndexedStore) -> tuple[int, int]:
    """How many were copied, and how many the target had already, as new or newer."""
    copied = kept = 0
    for owner in await source.entry_owners():
        entries, there = await source.read_entries(owner), await target.read_entries(owner)
        newer = {
            key: entry
            for key, entry in entries.items()
            if key not in there or entry.get("time", 0) > there[key].get("time", 0)
        }
        if newer:
            await target.change_entries(owner, newer)
        if not owner.startswith("undo:"):  # Those record undone calls, and are no memory.
            copied, kept = copied + len(newer), kept + len(entries) - len(newer)
    return copied, kept


def _agree(ours: Sequence[Event], theirs: Sequence[Event]) -> bool:
    """Whether they have events in common, and no others where they overlap. Either may have been trimmed."""
    by_seq = {event.seq: event for event in theirs}
    pairs = [(event, by_seq[event.seq]) for event in ours if event.seq in by_seq]
    pairs = [(a, b) for a, b in pairs if (a.type == EventType.SNAPSHOT) == (b.type == EventType.SNAPSHOT)]
    return bool(pairs) and all(to_row(a, a.seq) == to_row(b, b.seq) for a, b in pairs)
