"""One worker's go at a session: from wherever its log stands to an end, a pause or a hand-over."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from strategraph.agent import Agent, runner_of
from strategraph.distributed import requests
from strategraph.distributed.shared import claimed_when_free, is_outage, patiently
from strategraph.errors import ConfigurationError, SessionError
from strategraph.log.events import Data, Event, EventType
from strategraph.log.journal import Journal
from strategraph.log.records import error_record, read_message
from strategraph.log.scope import Scope
from strategraph.log.session import REQUEST_KEY, Session
from strategraph.log.store import Scratch, Store, overtaken
from strategraph.runtime.frame import Frame
from strategraph.runtime.limits import Limits, LimitTracker, totals_of
from strategraph.runtime.pauses import NO_ANSWER, Pause
from strategraph.runtime.result import RunResult, result_of
from strategraph.runtime.runner import Runner


class Draining(Pause):
    """The worker is draining. As with any pause, calls and branches that run alongside are waited for."""


class HeldSession(Session):
    """A session in a worker's hands. Its writes wait out an outage, and stop once another worker has it."""

    def __init__(self, name: str, store: Store, draining: Callable[[], bool]) -> None:
        super().__init__(name, store)
        self.draining = draining
        self.lost = False
        self.taken = False
        """This worker has written the start or the resumption of the run."""

    async def write(self, events: list[Event], scratch: Scratch | None = None) -> None:
        types = {event.type for event in events}
        if EventType.TOOL_STARTED in types and self.draining():
            raise Draining
        takes = EventType.RUN_STARTED in types or EventType.RUN_RESUMED in types
        await super().write(events, {**(scratch or {}), REQUEST_KEY: None} if takes else scratch)
        self.taken |= takes

    async def take_in_sent(self) -> bool:
        self.lost = not await patiently()(super().take_in_sent)
        return not self.lost

    async def append(self, last: int, events: list[Event], scratch: Scratch | None) -> None:
        if self.lost:
            raise overtaken(self.name)
        # Here and not by Temporal's retry, which would forget the result of a tool that has just run.
        async for attempt in patiently():
            with attempt:
                try:
                    await super().append(last, events, scratch)
                except SessionError:
                    # An earlier try may have been committed just before its connection broke.
                    if attempt.retry_state.attempt_number == 1 or not await self.landed(last, events):
                        self.lost = True
                        raise


_MOST_TAKEOVERS = 10
_PROGRESS = (EventType.STEP, EventType.TOOL_FINISHED, EventType.REQUESTED)


class Attempt(Runner):
    """Carries out a session's waiting request, or takes over the run of a worker that has gone."""

    def __init__(self, agent: Agent[Any], session: HeldSession, queue: str, lease: float) -> None:
        """`lease` is when Temporal gave this worker the session, by the server's clock."""
        own = runner_of(agent)
        super().__init__(own.plan, session.store, own.limits, own.observers, own.deps)
        self._session = session
        self._queue = queue
        self._lease = lease
        self._counted_from: Data = {"time": time.time()}

    async def advance(self, cancelled_request: int) -> str:
        """The session's status afterwards, which is "running" after a hand-over. Any error calls for a retry."""
        session = self._session
        async with claimed_when_free(self.store, session.name):
            await session.refreshed()
            if not session.events:
                return "missing"
            if requests.queue_of(session) not in (None, self._queue):
                return "moved"
            if session.run.about.get("lease", 0) > self._lease:
                raise overtaken(session.name)  # This worker froze before its first write, and has been replaced.
            request = requests.latest(session)
            if cancelled_request and (request is None or request.seq == cancelled_request):
                await requests.cancel(session)
            elif request := requests.waiting(session):
                await self._run(request)
            elif requests.is_leased(session):
                await self._run(None)
            else:
                return "paused" if session.run.status == "paused" else "idle"
        return "running" if requests.is_under_way(session) else session.run.status

    async def _run(self, request: Event | None) -> None:
        session = self._session
        try:
            await self._carry_out(request)
        except Draining:
            pass
        except (Exception, SystemExit) as error:
            if session.lost or is_outage(error) or (session.taken and session.run.status == "running"):
                raise
            if not session.taken:
                await requests.refuse(session, error_record(error))

    async def _carry_out(self, request: Event | None) -> None:
        session, run = self._session, self._session.run
        if request is None:
            if _takeovers(session) >= _MOST_TAKEOVERS:
                raise SessionError(
                    f"Workers took the session {session.name!r} up {_MOST_TAKEOVERS} times, and none got past the node "
                    f"{run.node!r}. See their logs for a crash, a blocked event loop or a store's error, then resume."
                )
            self._counted_from = run.about["counted_from"]
            await self.resume(session.name)
            return
        entry = session.scratch_at("")[REQUEST_KEY]
        asked, value = request.data, self.plan.codec.decode(entry["value"])
        if asked["kind"] == "task":
            await self.start(value, session.name, history=list(map(read_message, entry.get("history", ()))))
            return
        if run.status != "cut":  # A fork goes on as a new run.
            agents = {scope.path: totals_of(scope) for scope in run.descendants() if scope.agent is scope}
            self._counted_from = totals_of(run) | {"agents": agents}
        answer = value if asked["kind"] == "answer" else NO_ANSWER
        await self.resume(session.name, answer, asked.get("question"), asked["allow_changed_graph"])
        if not session.taken:
            raise SessionError(f"The session {session.name!r} has nothing to resume. Submit a task.")

    @contextlib.asynccontextmanager
    async def open(self, name: str, existing: bool = False) -> AsyncIterator[Session]:
        self._session.listeners = [self.observe] if self.observers else []
        yield self._session

    def about(self, deps: Any) -> Data:
        return super().about(deps) | {"queue": self._queue, "lease": self._lease, "counted_from": self._counted_from}

    def tracker(self, session: Session) -> LimitTracker:
        return _CarriedLimits(self.limits, session.run, None, self._counted_from, self._session.draining)

    async def pause(self, journal: Journal, pause: Pause) -> RunResult:
        if isinstance(pause, Draining):
            raise pause
        if pause.refusal is None:
            return await super().pause(journal, pause)
        # Whoever answered is elsewhere, and can only learn from the log why the question is back.
        error = ConfigurationError(f"That answer will not do: {pause.refusal}. The run is still paused.")
        journal.stage(EventType.QUESTION, pause.question)
        journal.stage(EventType.RUN_ENDED, {"status": "paused", "error": error_record(error)})
        await journal.commit()
        return result_of(journal.session)

    async def stop(self, frame: Frame, error: BaseException) -> None:
        """Only the run's own failure ends it. After anything else, the log is the next attempt's to write."""
        task = asyncio.current_task()
        if not (is_outage(error) or (task and task.cancelling())):
            await super().stop(frame, error)


def _takeovers(session: Session) -> int:
    """Since the run last got anywhere. An outage of the store adds none, since none can be written."""
    since = itertools.takewhile(lambda event: event.type not in _PROGRESS, reversed(session.events))
    return sum(event.type == EventType.RUN_RESUMED for event in since)


class _CarriedLimits(LimitTracker):
    """Counts from the client's request and not from this attempt, or each retry would lift the limits."""

    def __init__(
        self,
        limits: Limits,
        scope: Scope,
        caller: LimitTracker | None,
        counted_from: Data,
        draining: Callable[[], bool],
    ) -> None:
        start = counted_from
        if caller:
            start = counted_from.get("agents", {}).get(scope.path)
            if start is None or start["time"] < scope.opened_at:  # The sub-agent began after the request.
                start = {"time": scope.opened_at or time.time()}
        super().__init__(limits, scope, caller, start)
        self._counted_from = counted_from
        self._draining = draining

    def for_sub_agent(self, limits: Limits, scope: Scope) -> LimitTracker:
        return _CarriedLimits(limits, scope, self, self._counted_from, self._draining)

    def begin_step(self, frame: Frame) -> None:
        super().begin_step(frame)
        if self._draining():
            raise Draining
