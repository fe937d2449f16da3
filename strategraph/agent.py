"""Agent: a model, tools, a strategy and a store, put together."""

import json
import os
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Any, Generic, TypeVar, _SpecialForm

from strategraph._callables import AnyCallable, is_async, name_of
from strategraph._threads import run_blocking
from strategraph.errors import ConfigurationError, ContextOverflowError
from strategraph.graph.edge import FINISH
from strategraph.graph.prompts import ContextFunction, gives_tools, parts_of
from strategraph.graph.strategy import GraphNode, Node, Strategy
from strategraph.llm.messages import Message
from strategraph.llm.model import Model, as_model
from strategraph.llm.request import Reply
from strategraph.log.events import Event, Question
from strategraph.log.rewinding import Rollback, fork
from strategraph.log.session import Session, check_name, must_exist
from strategraph.log.store import Store
from strategraph.nodes import Compress, StructuredOutput
from strategraph.runtime import steering
from strategraph.runtime.context import Context
from strategraph.runtime.limits import Limits
from strategraph.runtime.pauses import NO_ANSWER
from strategraph.runtime.plan import AgentGraph, Plan, SubAgent
from strategraph.runtime.result import Output, RunResult, RunStream, conversation_of
from strategraph.runtime.runner import Runner
from strategraph.runtime.state import Slot, State
from strategraph.stores.opening import open_store
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression
from strategraph.tools.tool import Tool
from strategraph.transcripts.rows import Rows, history_from

T = TypeVar("T")


class Agent(Generic[Output]):
    """Runs a strategy. It holds no run's state, so one Agent can serve many runs at once.

    Args:
        model: A `Model`, or a litellm name.
        tools: Plain typed functions, sync or async; or a function of the context that gives them.
        system_prompt: Sent first in every request. It may be a function of the context, sync or async.
        strategy: The loop; by default `single_run_with_history_compression()`. It is validated and
            copied now, so later edits do not reach this agent.
        store: Where sessions are kept: a path, "sqlite:///agent.db", "postgresql://..." or another
            agent's `store`. By default, in memory.
        output: A pydantic model or another type for the run's output. It adds `StructuredOutput` before FINISH.
        deps: What nodes and tools get as `ctx.deps`, unless the run is given its own.
        on_event: A function, or several, called with each `Event` once it is in the log. It gets no tokens.
        record_values: Whether the log also gets each step's input, output and state, and the text of side calls, for
            traces. These can hold what a node later redacts.
        max_steps: The most nodes that one `run` or `resume` may go through, in all its branches. None lifts a limit.
        max_tokens: No model is called once this many tokens, in and out, have been used.
        max_cost: No model is called once this many US dollars have been spent. Under either of these two, calls run at
            once only while the limit has room for them all.
        max_seconds: The run is stopped after this long, even in the middle of a step.
    """

    def __init__(
        self,
        model: Model | str,
        tools: Iterable[AnyCallable] | ContextFunction = (),
        *,
        system_prompt: str | ContextFunction | None = None,
        strategy: Strategy | None = None,
        store: Store | str | os.PathLike[str] | None = None,
        output: "type[Output] | UnionType | _SpecialForm | None" = None,
        deps: Any = None,
        on_event: Callable[[Event], object] | Iterable[Callable[[Event], object]] = (),
        record_values: bool = False,
        max_steps: int | None = 2_500,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_seconds: float | None = None,
    ) -> None:
        strategy = single_run_with_history_compression() if strategy is None else strategy
        if not isinstance(strategy, Strategy):
            hint = f" Call it: {name_of(strategy)}()." if callable(strategy) else ""
            raise ConfigurationError(f"strategy= takes a Strategy, not {strategy!r}.{hint}")
        if not gives_tools(tools) and (not isinstance(tools, Iterable) or isinstance(tools, str)):
            raise ConfigurationError(f"tools= takes a list of functions, or a function of (ctx), not {tools!r}.")
        observers = list(on_event) if isinstance(on_event, Iterable) else [on_event]
        if not all(callable(observer) and not is_async(observer) for observer in observers):
            raise ConfigurationError("on_event= takes plain functions of an Event. For async code, use stream().")
        self._strategy = strategy.copy() if output is None else _ending_in(strategy, output)
        self.system_prompt = system_prompt
        """As it was given. To change it, use `replace`."""
        self.tools: Any = tuple(tools) if isinstance(tools, Iterable) else tools
        """The tools that it was given, without those that its nodes bring."""
        listed, tools_for = ((), [self.tools]) if callable(self.tools) else (self.tools, [])
        prompt = parts_of(system_prompt)
        plan = Plan(self._strategy, as_model(model), listed, prompt, tools_for=tools_for, records_values=record_values)
        limits = Limits(max_steps, max_tokens, max_cost, max_seconds)
        self._runner = Runner(plan, open_store(store), limits, observers, deps)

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

    @property
    def needs_deps(self) -> str | None:
        """Why each run must be given `deps`; None if nothing takes them, or the agent has its own."""
        return self._runner.plan.needs_deps if self._runner.deps is None else None

    async def run(
        self, task: Any = None, *, session: str | None = None, deps: Any = None, history: Rows | None = None
    ) -> RunResult[Output]:
        """Run the strategy on `task`. The same `session` again continues the conversation.

        A new session can start from a `history` of Messages or OpenAI-style dicts, repaired with a warning if need be.
        """
        return await self._runner.start(task, session, None, deps, history_from(history))

    def run_sync(
        self, task: Any = None, *, session: str | None = None, deps: Any = None, history: Rows | None = None
    ) -> RunResult[Output]:
        """`run` for code that is not async. It also works in a notebook."""
        return run_blocking(self.run(task, session=session, deps=deps, history=history))

    def stream(
        self,
        task: Any = None,
        *,
        session: str | None = None,
        deps: Any = None,
        history: Rows | None = None,
        request_id: str | None = None,
    ) -> RunStream[Output]:
        """`run`, giving each event as it happens and the model's text piece by piece.

        It raises `SessionError` if the session has already taken this `request_id`, here or in `send`.
        """
        earlier = history_from(history)
        return RunStream(lambda listener: self._runner.start(task, session, listener, deps, earlier, request_id))

    async def send(self, session: str, message: str | Message, *, request_id: str | None = None) -> None:
        """Give a message to a run that is busy or paused, in any process. It is taken once, at the next exchange.

        That is after the results of running tools, or after a question's answer. If the run stops early, the message
        waits, and comes before the next task. Raises `SessionError` if the run has ended: then give it to `run`.
        It does nothing if the session has already taken this `request_id`.
        """
        await steering.send(self.store, session, message, request_id)

    async def messages(self, session: str) -> list[Message]:
        """The conversation as it happened: whole, whatever was compressed, and with no prompt or note.

        It leaves out messages with a key or for one request only. A trimmed session gives what is left.
        """
        check_name(session)
        return conversation_of(must_exist(await Session(session, self.store).refreshed()))

    async def state(self, session: str, kind: type[T]) -> T:
        """A copy of the session's `ctx.state(kind, scope="session")`, as last saved. Changing it changes nothing."""
        check_name(session)
        stored = must_exist(await Session(session, self.store).refreshed())
        found: T = State(stored, "").get(Slot(kind, outlives_the_run=True))
        return found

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
        return await self._runner.resume(session, answer, question, allow_changed_graph, None, deps)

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

    def stream_resume(
        self,
        session: str,
        answer: Any = NO_ANSWER,
        *,
        question: Question | int | None = None,
        allow_changed_graph: bool = False,
        deps: Any = None,
    ) -> RunStream[Output]:
        """`resume`, giving each event as it happens and the model's text piece by piece."""
        return RunStream(
            lambda listener: self._runner.resume(session, answer, question, allow_changed_graph, listener, deps)
        )

    async def compress(self, session: str) -> list[Event]:
        """Compress a session's history between two runs, as this agent's graph would. Gives the events written."""
        own = (self._strategy.node(path) for path in self._strategy.find("compress"))
        return await self._runner.between_runs(session, next(own, None) or Compress())

    async def abandon(self, session: str) -> None:
        """Give up an unfinished run. The conversation stays, and none of your own nodes is run."""
        await self._runner.abandon(session)

    async def fork(self, session: str, at: str | int | None = None, *, name: str | None = None) -> str:
        """Copy a session up to the exchange with the message `at`, such as "m12", and return the copy's name.

        Any agent on the same store can continue the copy, with `resume` or with `run`.
        """
        return await fork(self.store, session, at, name)

    async def roll_back(self, session: str, to: str | int) -> Rollback:
        """Take a session back to the exchange with the message `to`, undoing later calls where tools say how."""
        return await self._runner.roll_back(session, to)

    def as_tool(self, *, name: str, description: str) -> Tool:
        """This agent as another's tool, with one argument, `task`. Only its answer enters the caller's history.

        It runs inside the caller's session, on the caller's limits as well as its own. Its `store` and `on_event`
        are not used.
        """
        own = self._runner
        return Tool.from_graph(SubAgent(own.plan, own.limits, own.deps), name=name, description=description)

    def as_node(self) -> Node:
        """This agent as a node on the outer history, with its own prompt, model, tools and limits. `add` calls this."""
        own = self._runner
        graph = {"strategy": self._strategy, "model": self.model, "tools": self.tools}
        prompt = parts_of(self.system_prompt)
        return GraphNode(AgentGraph(**graph, system_prompt=prompt, limits=own.limits, deps=own.deps), "agent")

    def replace(self, **changes: Any) -> "Agent":
        """An agent like this one, on the same store, but for the arguments that are given."""
        own = self._runner
        same = {"model": self.model, "tools": self.tools, "strategy": self._strategy, "store": self.store}
        same |= {"system_prompt": self.system_prompt, "deps": own.deps, "on_event": own.observers}
        return Agent(**{**same, **own.limits.settings, "record_values": own.plan.records_values, **changes})


def runner_of(agent: Agent[Any]) -> Runner:
    """For workers and experiments, which run an agent's plan under limits and on a store of their own."""
    return agent._runner  # noqa: SLF001


def _ending_in(strategy: Strategy, kind: Any) -> Strategy:
    """A copy whose output has this type. The model is told so at the start, which often saves the last call."""

    def as_reply(ctx: Context, value: Any) -> Any:
        """A subgraph's answer is text, which Compress would take for more input although it is in the history."""
        said = ctx.history.messages[-1:]
        return Reply(value) if said and said[0].role == "assistant" and said[0].content == value else value

    ending, node = strategy.copy(), StructuredOutput(kind, from_text=True)
    told = f"Give your final answer as JSON alone, in this schema: {json.dumps(node.schema, ensure_ascii=False)}"
    own = ending.instructions
    ending.instructions = f"{own}\n\n{told}".strip() if isinstance(own, str) else (*parts_of(own), told)
    ending.insert(node, before=FINISH, name="output")
    for path in strategy.find("compress")[:1]:
        compress = ending.add(strategy.node(path), "compress_for_output")
        ending.edge("output", compress, on_error=ContextOverflowError, transform=as_reply)
        ending.edge(compress, "output")
    return ending
