"""What became of each call's undo, kept where a session and all its forks can see it.

No log will do: a session does not know its forks, and any of them may be busy, trimmed or deleted. So the records are
entries, under an owner for each run. They hold a hash and a state, and nothing of the call. With a plain `Store`, the
logs are all there is.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from strategraph._text import digest
from strategraph.errors import SessionError
from strategraph.log.events import Event, EventType
from strategraph.log.session import Session
from strategraph.log.store import IndexedStore, Store

State = Literal["started", "failed", "done"]
_SECONDS_BETWEEN_TRIES = 0.05


def call_key(start: Event) -> str:
    """The same in a fork, which copies a `tool_started` under another session and number."""
    return digest(f"{start.run} {start.scope} {start.step} {start.time:.6f} {start.data['call_id']}")


@contextlib.asynccontextmanager
async def held(store: Store, run: str) -> AsyncIterator[dict[str, State]]:
    """The records of a run's calls, once no other rollback is at work on them."""
    async with contextlib.AsyncExitStack() as stack:
        while True:
            with contextlib.suppress(SessionError):
                await stack.enter_async_context(store.claim(f"undo\n{run}"))  # No session's name has a line break.
                break
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        entries = await store.read_entries(_owner(run)) if isinstance(store, IndexedStore) else {}
        yield {key: entry["state"] for key, entry in entries.items()}


async def record(store: Store, start: Event, state: State) -> None:
    if isinstance(store, IndexedStore):
        await store.change_entries(_owner(start.run), {call_key(start): {"state": state, "time": time.time()}})


async def in_logs(session: Session) -> dict[str, State]:
    """What its own log says, and those of the sessions that it came from. Version 0.1 kept no other record."""
    states: dict[str, State] = {}
    logs: list[Sequence[Event]] = [session.events]
    seen = {session.name}
    for events in logs:
        starts = {event.seq: event for event in events if event.type == EventType.TOOL_STARTED}
        own: dict[str, State] = {}
        for event in events:
            if event.type == EventType.FORKED and event.data["from"] not in seen:
                seen.add(event.data["from"])
                logs.append(await session.store.read(event.data["from"]))
            elif start := starts.get(event.data.get("started_seq", 0)):
                if event.type == EventType.UNDO_STARTED:
                    own[call_key(start)] = "started"
                elif event.type == EventType.UNDO_FINISHED:
                    own[call_key(start)] = "failed" if event.data["is_error"] else "done"
        states |= {key: state for key, state in own.items() if states.get(key, "failed") == "failed"}
    return states


def _owner(run: str) -> str:
    return f"undo:{run}"
