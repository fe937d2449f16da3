"""Watching a run as it happens."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Generic, Self

from strategraph.errors import SessionError
from strategraph.log.events import Event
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
        return _Events(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cancel()

    async def _cancel(self) -> None:
        if self._task:
            _cancel(self._task)
            await asyncio.gather(self._task, return_exceptions=True)


class _Events:
    """Not a generator, which would be closed only some time after a `break`, with the session busy until then."""

    def __init__(self, stream: RunStream[Any]) -> None:
        self._stream = stream
        self._queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task: asyncio.Task[Any] | None = None
        self._ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._task is None:
            queue = self._queue
            self._task = self._stream._task = asyncio.create_task(self._stream._begin(queue.put_nowait))
            self._task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            if not self._ended and (event := await self._queue.get()):
                return event
        except asyncio.CancelledError:
            await self.aclose()
            raise
        self._ended = True
        self._task.result()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._stream._cancel()

    def __del__(self) -> None:
        if self._task and not self._task.get_loop().is_closed():
            _cancel(self._task)
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody is left to tell.


def _cancel(task: "asyncio.Task[Any]") -> None:
    if not task.cancelling():
        task.cancel()
