"""Watching a run as it happens."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from typing import Any, Generic, Self

from strategraph.errors import SessionError
from strategraph.runtime.events import Event
from strategraph.runtime.journal import Listener
from strategraph.runtime.result import Output, RunResult


class RunStream(Generic[Output]):
    """A run's events: iterate with `async for`, then read `result`.

    The run starts with the iteration. Leaving the loop early cancels it; inside `async with`, that
    has happened by the time the block ends.
    """

    def __init__(self, begin: Callable[[Listener], Coroutine[Any, Any, RunResult[Output]]]) -> None:
        self._begin = begin
        self._task: asyncio.Task[RunResult[Output]] | None = None

    @property
    def result(self) -> RunResult[Output]:
        """The result, once the iteration has ended."""
        if self._task is None or not self._task.done() or self._task.cancelled():
            raise SessionError("The run has not finished. Iterate over the stream to its end first.")
        return self._task.result()

    def __aiter__(self) -> AsyncIterator[Event]:
        if self._task is not None:
            raise SessionError("A stream can be read once. Its events are in stream.result.events.")
        return self._events()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cancel()

    async def _events(self) -> AsyncGenerator[Event, None]:
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task = asyncio.create_task(self._begin(queue.put_nowait))
        self._task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            self._task.result()
        finally:
            await self._cancel()

    async def _cancel(self) -> None:
        if self._task:
            if not self._task.cancelling():
                self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
