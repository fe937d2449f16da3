"""What can be done to a stored session with no model and no strategy."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from strategraph.errors import ConfigurationError, SessionError
from strategraph.llm.messages import Message
from strategraph.log.events import EventType
from strategraph.log.scope import ENDED
from strategraph.log.session import Session
from strategraph.log.store import Store
from strategraph.runtime.boundaries import copied, split_at
from strategraph.runtime.journal import Journal

_TURNS_TO_CLOSE = 12
"""Of the event loop, for generators that were left by `break` to close the stream inside them."""
_holders: dict[str, tuple["asyncio.Task[Any]", asyncio.Event]] = {}
"""By session, the task of this process that has claimed it, and the sign that it has let go."""


@contextlib.asynccontextmanager
async def claimed(store: Store, name: str) -> AsyncIterator[None]:
    """The store's claim. A run that has been cancelled, as by leaving its stream, is first given time to end."""
    task, released = asyncio.current_task(), asyncio.Event()
    assert task
    holder, gone = _holders.get(name, (task, released))
    if holder is not task and holder.get_loop() is task.get_loop():
        for _ in range(_TURNS_TO_CLOSE):
            await asyncio.sleep(0)
        if holder.cancelling():
            await gone.wait()
    try:
        async with store.claim(name):
            _holders[name] = task, released
            yield
    finally:
        if _holders.get(name) == (task, released):
            _holders.pop(name, None)
        released.set()


def check_name(name: str) -> None:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > 200:
        raise ConfigurationError(f"A session's name is 1 to 200 printable characters, not {name!r:.80}.")


def must_exist(session: Session) -> Session:
    if not session.events:
        raise SessionError(f"There is no session {session.name!r} in this store. Check the name and store=.")
    return session


async def abandon(store: Store, name: str, stage_leftovers: Callable[[Journal], Awaitable[None]] | None = None) -> None:
    """Without an agent to work out the leftovers, only those that the log holds are kept."""
    check_name(name)
    async with claimed(store, name):
        session = must_exist(await Session(name, store).refreshed())
        if session.run.status not in ENDED:
            journal = Journal.continuing(session)
            if stage_leftovers:
                await stage_leftovers(journal)
            else:
                journal.add_leftovers(session.unanswered, min(session.meter.windows.values(), default=None))
            journal.close_open_calls()
            if session.run.status == "rolling back":
                warning = "[A rollback stopped halfway. Some of the calls above were undone; check before going on.]"
                journal.add_message(Message("user", warning, origin="node"))
            journal.stage(EventType.RUN_ENDED, {"status": "abandoned"})
            await journal.commit(session.scratch.clearing())


async def fork(store: Store, name: str, at: str | int | None, new_name: str | None) -> str:
    """The original is only read, so it can be forked while it runs."""
    new_name = secrets.token_hex(6) if new_name is None else new_name
    check_name(name)
    check_name(new_name)
    events = copied(split_at(must_exist(await Session(name, store).refreshed()), at)[0], new_name)
    async with store.claim(new_name):
        if await store.read(new_name, limit=1):
            raise SessionError(f"There is already a session {new_name!r}. Choose another name for the fork.")
        journal = Journal(Session(new_name, store), events[-1].run, None, events[-1].step)
        await journal.session.write(
            [*events, journal.event(EventType.FORKED, {"from": name, "at": events[-1].data["id"]})]
        )
    return new_name
