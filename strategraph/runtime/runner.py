"""A run's life around the step loop: claiming the session, starting, resuming and stopping."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any

from strategraph._callables import must_await
from strategraph._logging import get_logger
from strategraph.errors import (
    ConfigurationError,
    LimitExceededError,
    SessionError,
    StoreError,
    StrategraphError,
)
from strategraph.graph.strategy import Node
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, EventType, Question
from strategraph.log.forgetting import erase_forgotten
from strategraph.log.journal import Journal
from strategraph.log.records import error_record, unstorable
from strategraph.log.rewinding import Rollback, roll_back
from strategraph.log.scope import ENDED
from strategraph.log.session import DRAFT_KEY, VALUE_KEY, Listener, Session, check_name, claimed, must_exist
from strategraph.log.store import Store
from strategraph.runtime import steering
from strategraph.runtime.context import Context
from strategraph.runtime.frame import Frame
from strategraph.runtime.leftovers import abandon, stage_leftovers
from strategraph.runtime.limits import Limits, LimitTracker
from strategraph.runtime.loop import run_steps
from strategraph.runtime.pauses import NO_ANSWER, Pause
from strategraph.runtime.plan import Plan
from strategraph.runtime.result import RunResult, output_of, result_of

_SESSIONS_KEPT_LOADED = 32
_WAIT_WHEN_CANCELLED = 0.25


class UnfinishedRunError(SessionError):
    """Its own class, so that the command line can give the remedy in its own terms."""

    session = ""


class Runner:
    """Starts and resumes an agent's runs. A worker overrides the methods from `open` on."""

    def __init__(
        self, plan: Plan, store: Store, limits: Limits, observers: Sequence[Listener] = (), deps: Any = None
    ) -> None:
        self.plan, self.store, self.limits, self.observers, self.deps = plan, store, limits, observers, deps
        self._loaded: dict[str, Session] = {}

    async def start(
        self,
        task: Any,
        name: str | None,
        listener: Listener | None = None,
        deps: Any = None,
        history: Sequence[Message] = (),
        request_id: str | None = None,
    ) -> RunResult:
        deps = self.deps if deps is None else deps
        if deps is None and self.plan.needs_deps:
            raise ConfigurationError(f"{self.plan.needs_deps}, and the run has none. Pass deps= to run or to Agent.")
        stored = self._encode(task, "The run's input")
        result = None
        chosen = self.store.new_name() if name is None else name
        try:
            async with self.open(chosen) as session:
                self._check(session, deps)
                if steering.has_taken(session, request_id):
                    raise SessionError(f"The session {chosen!r} has taken this request_id already. Give a new one.")
                _check_at_rest(session)
                if history and session.conversation.originals:
                    raise SessionError(f"history= starts a session, and {chosen!r} has messages already. Leave it out.")
                result = await self._begin(session, task, stored, listener, deps, history, request_id)
                return result
        except StrategraphError as error:
            result = error.result
            raise
        finally:
            if name is None:
                self.store.run_ended(chosen, result.status if result else "cancelled", result)

    async def resume(
        self,
        name: str,
        answer: Any = NO_ANSWER,
        question: Question | int | None = None,
        allow_changed_graph: bool = False,
        listener: Listener | None = None,
        deps: Any = None,
    ) -> RunResult:
        seen = question.id if isinstance(question, Question) else question
        async with self.open(name, existing=True) as session:
            run = session.run
            if not run.id:
                raise SessionError(f"No worker has started the session {name!r}, so there is no run to resume.")
            goes_on = run.status != "finished" and (run.status != "paused" or answer is not NO_ANSWER)
            # The agent's deps cannot stand in for those that a run was given instead: they may be another user's.
            if deps is None and not run.about.get("own_deps"):
                deps = self.deps
            if deps is None and run.about.get("deps") and (goes_on or self.plan.checks):
                raise ConfigurationError(f"The run of {name!r} had deps, which are never stored. Pass deps= again.")
            self._check(session, deps)
            if answer is not NO_ANSWER and run.status != "paused":
                raise SessionError(f"The session {name!r} is not waiting for an answer. Resume it without one.")
            if seen is not None and seen != run.question_id:
                raise SessionError(f"The session {name!r} is now asking another question. Read it, then answer that.")
            if run.status == "cut" and session.conversation.messages[-1].role != "assistant":
                return await self._begin(session, None, None, listener, deps)
            session.restore_drafts()
            if not goes_on:
                return result_of(session, output_of(session, self.plan.codec))
            self._check_resumable(session, allow_changed_graph)
            value = self.plan.codec.decode(session.scratch_at("")[VALUE_KEY]["value"])
            journal = Journal(session, None, listener)
            if answer is not NO_ANSWER:
                journal.stage(EventType.ANSWER, {"value": self._encode(answer, "The answer")})
            journal.stage(EventType.RUN_RESUMED, self.about(deps))
            self._stage_settings(journal, resuming=True)
            await journal.commit()
            return await self._drive(session, value, listener, deps)

    async def abandon(self, name: str) -> None:
        await abandon(self.store, name, self._frame)

    async def roll_back(self, name: str, to: str | int) -> Rollback:
        async with self.open(name, existing=True) as session:
            return await roll_back(session, to, self.plan.all_tools())

    async def between_runs(self, name: str, node: Node) -> list[Event]:
        """Let a node act on the history outside any run, as when a person asks for a compression."""
        async with self.open(name, existing=True) as session:
            self._check(session, self.deps)
            _check_at_rest(session)
            frame, seq = self._frame(Journal(session), self.deps), session.seq
            if must_await(output := node(Context(frame), None)):
                await output
            if frame.journal.staged or session.seq > seq:
                # The log's last event is what says how a session stands.
                frame.journal.stage(EventType.RUN_ENDED, session.run.ending or {"status": session.run.status})
                await frame.journal.commit()
            return [event for event in session.events if event.seq > seq]

    async def _begin(
        self,
        session: Session,
        task: Any,
        stored: Any,
        listener: Listener | None,
        deps: Any,
        history: Sequence[Message] = (),
        request_id: str | None = None,
    ) -> RunResult:
        journal = Journal(session, None, listener)
        cancelled = await self._stage_leftovers(journal, deps)
        journal.close_open_calls()
        frame = self._frame(journal, deps)
        if not cancelled:
            await steering.deliver(frame, Context, steering.left_over(frame))
        journal.run, journal.step = secrets.token_hex(4), 0
        for message in history:
            journal.add_message(message)
        journal.stage(EventType.RUN_STARTED, self.about(deps) | ({"request_id": request_id} if request_id else {}))
        self._stage_settings(journal, resuming=False)
        task, queued = steering.in_turn(frame, task)
        await journal.commit({**session.clearing(session.run), VALUE_KEY: {"value": stored}, **queued})
        if cancelled:
            await self.stop(self._frame(journal, deps), cancelled)
            raise cancelled
        return await self._drive(session, task, listener, deps)

    async def _drive(self, session: Session, value: Any, listener: Listener | None, deps: Any) -> RunResult:
        frame = Frame(self.plan, Journal(session, None, listener), self.tracker(session), deps)
        if frame.verbose:
            frame.log.info("run started", strategy=self.plan.graph.name, model=self.plan.model.name)
        try:
            try:
                async with asyncio.timeout(frame.limits.seconds_left):
                    await erase_forgotten(frame.journal)  # Now, since a node may show the history on the side.
                    if frame.journal.staged:
                        await frame.journal.commit()
                    output = await run_steps(frame, Context(frame), value)
            except TimeoutError:  # A node's own has become a NodeError by now.
                raise frame.limits.exceeded("max_seconds") from None
        except Pause as pause:
            return await self.pause(frame.journal, pause)
        except BaseException as error:
            await self.stop(frame, error)
            raise
        if frame.verbose:
            frame.log.info("run finished", steps=len(session.run.visited), tokens=session.run.usage.total_tokens)
        return result_of(session, output)

    def _frame(self, journal: Journal, deps: Any = None) -> Frame:
        return Frame(self.plan, journal, LimitTracker(self.limits, journal.scope), deps)

    def _check(self, session: Session, deps: Any) -> None:
        """Nodes may refuse a session, such as another user's, before anything is written or shown."""
        for check in self.plan.checks:
            check(Context(self._frame(Journal(session), deps)))

    def _stage_settings(self, journal: Journal, resuming: bool) -> None:
        """The graph, the prompt and the tools are settings of the agent, logged whenever they differ."""
        frame, run = self._frame(journal), journal.scope
        if self.plan.description != run.graph:
            journal.stage(EventType.GRAPH, self.plan.description)
        if not (resuming and any(child.opening["history"] == "shared" for child in run.children.values())):
            nodes, set_by = (
                {*self.plan.steps, *([""] if self.plan.checks else [])},
                run.conversation.instructions.items(),
            )
            frame.stage_prompt({node: text for node, text in set_by if re.split("[/~]", node)[0] in nodes})
        frame.stage_tools()

    async def _stage_leftovers(self, journal: Journal, deps: Any) -> asyncio.CancelledError | None:
        """A cancellation is put off for a moment, since the new input can be stored only after them."""
        if journal.session.run.status in ENDED:
            return None
        staging = asyncio.ensure_future(stage_leftovers(self._frame(journal, deps), own_nodes=True))
        try:
            await asyncio.shield(staging)
        except asyncio.CancelledError as cancelled:
            await asyncio.wait([staging], timeout=_WAIT_WHEN_CANCELLED)
            staging.cancel()
            await asyncio.gather(staging, return_exceptions=True)
            return cancelled
        return None

    def _check_resumable(self, session: Session, allow_changed_graph: bool) -> None:
        run, name = session.run, session.name
        if run.status == "rolling back":
            _check_at_rest(session)
        if run.status in ("abandoned", "cut"):
            why = "was abandoned" if run.status == "abandoned" else "has been answered"
            raise SessionError(f"The last run of {name!r} {why}. Start a new one with run().")
        if run.about["graph"] != self.plan.fingerprint and not allow_changed_graph:
            raise SessionError(
                f"The strategy has changed since the session {name!r} stopped. Resume with the "
                "original, or pass allow_changed_graph=True."
            )
        if run.node not in self.plan.steps:
            raise SessionError(f"The session {name!r} stopped at {run.node!r}. Use a strategy with that node.")

    def _encode(self, value: Any, what: str) -> Any:
        try:
            return self.plan.codec.encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigurationError(f"{what} is {unstorable(error)}") from None

    @contextlib.asynccontextmanager
    async def open(self, name: str, existing: bool = False) -> AsyncIterator[Session]:
        check_name(name)
        async with claimed(self.store, name):
            session = await (self._loaded.pop(name, None) or Session(name, self.store)).refreshed()
            if session.is_queued:
                raise SessionError(
                    f"The session {name!r} is waiting for a worker. Let one take it, or cancel that with the client."
                )
            session.listeners = [self.observe] if self.observers else []
            yield must_exist(session) if existing else session
            # Only after a clean end: after any other, the log alone says where things stand.
            if not any(DRAFT_KEY in entries for entries in session.scratch.values()):
                self._loaded[name] = session
            for oldest in list(self._loaded)[:-_SESSIONS_KEPT_LOADED]:
                self._loaded.pop(oldest, None)

    def observe(self, event: Event) -> None:
        for observer in self.observers:
            try:
                observer(event)
            except Exception as error:  # The event is written, and watching a run must not end it.
                get_logger(session=event.session).warning(
                    "on_event raised", error=type(error).__name__, event_type=event.type
                )

    def about(self, deps: Any) -> Data:
        """The data of `run_started` and `run_resumed`."""
        flags = {"own_server": "api_base" in self.plan.model.settings, "deps": deps is not None}
        flags["own_deps"] = self.deps is not None and deps is not self.deps
        about = {"strategy": self.plan.graph.name, "graph": self.plan.fingerprint, "model": self.plan.model.name}
        return about | {name: True for name, holds in flags.items() if holds}

    def tracker(self, session: Session) -> LimitTracker:
        return LimitTracker(self.limits, session.run)

    async def pause(self, journal: Journal, pause: Pause) -> RunResult:
        journal.stage(EventType.QUESTION, pause.question)
        journal.stage(EventType.RUN_ENDED, _ending(journal.session, "paused"))
        await journal.commit()
        result = result_of(journal.session)
        if pause.refusal is not None:
            error = ConfigurationError(f"That answer will not do: {pause.refusal}. The run is still paused.")
            error.result = result
            raise error
        return result

    async def stop(self, frame: Frame, error: BaseException) -> None:
        session = frame.session
        status = "failed" if isinstance(error, Exception) else "cancelled"
        status = "limit" if isinstance(error, LimitExceededError) else status
        frame.journal.roll_back()
        for task in () if isinstance(error, GeneratorExit) else session.background:
            if task.get_loop() is asyncio.get_running_loop():
                task.cancel()
        if frame.verbose:
            frame.log.info("run stopped", status=status, error=type(error).__name__)
        if session.run.status == "running" and not isinstance(error, GeneratorExit):
            # If this cannot be written, the log shows an interrupted run, which can be resumed too.
            with contextlib.suppress(SessionError, StoreError):
                while session.unwritten:
                    await frame.journal.write_now(*session.unwritten.pop(0))
                await frame.journal.write_now(EventType.RUN_ENDED, _ending(session, status, error=error_record(error)))
        if isinstance(error, StrategraphError):
            error.result = result_of(session, status=status)


def _ending(session: Session, status: str, **about: Any) -> Data:
    """The data of `run_ended` for a run that may be resumed, or given up."""
    unanswered = list(session.conversation.unanswered)
    return {"status": status, **about, **({"unanswered": unanswered} if unanswered else {})}


def _check_at_rest(session: Session) -> None:
    name, status = repr(session.name), session.run.status
    ways = {
        "running": f"has an interrupted run. Continue it with resume({name})",
        "paused": f"is waiting for an answer. Give it with resume({name}, answer=...)",
        "rolling back": "is half rolled back. Call roll_back again",
    }
    if status in ways:
        error = UnfinishedRunError(f"The session {name} {ways[status]}, or give the run up with abandon({name}).")
        error.session = session.name
        raise error
