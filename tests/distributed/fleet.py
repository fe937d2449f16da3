"""Workers and a client for one test."""

import asyncio
import contextlib
import inspect
import secrets

from strategraph.distributed import Client, serve


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (found := await value if inspect.isawaitable(value := condition()) else value):
            await asyncio.sleep(0.02)
    return found


class Fleet:
    """A task queue and a store of one test's own, with workers in this process."""

    def __init__(self, address, store):
        self.address, self.store, self.queue = address, store, f"queue-{secrets.token_hex(4)}"
        self.client = Client(store, temporal=address, task_queue=self.queue)
        self.options = ["--temporal", address, "--task-queue", self.queue]

    @contextlib.asynccontextmanager
    async def worker(self, agent, **settings):
        stop = asyncio.Event()
        settings = {"store": self.store, "temporal": self.address, "heartbeat_timeout": 3} | settings
        serving = asyncio.create_task(serve(agent, task_queue=self.queue, stop=stop, **settings))
        try:
            async with asyncio.timeout(60):
                yield stop
        finally:
            stop.set()
            await serving

    async def events(self, session, *types):
        return [event for event in await self.client.store.read(session) if not types or event.type in types]

    async def workflow(self, session):
        temporal = await self.client._connected()  # noqa: SLF001
        return temporal.get_workflow_handle(f"{self.queue}/{session}")

    async def workflow_ends(self, session):
        async with asyncio.timeout(60):
            return await (await self.workflow(session)).result()
