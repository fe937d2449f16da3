"""The store and the task queue that clients and workers share: checking them, and waiting out the store's outages.

This does not import Temporal's SDK.
"""

import asyncio
import contextlib
import importlib.util
import os
from collections.abc import AsyncIterator

import tenacity

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError, SessionError, StoreError
from strategraph.log.store import Store
from strategraph.stores.memory import MemoryStore
from strategraph.stores.opening import open_store
from strategraph.stores.sql import UNSTORABLE

DEFAULT_QUEUE = "strategraph"
_OUTAGE_SECONDS = 300
_SECONDS_BETWEEN_TRIES = 1.0


def shared_store(where: Store | str | os.PathLike[str] | None) -> Store:
    store = open_store(where)
    if isinstance(store, MemoryStore):
        raise ConfigurationError(
            "Workers and clients cannot share a store that is in memory. Give store= or --store a postgresql:// URL, "
            "or on one machine the path of a SQLite file."
        )
    return store


def check_temporal(task_queue: str) -> None:
    if not isinstance(task_queue, str) or not task_queue.strip():
        raise ConfigurationError(f"A task queue's name is text that is not empty, not {task_queue!r:.80}.")
    if importlib.util.find_spec("temporalio") is None:
        raise ConfigurationError(needs_extra("Workers and clients need", "temporal"))


def is_outage(error: BaseException) -> bool:
    """Not a value that the store will never take."""
    return isinstance(error, StoreError) and not isinstance(error.__cause__, UNSTORABLE)


def patiently() -> tenacity.AsyncRetrying:
    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage),
        wait=tenacity.wait_random_exponential(0.2, max=5),
        stop=tenacity.stop_after_delay(_OUTAGE_SECONDS),
        reraise=True,
    )


@contextlib.asynccontextmanager
async def claimed_when_free(store: Store, name: str) -> AsyncIterator[None]:
    """Go on without the claim if another has it, and take it once that one lets go.

    A worker's claim only keeps local commands away. A frozen worker may hold it for ever, so the fence is the log.
    """
    async with contextlib.AsyncExitStack() as held:

        async def keep_trying() -> None:
            while True:
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
                with contextlib.suppress(SessionError, StoreError):
                    return await held.enter_async_context(store.claim(name))

        trying = None
        try:
            await held.enter_async_context(store.claim(name))
        except SessionError:
            trying = asyncio.create_task(keep_trying())
        try:
            yield
        finally:
            if trying:
                trying.cancel()
                await asyncio.wait([trying])
