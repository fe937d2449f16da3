"""What the page can do to a session: talk to it, answer it, stop it, resume it, give it up and fork it."""

import asyncio
import concurrent.futures
import json
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from strategraph._threads import lasting_loop
from strategraph.agent import Agent, runner_of
from strategraph.dev.branches import Variant, branch, new_name
from strategraph.dev.problems import Problem, problem_of
from strategraph.dev.source import Source
from strategraph.errors import ConfigurationError, SessionError
from strategraph.llm.messages import ToolCall
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.session import Listener, Session, must_exist
from strategraph.nodes import Approve
from strategraph.runtime.pauses import NO_ANSWER
from strategraph.runtime.runner import Runner
from strategraph.runtime.tool_calls import on_raise
from strategraph.web.runs import Draining, Runs

T = TypeVar("T")
_RAISES_KEPT = 20
Graph = Literal["new", "old"] | None
"""Which to go on with, if the file has changed since the run stopped."""


async def _with_the_runs(work: Coroutine[Any, Any, T]) -> T:
    """Runs have a loop apart from the server's, so the page can show a node that blocks while it does."""
    loop, started = lasting_loop(), concurrent.futures.Future[Any]()

    async def noted() -> T:
        started.set_result(asyncio.current_task())
        return await work

    ending = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(noted(), loop))
    try:
        return await asyncio.shield(ending)
    except asyncio.CancelledError:  # A run that is stopped still has its end to log.
        started.add_done_callback(lambda _: loop.call_soon_threadsafe(started.result().cancel))
        await asyncio.wait([ending])
        raise


@dataclass
class Attempt:
    """What the log lacks of a session's latest run here. The server's thread reads it, so its dicts are replaced."""

    agent: Agent
    """As the file then had it."""
    running: bool = True
    problem: Problem | None = None
    drafts: dict[tuple[str, int], dict[str, str]] = field(default_factory=dict)
    """By scope and message, the "text" and "reasoning" so far."""
    results: dict[str, Data] = field(default_factory=dict)
    """By call, its progress or its result, which is logged only after the next reply."""
    raised: dict[str, Problem] = field(default_factory=dict)
    """By a call's id and name, for the latest tools that raised."""

    def hear_raise(self, call: ToolCall, error: BaseException) -> None:
        self.raised = dict([*self.raised.items()][-_RAISES_KEPT:]) | {f"{call.id} {call.name}": problem_of(error)}

    def hear(self, event: Event) -> None:
        data = event.data
        match event.type:
            case EventType.TOKEN:
                draft = self.drafts.get(key := (event.scope, data["message"]), {})
                self.drafts = self.drafts | {key: draft | {data["kind"]: draft.get(data["kind"], "") + data["text"]}}
            case EventType.STEP | EventType.RETRY | EventType.NODE_RETRIED:
                self.drafts = {key: draft for key, draft in self.drafts.items() if key[0] != event.scope}
            case _ if history_of(event.scope):  # The chat has none of its calls, and their ids may be the same.
                pass
            case EventType.TOOL_PROGRESS | EventType.TOOL_RESULT:
                self.results = self.results | {data["call_id"]: data}
            case EventType.MESSAGE if data["role"] == "tool":
                self.results = {call: each for call, each in self.results.items() if call != data["tool_call_id"]}


class Workbench:
    """Each action gives the name of the session to show."""

    def __init__(self, source: Source) -> None:
        self.source, self.store = source, source.agent.store
        self.attempts: dict[str, Attempt] = {}
        self.version = 0
        """It grows whenever a page may have something new to show."""
        self._runs = Runs[None]()

    async def on_the_store(self, work: Coroutine[Any, Any, T]) -> T:
        """Our stores serve any loop. One of the user's may have connections that belong to the loop of the runs."""
        return await (work if type(self.store).__module__.startswith("strategraph.") else _with_the_runs(work))

    async def say(self, text: str, session: str | None = None) -> str:
        """A run that is under way is steered. Otherwise this starts one."""
        if not text.strip():
            raise ConfigurationError("The message is empty. Write something first.")
        if session is None:
            session = new_name()
        else:
            try:
                await self.on_the_store(self.source.agent.send(session, text))
                return session
            except SessionError:
                if ending := self._runs.get(session):
                    await ending.wait()
        return await self._start(session, lambda runner, hear: runner.start(text, session, hear))

    async def answer(self, session: str, question: int, text: str, graph: Graph = None) -> str:
        return await self._resume(session, graph, text, question)

    async def decide(
        self,
        session: str,
        question: int,
        decision: Literal["allow", "deny", "edit"],
        reason: str = "",
        arguments: str = "",
        graph: Graph = None,
    ) -> str:
        """`arguments` is JSON as it was typed, since a browser would round long numbers."""
        if decision == "edit":
            return await self._resume(session, graph, Approve.edit(_object(arguments), reason), question)
        return await self._resume(
            session, graph, (Approve.allow if decision == "allow" else Approve.deny)(reason), question
        )

    async def resume(self, session: str, graph: Graph = None) -> str:
        return await self._resume(session, graph)

    async def stop(self, session: str) -> str:
        if run := self._runs.get(session):
            await run.stop()
        return session

    async def abandon(self, session: str) -> str:
        await _with_the_runs(self.source.agent.abandon(session))
        self.attempts.pop(session, None)
        return session

    async def fork(
        self, session: str, at: str | None, text: str = "", compressor: str | None = None, window: int | None = None
    ) -> str:
        """No call is repeated: the model is asked anew, and what it calls meets the graph's approvals."""
        variant, agent = Variant(compressor, window), self.source.agent
        await _with_the_runs(variant.applied_to(agent))  # What cannot run is refused before a copy is made.
        originals = must_exist(await self.on_the_store(Session(session, self.store).refreshed())).conversation.originals
        last = next((message for message in originals.values() if message.handle == at), None)
        if not text.strip() and (at is None or (last and last.role == "assistant" and not last.tool_calls)):
            raise ConfigurationError("At this point the model has nothing to answer. Write a message for the fork.")
        name = await self.on_the_store(branch(agent, session, at, variant))
        return await (self.say(text, name) if text.strip() else self.resume(name))

    async def drain(self) -> None:
        """A run that is stopped can be resumed, so none is waited for."""
        await self._runs.drain(0)

    async def _resume(self, name: str, graph: Graph, answer: Any = NO_ANSWER, question: int | None = None) -> str:
        if graph == "old" and name not in self.attempts:
            raise SessionError("The graph that this run began with is no longer loaded. Abandon the run, or fork it.")
        agent = self.attempts[name].agent if graph == "old" else None
        return await self._start(
            name, lambda runner, hear: runner.resume(name, answer, question, graph == "new", hear), agent
        )

    async def _start(
        self, name: str, go: Callable[[Runner, Listener], Awaitable[object]], agent: Agent | None = None
    ) -> str:
        """Returns once the run has logged something. A refusal before then is raised, so the page keeps its text."""
        attempt, began = Attempt(agent or self.source.agent), concurrent.futures.Future[Problem | None]()
        began.set_running_or_notify_cancel()  # A page that goes away cancels nothing.

        def hear(event: Event) -> None:
            if not began.done():
                self.attempts[name] = attempt
                began.set_result(None)
            attempt.hear(event)
            self.version += 1

        async def work() -> None:
            on_raise.set(attempt.hear_raise)
            try:
                variant = Variant.of(await self.store.read(name))
                await go(runner_of(await variant.applied_to(attempt.agent)), hear)
            except (Exception, SystemExit) as error:
                attempt.problem = problem_of(error)
            finally:
                attempt.running, attempt.drafts = False, {}
                self.version += 1
                if not began.done():
                    began.set_result(attempt.problem)

        if (ending := self._runs.get(name)) and name in self.attempts and not self.attempts[name].running:
            await ending.wait()  # The page may hear of a run's end before this loop does.
        if self._runs.get(name):
            raise SessionError("This session is running already. Wait for it, or stop it.")
        try:
            self._runs.start(name, lambda _: _with_the_runs(work()))
        except Draining:
            raise SessionError("The server is shutting down. Start it again.") from None
        if refusal := await asyncio.wrap_future(began):
            raise SessionError(refusal.message)
        return name


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"The arguments are not JSON: {error}. Mend them, and try again.") from None
    if not isinstance(value, dict):
        raise ConfigurationError('Write the arguments as one JSON object, such as {"path": "a.txt"}.')
    return value
