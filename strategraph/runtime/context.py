"""Context: all that a node, a condition or a tool can see and do. The built-in ones use nothing else."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, Literal, overload

from typing_extensions import TypeVar

from strategraph._callables import awaited, with_context
from strategraph._checks import check_positive
from strategraph._text import did_you_mean, well_formed
from strategraph.errors import ConfigurationError, GraphError
from strategraph.graph.edge import Edge
from strategraph.graph.prompts import ContextFunction, gives_tools
from strategraph.graph.spec import ToolChoice, as_choice
from strategraph.graph.strategy import InnerGraph, Strategy
from strategraph.llm.messages import Lifetime, Message
from strategraph.llm.model import Model
from strategraph.llm.request import Reply, Usage
from strategraph.log.events import Data, Event, EventType
from strategraph.log.history import FrozenList, History
from strategraph.log.store import Store
from strategraph.runtime import compression, model_calls, steering, subgraphs, tool_calls
from strategraph.runtime.compression import AnyCompressor
from strategraph.runtime.frame import Frame, on_offer, tools_from
from strategraph.runtime.pauses import Pause
from strategraph.runtime.state import Slot
from strategraph.stores import passages
from strategraph.tools.results import ToolResult, ToolResults, as_message
from strategraph.tools.tool import Tool

Deps = TypeVar("Deps", default=Any)
T = TypeVar("T")
_ABOUT_MEMORY = (
    EventType.MEMORY_OPENED,
    EventType.MEMORY_CHANGED,
    EventType.PLAN_UPDATED,
    EventType.REQUIREMENT_CHANGED,
)
_RESERVED = {kind for name, kind in vars(EventType).items() if name.isupper()}.difference(_ABOUT_MEMORY)


class Context(Generic[Deps]):
    """One run's state. What a node adds through it counts only if the node succeeds.

    Annotate it as `Context[YourDeps]` to give `deps` its type.
    """

    _is_run_context = True

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.deps: Deps = frame.deps
        """What the run was given as `deps`, such as a connection. It is never stored."""
        self.error: Exception | None = None
        """The error that an error edge caught, in the step that the edge leads to."""

    # Where the run stands.

    @property
    def session(self) -> str:
        """The session's name."""
        return self._frame.session.name

    @property
    def run(self) -> str:
        """This run's id."""
        return self._frame.scope.id

    @property
    def scope(self) -> str:
        """The subgraph, branch or sub-agent that is running, as in `Event.scope`; "" in the main graph."""
        return self._frame.scope.path

    @property
    def node(self) -> str:
        """The name of the node that is running."""
        return self._frame.scope.node

    @property
    def usage(self) -> Usage:
        """What this run has consumed so far."""
        return self._frame.scope.agent.usage

    @property
    def log(self) -> Any:
        """A structlog logger bound to the session, the run and the node."""
        return self._frame.log

    def state(self, kind: type[T], /, *, scope: Literal["run", "session"] = "run") -> T:
        """This run's one instance of a dataclass or pydantic model, made from its defaults. Change it in place.

        With `scope="session"` it is the session's. That one is in the log, and a fork or a rollback takes it along.

        A step that fails leaves it as it was, though a subgraph's finished steps stand. A branch sees the others'
        changes at once, and if its step fails or pauses, only its own are taken back. A change made in another thread
        or task, to an object that several running branches use, stays: nothing tells whose it is.
        """
        if scope not in ("run", "session"):
            raise ConfigurationError(f'The scope of state is "run" or "session", not {scope!r}.')
        found: T = self._frame.state.get(Slot(kind, scope == "session"))
        return found

    @property
    def edges(self) -> Sequence[Edge]:
        """Those of the graph that is running."""
        return self._frame.plan.graph.edges

    def visits(self, name: str) -> int:
        """How often this run has entered the node, the current visit included."""
        if name not in (steps := self._frame.plan.steps):
            raise GraphError(f"The strategy has no node {name!r}. {did_you_mean(name, steps)}")
        return self._frame.scope.visits.get(name, 0) + (name == self.node)

    # Reading the history.

    @property
    def history(self) -> History:
        """The history as it stands, without the value in flight."""
        return self._frame.history()

    async def measure(self, value: object = None) -> History:
        """The request that would be sent once `value`, such as text or tool results, is added."""
        await self._frame.learn_windows()
        return self._frame.history(self._frame.messages_in(value))

    @property
    def originals(self) -> MappingProxyType[int, Message]:
        """Every message of this history by id, whole and in order, whatever the model can still see."""
        return MappingProxyType(self._frame.scope.conversation.originals)

    async def search(
        self, query: str, *, within: Message | None = None, limit: int = 20, loose: bool = False
    ) -> list[passages.Passage]:
        """The passages that the model can no longer see, or those `within` one message, that best match these words.

        With `loose`, where none does, words such as "will" count too, and so do parts of words in recent passages.
        """
        check_positive(limit=limit)
        return await passages.search(self._frame.scope.conversation, query, within, limit, loose)

    @property
    def prompt(self) -> str:
        """The system prompt in force."""
        return self._frame.scope.conversation.prompt

    @property
    def tools(self) -> Mapping[str, Tool[..., Any]]:
        """The tools in force, by name."""
        return MappingProxyType(self._frame.tools)

    @property
    def final_result(self) -> Message | None:
        """The result of a final tool, if the history ends with one."""
        found = self._frame.final_result()
        return found[1] if found else None

    # Changing it.

    def add_message(self, message: Message | str, *, lifetime: Lifetime | None = None, key: str | None = None) -> None:
        """Add a message to the history; text becomes a user-role message written by a node.

        While a call waits for its result, the message is held back until after that result. `lifetime` and `key`
        set those of the `Message`. The same text under the same key changes nothing, and so keeps the provider's cache.
        A history must open with a user's message, so the only one that could open it is never removed.

        Text that is too long for the window is shown as its head and tail, with a handle for `recall`. Pinned text
        is not cut, nor is the run's input, which counts as the user's.
        """
        if isinstance(message, str):
            message = Message("user", message, origin="node")
        elif not isinstance(message, Message):
            raise ConfigurationError(f"add_message takes text or a Message, not {type(message).__name__}.")
        if lifetime is not None or key is not None:
            message = dataclasses.replace(message, lifetime=lifetime or message.lifetime, key=key or message.key)
        if message.role == "assistant":  # It may answer in place of a model that failed.
            model_calls.keep_unanswered(self._frame)
        self._frame.add_message(message)
        if (running := tool_calls.running_call.get()) and running.frame is self._frame:
            running.added.append(message)

    def add_results(self, results: Iterable[ToolResult]) -> None:
        """Add tool results to the history."""
        for result in results:
            if not isinstance(result, ToolResult):
                raise ConfigurationError(f"add_results takes ToolResults, and one is {type(result).__name__}.")
            message, short, notice = as_message(result)
            self._frame.journal.add_message(message, None, short, notice)
            tool_calls.stream_result(self._frame, result)

    def set_instructions(self, text: str) -> None:
        """Put text after the system prompt, in place of what this node last put there.

        It lasts for the session, unless the node is taken out of the graph.
        """
        others = {node: each for node, each in self._frame.scope.conversation.instructions.items() if node}
        self._frame.stage_prompt(others | {self._frame.place: text})

    @property
    def too_big(self) -> bool:
        """The verdict that `on_too_big` reads. A node sets it, and `compress` clears it."""
        return self._frame.too_big

    @too_big.setter
    def too_big(self, verdict: bool) -> None:
        self._frame.too_big = bool(verdict)

    @property
    def trigger(self) -> Callable[[History], object] | None:
        """The test behind that verdict, if a node sets it. A compressor can then tell when it has done enough."""
        return self._frame.trigger

    @trigger.setter
    def trigger(self, test: Callable[[History], object] | None) -> None:
        self._frame.trigger = test

    @property
    def head_start(self) -> float:
        """How far short of the trigger a node of this graph wants to be visited, as a share of it. Mostly 0."""
        return self._frame.plan.head_start

    async def compress(
        self,
        value: object,
        compressor: AnyCompressor,
        *,
        model: Model | str | None = None,
        fallback: AnyCompressor | None = None,
    ) -> None:
        """Put what a compressor proposes in the history's place. It stays valid, and keeps what is pinned.

        Args:
            value: The value in flight, for which room is left.
            compressor: A compressor, or a plain function from the exchanges to those to keep and any notes.
            model: The one that the compressor may ask; by default, the agent's.
            fallback: Takes over if the compressor fails or keeps too much to fit. None makes that an error.
        """
        await compression.compress(self._frame, self, value, compressor, model, fallback)
        self._frame.too_big = False

    # Models, tools and inner graphs.

    async def call_model(
        self,
        *,
        model: Model | str | None = None,
        tools: ToolChoice | ContextFunction | None = None,
        stream: bool = True,
        **params: Any,
    ) -> Reply:
        """Send the history and add the reply to it. After a final tool's result, that is the reply instead.

        Args:
            model: By default, the agent's.
            tools: Those on offer: names of the agent's, or functions, or a function of the context. By default, all.
            stream: False holds the tokens back from `Agent.stream`, so that a later node can redact the reply.
            **params: Passed to the model.
        """
        frame = self._frame

        async def prepare() -> ToolChoice | None:
            if frame.session.inbox:
                await steering.deliver(frame, Context, frame.waiting_messages())
            await frame.refresh(self)
            if gives_tools(tools):
                return None if frame.session.is_dry_run else await tools_from(tools, self)
            choice = as_choice(tools)  # type: ignore[arg-type]
            return choice and on_offer(choice, self)

        return await model_calls.converse(frame, model, prepare, params, stream)

    async def complete(
        self, messages: Sequence[Message] | str, *, model: Model | str | None = None, **params: Any
    ) -> Reply:
        """Ask a model something on the side: no history and no tools, but it counts toward usage and limits."""
        asked = [Message("user", messages)] if isinstance(messages, str) else messages
        return await model_calls.on_the_side(self._frame, model, asked, params)

    async def run_calls(
        self, reply: Reply, *, concurrency: int | None = 1, timeout: float | None = None, stream: bool = False
    ) -> ToolResults:
        """Run a reply's calls. Denials and approvals hold, and on a resume no call runs twice.

        Args:
            reply: Whatever goes wrong with one of its calls becomes that call's result.
            concurrency: The most to run at once, or None for all.
            timeout: Seconds for each call, unless its tool has its own.
            stream: True, from a node that will not change them, lets a stream have each result as it comes.
        """
        if not isinstance(reply, Reply):
            raise ConfigurationError(f"run_calls takes a Reply, not {type(reply).__name__}.")
        check_positive(concurrency=concurrency, timeout=timeout)
        return await tool_calls.run_calls(self._frame, self, reply, concurrency, timeout, stream)

    def progress(self, text: str = "", /, **data: Any) -> None:
        """In a tool: tell a stream how the call is going, at once. It is not logged, and `data` must be JSON."""
        tool_calls.stream_progress(self._frame, _as_json(data, "The data of progress") | {"text": str(text)})

    async def run_graph(self, graph: InnerGraph | Strategy, value: Any = None) -> Any:
        """Run a graph inside this step and give its output. A resumed step goes on where that graph stood.

        If the resumed step gives it another text, the graph starts afresh.
        """
        graph = graph if isinstance(graph, InnerGraph) else InnerGraph(graph)
        return await subgraphs.run_graph(self._frame, Context, graph, value)

    async def run_branches(
        self,
        branches: Iterable[tuple[InnerGraph, Any]],
        *,
        concurrency: int | None = None,
        merge: Callable[..., Any] | None = None,
        keep_going: bool = False,
    ) -> Any:
        """Run graphs at once, each on its own value, and give the list of their outputs.

        Args:
            branches: Each is a graph from `InnerGraph.branch`, and its input.
            concurrency: The most that run at once.
            merge: Makes the output from that list, as a function of `(outputs)` or `(ctx, outputs)`.
            keep_going: Whether a branch that fails gives a `Failed`, and the others go on.
        """
        merging = merge and with_context(merge, "merge=")
        check_positive(concurrency=concurrency)
        outputs = await subgraphs.run_branches(self._frame, Context, list(branches), concurrency, keep_going)
        return await awaited(merging(self, outputs)) if merging else outputs

    # People, and the log.

    @overload
    def ask(self, text: str, data: Any = None, parse: None = None, *, pause: bool = True) -> Any: ...
    @overload
    def ask(self, text: str, data: Any = None, *, parse: Callable[[Any], T], pause: Literal[True] = True) -> T: ...
    @overload
    def ask(self, text: str, data: Any, parse: Callable[[Any], T], *, pause: Literal[True] = True) -> T: ...
    @overload
    def ask(self, text: str, data: Any, parse: Callable[[Any], T], *, pause: bool) -> T | None: ...
    def ask(self, text: str, data: Any = None, parse: Callable[[Any], Any] | None = None, *, pause: bool = True) -> Any:
        """Pause the run with a question. On `resume(answer=...)` this node runs again, and this returns the answer.

        `data` is JSON for whoever answers. `parse` converts the answer; if it raises ValueError, the run
        stays paused. With `pause=False`, a question that has no answer yet gives None. Ask before doing anything
        that must not happen twice.

        A node may ask several questions. One that comes out differently when the node runs again is asked afresh.
        A pause takes no error edge.
        """
        frame = self._frame
        if tool_calls.is_in_a_tool(frame):
            raise ConfigurationError("Only a node can ask a question. Put one, such as Approve, before ExecuteTool.")
        content = {"text": well_formed(str(text)), "node": frame.place, "data": _as_json(data, "A question's data")}
        question = {**content, "repeat": frame.questions.count(_as_asked(content))}
        # An answer holds only for the very question that it was given to.
        answers = reversed(frame.scope.answers)
        given = next((given for asked, given in answers if _as_asked(asked) == _as_asked(question)), None)
        if given is None and not pause:
            return None
        frame.questions += (_as_asked(content),)
        if given is None:
            raise Pause(question)
        answer = frame.plan.codec.decode(given["value"])
        try:
            return parse(answer) if parse else answer
        except (ValueError, TypeError) as error:
            raise Pause(question, str(error)) from None

    def emit(self, type: str, /, **data: Any) -> None:
        """Log an event of your own with this step. It appears as "custom.<type>"; `data` must be JSON."""
        self._frame.journal.stage(f"{EventType.CUSTOM}.{type}", _as_json(data, f"The data of the event {type!r}"))

    async def record(self, type: str, /, **data: Any) -> None:
        """Log an event at once, under this very type, for what has happened whether or not the step succeeds."""
        if type in _RESERVED:
            raise ConfigurationError(f"Only the runtime writes {type!r} events. Choose another type.")
        await self._frame.journal.write_now(type, _as_json(data, f"The data of the event {type!r}"))

    @property
    def events(self) -> Sequence[Event]:
        """The session's log so far."""
        return FrozenList(self._frame.session.events)

    @property
    def store(self) -> Store:
        """Where the session is kept."""
        return self._frame.session.store

    @property
    def cache(self) -> dict[Any, Any]:
        """For what you work out from this history or the log. It outlasts a run, but may be empty at any step."""
        return self._frame.scope.conversation.cache


def _as_asked(question: Data) -> Data:
    """A call's id says which call a question is about, and is no part of what is asked."""
    data = question["data"]
    return question | {"data": data | {"call_id": None}} if isinstance(data, dict) else question


def _as_json(data: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(data, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"{what} must be JSON: {error}.") from None
