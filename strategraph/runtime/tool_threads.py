"""Sync tools in threads, which cannot be stopped and so may outlive their call."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any

from strategraph._threads import in_thread

_left_running: dict[str, list["ToolThread"]] = {}
"""By session, for the whole process: the next call may come from another agent, on another loop."""
_lock = threading.Lock()


class ToolThread:
    def __init__(self, session: str, function: Callable[..., Any]) -> None:
        self._session = session
        self._function = function
        self.outcome: concurrent.futures.Future[Any] | None = None

    async def earlier_calls_end(self, seconds: float) -> bool:
        """Wait for the session's calls of this tool that timed out or were cancelled. False if one still runs."""
        earlier = [each for each in _left_running.get(self._session, ()) if each._function == self._function]
        return not earlier or await in_thread(lambda: all(each._ends(seconds) for each in earlier))

    async def ends_within(self, seconds: float) -> bool:
        return self.outcome is not None and await in_thread(lambda: self._ends(seconds))

    async def run(self, work: Callable[[], Any]) -> Any:
        outcome = self.outcome = concurrent.futures.Future()

        def job() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        try:
            await in_thread(job)
        except asyncio.CancelledError:
            with _lock:
                _left_running[self._session] = [*_left_running.get(self._session, ()), self]
            outcome.add_done_callback(self._forget)
            raise
        return outcome.result()

    def _ends(self, seconds: float) -> bool:
        return self.outcome is not None and bool(concurrent.futures.wait([self.outcome], seconds).done)

    def _forget(self, _: object) -> None:
        with _lock:
            _left_running[self._session] = [each for each in _left_running[self._session] if each is not self]
            if not _left_running[self._session]:
                del _left_running[self._session]
