"""A run's life around the step loop: claiming the session, starting, resuming and stopping."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any

from strategraph._logging import get_logger
from strategraph.errors import (
    ConfigurationError,
    LimitExceededError,
    SessionError,
    StoreError,
    StrategraphError,
)
from strategraph.graph.strategy import Node
from strategraph.log.events import Data, Event, EventType
from strategraph.log.scope import ENDED, VALUE_KEY
from strategraph.log.session import Session
from strategraph.log.store import Store
from strategraph.runtime.context import Context
from strategraph.runtime.failures import error_record, unstorable
from strategraph.runtime.forgetting import erase_forgotten
from strategraph.runtime.housekeeping import abandon, check_name, claimed, must_exist
from strategraph.runtime.journal import Journal, Listener
from strategraph.runtime.leftovers import ending, stage_leftovers
from strategraph.runtime.limits import Allowance, Limits
from strategraph.runtime.nesting import walk
from strategraph.runtime.plan import Plan
from strategraph.runtime.questions import NO_ANSWER, Pause
from strategraph.runtime.result import RunResult, result_of
from strategraph.runtime.rollback import Rollback, roll_back

_SESSIONS_KEPT_LOADED = 32
_WAIT_WHEN_CANCELLED = 0.25


class UnfinishedRunError(SessionError):
    """Its own class, so that the command line can give the remedy in its own terms."""

    session = ""


class Runner:
    def __init__(self, plan: Plan, store: Store, limits: Limits, observers: Sequence[Listener] = ()) -> None:
        self.observers = observers
        self.plan = plan
        self.store = store
        self.limits = limits
        self._loaded: dict[str, Session] = {}

    async def start(self, task: Any, name: str | None, listener: Listener | None = None, deps: Any = None) -> RunResult:
        if deps is None and self.plan.needs_deps:
            raise ConfigurationError(f"{self.plan.needs_deps}, and the run has none. Pass deps= to run or to Agent.")
        stored = self._encode(task, "The run's input")
        result = None
        chosen = self.store._new_name() if name is None else name
        try:
            async with self._open(chosen) as session:
                self._admit(session, deps)
                _check_at_rest(session)
                result = await self._begin(session, task, stored, listener, deps)
                return result
        except StrategraphError as error:
            result = error.result
            raise
        finally:
            if name is None:
                self.store._run_ended(chosen, result.status if result else "cancelled", result)

    async def resume(
        self,
        name: str,
        answer: Any,
        question: int | None,
        allow_changed_graph: bool,
        listener: Listener | None = None,
        deps: Any = None,
    ) -> RunResult:
        async with self._open(name, existing=True) as session:
            run = session.run
            if not run.id:
                raise SessionError(f"No worker has started the session {name!r}, so there is no run to resume.")
            goes_on = run.status != "finished" and (run.status != "paused" or answer is not NO_ANSWER)
            if deps is None and run.about.get("deps") and (goes_on or self.plan.admissions):
                raise ConfigurationError(f"The run of {name!r} had deps, which are never stored. Pass deps= again.")
            self._admit(session, deps)
            if answer is not NO_ANSWER and run.status != "paused":
                raise SessionError(f"The session {name!r} is not waiting for an answer. Resume it without one.")
            if question is not None and question != run.question_id:
                raise SessionError(f"The session {name!r} is now asking another question. Read it, then answer that.")
            if run.status == "finished":
                return result_of(session, self._output(session))
            if run.status == "paused" and answer is NO_ANSWER:
                return result_of(session)
            if run.status == "cut" and session.conversation.messages[-1].role != "assistant":
                return await self._begin(session, None, None, listener, deps)
            self._check_resumable(session, allow_changed_graph)
            value = self.plan.codec.decode(session.scratch.at("")[VALUE_KEY]["value"])
            journal = Journal.continuing(session, listener)
            if answer is not NO_ANSWER:
                journal.stage(EventType.ANSWER, {"value": self._encode(answer, "The answer")})
            journal.stage(EventType.RUN_RESUMED, self._about(deps))
            await self._stage_setup(journal)
            await journal.commit()
            return await self._drive(journal, value, deps)

    async def abandon(self, name: str) -> None:
        await abandon(self.store, name, lambda journal: stage_leftovers(journal, self.plan, self.limits, None, False))

    async def roll_back(self, name: str, to: str | int) -> Rollback:
        async with self._open(name, existing=True) as session:
            return await roll_back(session, to, self.plan.all_tools())

    async def between_runs(self, name: str, node: Node) -> list[Event]:
        """Let a node act on the history outside any run, as when a person asks for a compression."""
        async with self._open(name, existing=True) as session:
            _check_at_rest(session)
            journal, seq = Journal.continuing(session), session.seq
            await node(Context(self.plan, journal, Allowance(self.limits, session.run)), None)
            if journal.has_staged or session.seq > seq:
                # The log's last event is what says how a session stands.
                journal.stage(EventType.RUN_ENDED, session.run.ending or {"status": session.run.status})
                await journal.commit()
            return [event for event in session.events if event.seq > seq]

    async def _begin(self, session: Session, task: Any, stored: Any, listener: Listener | None, deps: Any) -> RunResult:
        journal = Journal.continuing(session, listener)
        cancelled = await self._stage_leftovers(journal, deps)
        journal.run, journal.step = secrets.token_hex(4), 0
        journal.stage_view_change(EventType.RUN_STARTED, self._about(deps))
        journal.close_open_calls()
        await self._stage_setup(journal)
        await journal.commit({**session.scratch.clearing(), VALUE_KEY: {"value": stored}})
        if cancelled:
            await self._stop(Context(self.plan, journal, self._allowance(session), deps), cancelled)
            raise cancelled
        return await self._drive(journal, task, deps)

    async def _stage_leftovers(self, journal: Journal, deps: Any) -> asyncio.CancelledError | None:
        """A cancellation is put off for a moment, since the new input can be stored only after them."""
        if journal.session.run.status in ENDED:
            return None
        staging = asyncio.ensure_future(stage_leftovers(journal, self.plan, self.limits, deps, own_nodes=True))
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
        if run.node not in self.plan.stops:
            raise SessionError(f"The session {name!r} stopped at {run.node!r}. Use a strategy with that node.")

    def _about(self, deps: Any) -> Data:
        flags = {"own_server": "api_base" in self.plan.model._settings, "deps": deps is not None}
        about = {"strategy": self.plan.name, "graph": self.plan.fingerprint, "model": self.plan.model.name}
        return about | {name: True for name, holds in flags.items() if holds}

    def _admit(self, session: Session, deps: Any) -> None:
        """Nodes may refuse a session, such as another user's, before anything is written or shown."""
        for admit in self.plan.admissions:
            admit(Context(self.plan, Journal.continuing(session), Allowance(self.limits, session.run), deps))

    def _encode(self, value: Any, what: str) -> Any:
        try:
            return self.plan.codec.encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigurationError(f"{what} is {unstorable(error)}") from None

    @contextlib.asynccontextmanager
    async def _open(self, name: str, existing: bool = False) -> AsyncIterator[Session]:
        check_name(name)
        async with claimed(self.store, name):
            session = await (self._loaded.pop(name, None) or Session(name, self.store)).refreshed()
            if session.is_queued:
                raise SessionError(
                    f"The session {name!r} is waiting for a worker. Let one take it, or cancel that with the client."
                )
            session.listeners = [self._observe] if self.observers else []
            yield must_exist(session) if existing else session
            # Only after a clean end: after any other, the log alone says where things stand.
            self._loaded[name] = session
            for oldest in list(self._loaded)[:-_SESSIONS_KEPT_LOADED]:
                self._loaded.pop(oldest, None)

    def _observe(self, event: Event) -> None:
        for observer in self.observers:
            try:
                observer(event)
            except Exception as error:  # The event is written, and watching a run must not end it.
                get_logger(session=event.session).warning(
                    "on_event raised", error=type(error).__name__, event_type=event.type
                )

    async def _stage_setup(self, journal: Journal) -> None:
        """The graph, the prompt and the tools are settings of the agent, logged whenever they differ."""
        if self.plan.description != journal.session.graph:
            journal.stage(EventType.GRAPH, self.plan.description)
        addition = journal.session.conversation.prompt_addition if self.plan.adds_to_prompt else ""
        journal.set_prompt(self.plan.system_prompt, addition)
        journal.set_tools(self.plan.toolbox)
        if journal.session.owner:  # Now, since a node may show the history to a model on the side.
            await erase_forgotten(journal)

    def _output(self, session: Session) -> Any:
        ended = session.run.ending
        if "output_message" in ended:
            return session.conversation.originals[ended["output_message"]].content
        return self.plan.codec.decode(ended["output"])

    def _allowance(self, session: Session) -> Allowance:
        return Allowance(self.limits, session.run)

    async def _drive(self, journal: Journal, value: Any, deps: Any) -> RunResult:
        session = journal.session
        ctx: Context = Context(self.plan, journal, self._allowance(session), deps)
        if ctx._verbose:
            ctx.log.info("run started", strategy=self.plan.name, model=self.plan.model.name)
        try:
            output = await self._within_time(ctx, value)
        except Pause as pause:
            return await self._pause(journal, pause)
        except BaseException as error:
            await self._stop(ctx, error)
            raise
        if ctx._verbose:
            ctx.log.info("run finished", steps=len(session.run.path), tokens=ctx.usage.total_tokens)
        return result_of(session, output)

    async def _pause(self, journal: Journal, pause: Pause) -> RunResult:
        journal.roll_back()
        journal.stage(EventType.QUESTION, pause.question)
        journal.stage(EventType.RUN_ENDED, ending(journal.session, "paused"))
        await journal.commit()
        result = result_of(journal.session)
        if pause.refusal is not None:
            error = ConfigurationError(f"That answer will not do: {pause.refusal}. The run is still paused.")
            error.result = result
            raise error
        return result

    async def _within_time(self, ctx: Context, value: Any) -> Any:
        try:
            async with asyncio.timeout(ctx._allowance.seconds_left):
                return await walk(ctx, value)
        except TimeoutError:  # A node's own has become a NodeError by now.
            raise ctx._allowance.exceeded("max_seconds") from None

    async def _stop(self, ctx: Context, error: BaseException) -> None:
        journal = ctx._journal
        status = "failed" if isinstance(error, Exception) else "cancelled"
        status = "limit" if isinstance(error, LimitExceededError) else status
        journal.roll_back()
        if ctx._verbose:
            ctx.log.info("run stopped", status=status, error=type(error).__name__)
        if journal.session.run.status == "running" and not isinstance(error, GeneratorExit):
            # If this cannot be written, the log shows an interrupted run, which can be resumed too.
            with contextlib.suppress(SessionError, StoreError):
                await journal.write_now(EventType.RUN_ENDED, ending(journal.session, status, error=error_record(error)))
        if isinstance(error, StrategraphError):
            error.result = result_of(journal.session, status=status)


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
