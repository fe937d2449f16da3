"""Runs that outlive their connections: started once, followed by any number of readers, stopped or drained."""

import asyncio
import logging
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
MOST_UNREAD = 2_000
_SECONDS_TO_STOP = 5.0


class FellBehind(Exception):
    """The reader's unread items were dropped. It can catch up from how things now stand, with a new reader."""


class Reader(Generic[Item]):
    """What a run has published since `follow`, and one client has yet to read."""

    def __init__(self, ended: bool) -> None:
        self._unread: list[Item] = []
        self._news = asyncio.Event()
        self._ended, self._fell_behind = ended, False

    async def read(self, seconds: float | None = None) -> list[Item] | None:
        """All that is unread, waiting this long for some. None once the run has ended and all has been read."""
        if not (self._unread or self._ended or self._fell_behind):
            self._news.clear()
            try:
                async with asyncio.timeout(seconds):
                    await self._news.wait()
            except TimeoutError:
                return []
        if self._fell_behind:
            raise FellBehind
        items, self._unread = self._unread, []
        return items or None

    def add(self, items: tuple[Item, ...]) -> None:
        if self._fell_behind or len(self._unread) >= MOST_UNREAD:
            self._unread, self._fell_behind = [], True
        else:
            self._unread += items
        self._news.set()

    def end(self) -> None:
        self._ended = True
        self._news.set()


class Run(Generic[Item]):
    """Work in a task of its own, which never waits for a reader."""

    def __init__(self, work: "Callable[[Run[Item]], Coroutine[Any, Any, object]]") -> None:
        self._readers: weakref.WeakSet[Reader[Item]] = weakref.WeakSet()  # One that is dropped needs no goodbye.
        self.task = asyncio.create_task(work(self))
        self.task.add_done_callback(self._ended)

    def publish(self, *items: Item) -> None:
        for reader in self._readers if items else ():
            reader.add(items)

    def follow(self) -> Reader[Item]:
        self._readers.add(reader := Reader[Item](self.task.done()))
        return reader

    async def wait(self) -> None:
        """Until it has ended. To cancel the waiting does not cancel the run."""
        await asyncio.wait([self.task])

    async def stop(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task], timeout=_SECONDS_TO_STOP)

    def _ended(self, task: "asyncio.Task[object]") -> None:
        if not task.cancelled() and task.exception():
            logging.getLogger("strategraph").error("a run's task failed", exc_info=task.exception())
        for reader in self._readers:
            reader.end()


class Draining(Exception):
    """The server is shutting down, and starts nothing more."""


class Runs(Generic[Item]):
    """Those under way in this process, one for each name. Nothing is kept of one that has ended."""

    def __init__(self) -> None:
        self._runs: dict[str, Run[Item]] = {}
        self.draining = False

    def get(self, name: str) -> Run[Item] | None:
        run = self._runs.get(name)
        return None if run is None or run.task.done() else run

    def start(self, name: str, work: Callable[[Run[Item]], Coroutine[Any, Any, object]]) -> Run[Item]:
        """The work begins at the caller's next wait, so a reader that is made before then misses nothing."""
        if self.draining:
            raise Draining
        if self.get(name):
            raise ValueError(f"{name!r} is running already. Follow that run, or wait for it.")
        run = self._runs[name] = Run(work)
        run.task.add_done_callback(lambda _: self._runs.get(name) is run and self._runs.pop(name))
        return run

    async def drain(self, seconds: float) -> None:
        """Start nothing more, give the runs this long to end, and stop the rest."""
        self.draining = True
        if runs := list(self._runs.values()):
            await asyncio.wait([run.task for run in runs], timeout=seconds)
            await asyncio.gather(*(run.stop() for run in runs))
