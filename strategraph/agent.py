"""Agent: a model, tools, a strategy and a store, put together."""

import os
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Any, Generic, _SpecialForm

from strategraph._callables import AnyCallable, is_async, name_of
from strategraph._threads import run_blocking
from strategraph.errors import ConfigurationError
from strategraph.graph.strategy import Strategy
from strategraph.llm.model import Model, as_model
from strategraph.log.events import Event
from strategraph.log.store import Store
from strategraph.nodes import Compress
from strategraph.nodes.structured_output import ending_in
from strategraph.runtime import housekeeping
from strategraph.runtime.limits import Limits
from strategraph.runtime.plan import Plan
from strategraph.runtime.questions import NO_ANSWER, Question
from strategraph.runtime.result import Output, RunResult
from strategraph.runtime.rollback import Rollback
from strategraph.runtime.runner import Runner
from strategraph.runtime.stream import RunStream
from strategraph.runtime.sub_agents import sub_agent_tool
from strategraph.stores.opening import open_store
from strategraph.strategies import single_run_with_history_compression
from strategraph.tools.tool import Tool


class Agent(Generic[Output]):
    """Runs a strategy. It holds no run's state, so one Agent can serve many runs at once.

    Args:
        model: A `Model`, or a litellm name.
        tools: Plain typed functions, sync or async.
        system_prompt: Sent first in every request.
        strategy: The loop; by default `single_run_with_history_compression()`. It is validated and
            copied now, so later edits do not reach this agent.
        store: Where sessions are kept: a path, "sqlite:///agent.db", "postgresql://..." or another
            agent's `store`. By default, in memory.
        output: A pydantic model or another type for the run's output. It adds `StructuredOutput` before FINISH.
        deps: What nodes and tools get as `ctx.deps`, unless the run is given its own.
        on_event: A function, or several, called with each `Event` once it is in the log.
        max_steps: The most nodes that one `run` or `resume` may go through. None lifts a limit.
        max_tokens: No model is called once this many tokens, in and out, have been used.
        max_cost: No model is called once this many US dollars have been spent.
        max_seconds: The run is stopped after this long, even in the middle of a step.
    """

    def __init__(
        self,
        model: Model | str,
        tools: Iterable[AnyCallable] = (),
        *,
        system_prompt: str | None = None,
        strategy: Strategy | None = None,
        store: Store | str | os.PathLike[str] | None = None,
        output: "type[Output] | UnionType | _SpecialForm | None" = None,
        deps: Any = None,
        on_event: Callable[[Event], object] | Iterable[Callable[[Event], object]] = (),
        max_steps: int | None = 2_500,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_seconds: float | None = None,
    ) -> None:
        strategy = single_run_with_history_compression() if strategy is None else strategy
        if not isinstance(strategy, Strategy):
            hint = f" Call it: {name_of(strategy)}()." if callable(strategy) else ""
            raise ConfigurationError(f"strategy= takes a Strategy, not {strategy!r}.{hint}")
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise ConfigurationError(f"tools= takes a list of functions, not {tools!r}.")
        if not isinstance(system_prompt, str | None):
            raise ConfigurationError(f"system_prompt= takes text, not {type(system_prompt).__name__}.")
        observers = list(on_event) if isinstance(on_event, Iterable) else [on_event]
        if not all(callable(observer) and not is_async(observer) for observer in observers):
            raise ConfigurationError("on_event= takes plain functions of an Event. For async code, use stream().")
        self._strategy = strategy.copy() if output is None else ending_in(strategy, output)
        self._system_prompt = system_prompt
        self._deps = deps
        self._tools = list(tools)
        plan = Plan(self._strategy, as_model(model), self._tools, system_prompt or "")
        self._runner = Runner(plan, open_store(store), Limits(max_steps, max_tokens, max_cost, max_seconds), observers)

    @property
    def model(self) -> Model:
        """The model that nodes use unless they name another."""
        return self._runner.plan.model

    @property
    def strategy(self) -> Strategy:
        """A copy of the graph that this agent runs."""
        return self._strategy.copy()

    @property
    def store(self) -> Store:
        """Where this agent's sessions are kept."""
        return self._runner.store

    async def run(self, task: Any = None, *, session: str | None = None, deps: Any = None) -> RunResult[Output]:
        """Run the strategy on `task`. The same `session` again continues the conversation."""
        return await self._runner.start(task, session, None, self._deps_or(deps))

    def run_sync(self, task: Any = None, *, session: str | None = None, deps: Any = None) -> RunResult[Output]:
        """`run` for code that is not async. It also works in a notebook."""
        return run_blocking(self.run(task, session=session, deps=deps))

    def stream(self, task: Any = None, *, session: str | None = None, deps: Any = None) -> RunStream[Output]:
        """`run`, giving each event as it happens and the model's text piece by piece."""
        return RunStream(lambda listener: self._runner.start(task, session, listener, self._deps_or(deps)))

    async def resume(
        self,
        session: str,
        answer: Any = NO_ANSWER,
        *,
        question: Question | int | None = None,
        allow_changed_graph: bool = False,
        deps: Any = None,
    ) -> RunResult[Output]:
        """Continue from the last finished step, giving `answer` to a paused run's question.

        A finished run just gives its result, and so does a paused one that gets no answer. With
        `question`, the one that was seen or its id, an answer sent twice cannot go to the next.
        """
        seen = question.id if isinstance(question, Question) else question
        return await self._runner.resume(session, answer, seen, allow_changed_graph, None, self._deps_or(deps))

    def resume_sync(
        self,
        session: str,
        answer: Any = NO_ANSWER,
        *,
        question: Question | int | None = None,
        allow_changed_graph: bool = False,
        deps: Any = None,
    ) -> RunResult[Output]:
        """`resume` for code that is not async."""
        return run_blocking(
            self.resume(session, answer, question=question, allow_changed_graph=allow_changed_graph, deps=deps)
        )

    async def abandon(self, session: str) -> None:
        """Give up an unfinished run. The conversation stays, and none of your own nodes is run."""
        await self._runner.abandon(session)

    async def fork(self, session: str, at: str | int | None = None, *, name: str | None = None) -> str:
        """Copy a session up to the exchange with the message `at`, such as "m12", and return the copy's name.

        Any agent on the same store can continue the copy, with `resume` or with `run`.
        """
        return await housekeeping.fork(self.store, session, at, name)

    async def roll_back(self, session: str, to: str | int) -> Rollback:
        """Take a session back to the exchange with the message `to`, undoing later calls where tools say how."""
        return await self._runner.roll_back(session, to)

    def as_tool(self, *, name: str, description: str) -> Tool:
        """This agent as another's tool, with one argument, `task`. Only its answer enters the caller's history.

        It runs inside the caller's session, on the caller's limits as well as its own.
        """
        return sub_agent_tool(name, description, self._runner.plan, self._runner.limits, self._deps)

    def _deps_or(self, given: Any) -> Any:
        return self._deps if given is None else given

    def _resume_stream(
        self, session: str, answer: Any = NO_ANSWER, question: int | None = None, allow_changed_graph: bool = False
    ) -> RunStream[Output]:
        return RunStream(
            lambda listener: self._runner.resume(session, answer, question, allow_changed_graph, listener, self._deps)
        )

    async def _compress_now(self, session: str) -> list[Event]:
        own = (node for node in self._strategy._paths().values() if isinstance(node, Compress))
        return await self._runner.between_runs(session, next(own, None) or Compress())

    def _changed(self, **changes: Any) -> "Agent":
        """An agent like this one, but for the given arguments."""
        same = {"model": self.model, "tools": self._tools, "strategy": self._strategy, "store": self.store}
        same |= {"system_prompt": self._system_prompt, "deps": self._deps, "on_event": self._runner.observers}
        return Agent(**{**same, **self._runner.limits.settings, **changes})
