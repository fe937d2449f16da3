"""Crossing between blocking code and the event loop."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from strategraph.errors import ConfigurationError

T = TypeVar("T")
_IDLE_SECONDS = 30.0


class _Threads:
    """Workers, and one lasting loop for blocking callers.

    The standard executor will not do: a tool that hangs past its time-out would hold one of its
    few threads for good, and keep the process from exiting.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], Callable[[], None]]] = queue.SimpleQueue()
        self.lock = threading.Lock()
        self.idle = 0
        self.loop: asyncio.AbstractEventLoop | None = None

    def submit(self, job: Callable[[], Callable[[], None]]) -> None:
        with self.lock:
            if self.idle:
                self.idle -= 1
            else:
                threading.Thread(target=self._work, name="strategraph-worker", daemon=True).start()
            self.jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                deliver = self.jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self.lock:
                    if self.idle:
                        self.idle -= 1
                        return
                continue
            with self.lock:
                self.idle += 1
            deliver()
            del deliver

    def lasting_loop(self) -> asyncio.AbstractEventLoop:
        # One for the process, because litellm's clients belong to the loop that first used them.
        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=_keep_running, args=[self.loop], name="strategraph-loop", daemon=True).start()
            return self.loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """A task's `sys.exit` stops its loop. Whoever waits for that task gets it, but only if the loop goes on."""
    while True:
        with contextlib.suppress(SystemExit):
            return loop.run_forever()


_threads = _Threads()
lasting_loop = _threads.lasting_loop
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)


async def in_thread(function: Callable[[], T]) -> T:
    """Run blocking code off the loop. If the caller is cancelled, the thread is left to finish."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def job() -> Callable[[], None]:
        result: tuple[Any, BaseException | None]
        try:
            result = context.run(function), None
        except BaseException as error:
            result = None, error

        def deliver() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
                loop.call_soon_threadsafe(lambda: None if outcome.done() else outcome.set_result(result))

        return deliver

    _threads.submit(job)
    value, error = await outcome
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from blocking code. Ctrl-C cancels it and lets it tidy up."""
    loop = _threads.lasting_loop()
    if threading.current_thread().name == "strategraph-loop":
        coroutine.close()
        raise ConfigurationError(
            "run_sync would block the run that called it. Make the node or tool async and use `await agent.run(...)`."
        )
    finished = threading.Event()

    async def watched() -> T:
        try:
            return await coroutine
        finally:
            finished.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        # Short waits, because Windows does not interrupt a long one.
        while not concurrent.futures.wait([future], timeout=0.2).done:
            pass
    except KeyboardInterrupt:
        future.cancel()
        finished.wait(5)
        raise
    return future.result()


def on_lasting_loop(coroutine: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
    """For work on a connection, which belongs to one loop and must outlive those of the runs that use it."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, _threads.lasting_loop()))


async def gather(work: Iterable[Awaitable[T]], limit: int | None = None) -> list[T]:
    """Await all, at most `limit` at once. The first error cancels the rest and is raised as it is."""
    waiting = list(work)
    slots = asyncio.Semaphore(limit or len(waiting))

    async def bounded(item: Awaitable[T]) -> T:
        async with slots:
            return await item

    tasks = [asyncio.ensure_future(bounded(item)) for item in waiting]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for item in waiting:
            if isinstance(item, Coroutine):
                item.close()
        raise
