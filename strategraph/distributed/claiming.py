"""A worker's claim only keeps local commands away. A frozen worker may hold it for ever, so the fence is the log."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from strategraph.errors import SessionError, StoreError
from strategraph.log.store import Store

_SECONDS_BETWEEN_TRIES = 1.0


@contextlib.asynccontextmanager
async def claimed_when_free(store: Store, name: str) -> AsyncIterator[None]:
    """Go on without the claim if another has it, and take it once that one lets go."""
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
