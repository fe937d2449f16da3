"""A run's life around the step loop: claiming the session, starting, resuming and stopping."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Any

from strategraph._text import well_formed
from strategraph.errors import (
    ConfigurationError,
    LimitExceededError,
    SessionError,
    StoreError,
    StrategraphError,
)
from strategraph.llm.messages import Message
from strategraph.runtime.context import Context
from strategraph.runtime.events import EventType
from strategraph.runtime.journal import Journal, Listener
from strategraph.runtime.limits import Allowance, Limits
from strategraph.runtime.loop import VALUE_KEY, error_record, read_error, run_steps, unstorable
from strategraph.runtime.plan import Plan
from strategraph.runtime.result import RunResult, result_of
from strategraph.runtime.session import Session
from strategraph.runtime.stores.base import Store

_SESSIONS_KEPT_LOADED = 32


class Runner:
    def __init__(self, plan: Plan, store: Store, limits: Limits) -> None:
        self.plan = plan
        self.store = store
        self.limits = limits
        self._loaded: dict[str, Session] = {}

    async def start(self, task: Any, name: str | None, listener: Listener | None = None) -> RunResult:
        try:
            stored = self.plan.codec.encode(task)
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigurationError(f"The run's input is {unstorable(error)}") from None
        async with self._open(secrets.token_hex(6) if name is None else name) as session:
            if session.run.status == "running":
                raise SessionError(
                    f"The session {session.name!r} has an interrupted run. Continue it with "
                    f"resume({session.name!r}), or give it up with abandon({session.name!r})."
                )
            journal = Journal(session, secrets.token_hex(4), listener)
            about = {
                "strategy": self.plan.name,
                "graph": self.plan.fingerprint,
                "model": self.plan.model.name,
            }
            journal.stage_view_change(EventType.RUN_STARTED, about)
            journal.close_open_calls()
            self._stage_setup(journal)
            await journal.commit({**dict.fromkeys(session.scratch), VALUE_KEY: {"value": stored}})
            return await self._drive(journal, task)

    async def resume(self, name: str, allow_changed_graph: bool, listener: Listener | None = None) -> RunResult:
        async with self._open(name, existing=True) as session:
            run = session.run
            if run.status == "finished":
                return result_of(session, self._output(session))
            if run.status == "abandoned":
                raise SessionError(f"The last run of {name!r} was abandoned. Start a new one with run().")
            if run.graph != self.plan.fingerprint and not allow_changed_graph:
                raise SessionError(
                    f"The strategy has changed since the session {name!r} stopped. Resume with the "
                    "original, or pass allow_changed_graph=True."
                )
            if run.node not in self.plan.stops:
                raise SessionError(f"The session {name!r} stopped at {run.node!r}. Use a strategy with that node.")
            value = self.plan.codec.decode(session.scratch[VALUE_KEY]["value"])
            journal = Journal(session, run.id, listener)
            journal.step = run.step
            journal.stage(EventType.RUN_RESUMED, {"graph": self.plan.fingerprint, "model": self.plan.model.name})
            self._stage_setup(journal)
            await journal.commit()
            return await self._drive(journal, value)

    async def abandon(self, name: str) -> None:
        async with self._open(name, existing=True) as session:
            if session.run.status not in ("finished", "abandoned"):
                journal = Journal(session, session.run.id, None)
                journal.step = session.run.step
                journal.close_open_calls()
                journal.stage(EventType.RUN_ENDED, {"status": "abandoned"})
                await journal.commit(dict.fromkeys(session.scratch))

    @contextlib.asynccontextmanager
    async def _open(self, name: str, existing: bool = False) -> AsyncIterator[Session]:
        if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > 200:
            raise ConfigurationError(f"A session's name is 1 to 200 printable characters, not {name!r:.80}.")
        async with self.store.claim(name):
            session = await (self._loaded.pop(name, None) or Session(name, self.store)).refreshed()
            if existing and not session.events:
                raise SessionError(f"There is no session {name!r} in this store. Check the name and store=.")
            yield session
            # Only after a clean end: after any other, the log alone says where things stand.
            self._loaded[name] = session
            for oldest in list(self._loaded)[:-_SESSIONS_KEPT_LOADED]:
                self._loaded.pop(oldest, None)

    def _stage_setup(self, journal: Journal) -> None:
        """The graph, the prompt and the tools are settings of the agent, logged whenever they differ."""
        if self.plan.description != journal.session.graph:
            journal.stage(EventType.GRAPH, self.plan.description)
        if well_formed(self.plan.system_prompt) != journal.session.conversation.prompt:
            journal.add_message(Message("system", self.plan.system_prompt, origin="prompt"))
        schemas = [tool.schema for tool in self.plan.toolbox.tools.values()]
        if schemas != journal.session.tools:
            journal.stage(EventType.TOOLS, {"tools": schemas, "offered": list(self.plan.toolbox.default.names)})

    def _output(self, session: Session) -> Any:
        ending = session.run.ending
        if "output_message" in ending:
            return session.conversation.originals[ending["output_message"]].content
        return self.plan.codec.decode(ending["output"])

    async def _drive(self, journal: Journal, value: Any) -> RunResult:
        session = journal.session
        ctx = Context(self.plan, journal, Allowance(self.limits, session.run))
        if caught := session.run.last_step.get("error"):
            ctx.error = read_error(caught)
        if ctx._verbose:
            ctx.log.info("run started", strategy=self.plan.name, model=self.plan.model.name)
        try:
            output = await self._within_time(ctx, value)
        except BaseException as error:
            await self._stop(ctx, error)
            raise
        if ctx._verbose:
            ctx.log.info("run finished", steps=len(session.run.path), tokens=ctx.usage.total_tokens)
        return result_of(session, output)

    async def _within_time(self, ctx: Context, value: Any) -> Any:
        try:
            async with asyncio.timeout(self.limits.max_seconds):
                return await run_steps(ctx, value)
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
                await journal.write_now(EventType.RUN_ENDED, {"status": status, "error": error_record(error)})
        if isinstance(error, StrategraphError):
            error.result = result_of(journal.session, status=status)
