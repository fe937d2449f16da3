"""Context: what a node, a condition or a tool can see and do."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any, Generic, overload

from typing_extensions import TypeVar

from strategraph._logging import listening
from strategraph._text import did_you_mean, well_formed
from strategraph.errors import ConfigurationError, GraphError
from strategraph.llm.messages import Message, Origin
from strategraph.llm.model import Model
from strategraph.llm.request import Usage
from strategraph.llm.tokens import total_tokens
from strategraph.log.events import EventType
from strategraph.log.excerpts import capped
from strategraph.log.history import FrozenList, History
from strategraph.runtime.branch_state import BranchState
from strategraph.runtime.journal import Journal
from strategraph.runtime.limits import Allowance
from strategraph.runtime.model_calls import ModelCalls
from strategraph.runtime.plan import Plan, Stop
from strategraph.runtime.questions import Pause
from strategraph.runtime.state import State
from strategraph.runtime.toolbox import ToolChoice, as_choice
from strategraph.tools.results import Reply, messages_in

Deps = TypeVar("Deps", default=Any)
T = TypeVar("T")


class Context(Generic[Deps]):
    """One run's state. What a node adds through it counts only if the node succeeds.

    Annotate it as `Context[YourDeps]` to give `deps` its type.
    """

    _is_run_context = True
    _run_part: Callable[..., Any]
    """`nesting.run_part`, for the nodes of subgraphs, which are below the runtime and cannot import it."""

    def __init__(self, plan: Plan, journal: Journal, allowance: Allowance, deps: Any = None) -> None:
        self.deps: Deps = deps
        """What the run was given as `deps`, such as a connection. It is never stored."""
        self._plan = plan
        self._journal = journal
        self._session = journal.session
        self._scope = journal.scope
        self._run = journal.scope.run
        self._state: State | BranchState = State(journal.session, journal.scope.agent.path)
        self._in_branch = False
        self._approvals = plan.approvals
        """The `Approve` nodes that cover what runs here, those of the graphs around this one included."""
        self._allowance = allowance
        self._models = ModelCalls(plan, journal, allowance)
        self._verbose = listening(logging.INFO)
        self._value: object = None
        self._stop: Stop | None = None
        self._calls_this_step = 0
        self._asked_this_step: tuple[dict[str, Any], ...] = ()
        self._too_big = bool(self._run.last_step.get("too_big"))
        self._trigger: Callable[[History], object] | None = None
        self.error: Exception | None = None
        """The error that an error edge caught, in the step that the edge leads to."""

    @property
    def session(self) -> str:
        """The session's name."""
        return self._session.name

    @property
    def run(self) -> str:
        """This run's id."""
        return self._run.id

    @property
    def node(self) -> str:
        """The name of the node that is running."""
        return self._run.node

    @property
    def usage(self) -> Usage:
        """What this run has consumed so far."""
        return self._scope.agent.run.usage

    @property
    def log(self) -> Any:
        """A structlog logger bound to the session, the run and the node."""
        return self._journal.logger(self._plan.silent)

    @property
    def history(self) -> History:
        """The history as it stands, without the value in flight."""
        return self._history_with([])

    def state(self, kind: type[T], /) -> T:
        """This run's one instance of a dataclass or pydantic model, made from its defaults. Change it in place."""
        return self._state.get(kind)

    def visits(self, name: str) -> int:
        """How often this run has entered the node, the current visit included."""
        if name not in self._plan.stops:
            raise GraphError(f"The strategy has no node {name!r}. {did_you_mean(name, self._plan.stops)}")
        return self._run.visits.get(name, 0) + (name == self._run.node)

    async def measure(self, value: object = None) -> History:
        """The request that would be sent once `value`, such as text or tool results, is added."""
        await self._models.prepare()
        return self._history_with(messages_in(value))

    def add_message(self, message: Message | str) -> None:
        """Add a message to the history; text becomes a user-role message written by a node.

        While a call waits for its result, the message is held back until after that result.
        """
        if isinstance(message, str):
            message = Message("user", message, origin="node")
        elif not isinstance(message, Message):
            raise ConfigurationError(f"add_message takes text or a Message, not {type(message).__name__}.")
        if message.role == "assistant" and self._scope.unanswered:  # It answers in place of a model that failed.
            self._models.keep_unanswered()
        self._journal.add_message(message, self._origin_of(message))

    async def call_model(
        self, *, model: Model | str | None = None, tools: ToolChoice | None = None, **params: Any
    ) -> Reply:
        """Send the history and add the reply to it. `tools` picks among the agent's; `params` go to litellm."""
        return await self._models.converse(self._plan.model_for(model, aside=False), as_choice(tools), params)

    async def complete(
        self, messages: Sequence[Message] | str, *, model: Model | str | None = None, **params: Any
    ) -> Reply:
        """Ask a model something on the side: no history and no tools, but it counts toward usage and limits."""
        asked = [Message("user", messages)] if isinstance(messages, str) else messages
        return await self._models.aside(self._plan.model_for(model, aside=True), asked, params)

    @overload
    def ask(self, text: str, data: Any = None, parse: None = None) -> Any: ...
    @overload
    def ask(self, text: str, data: Any = None, *, parse: Callable[[Any], T]) -> T: ...
    @overload
    def ask(self, text: str, data: Any, parse: Callable[[Any], T]) -> T: ...
    def ask(self, text: str, data: Any = None, parse: Callable[[Any], Any] | None = None) -> Any:
        """Pause the run with a question. On `resume(answer=...)` this node runs again, and this returns the answer.

        `data` is JSON for whoever answers. `parse` converts the answer; if it raises ValueError, the run
        stays paused. Ask before doing anything that must not happen twice.
        """
        if self._calls_this_step:
            raise ConfigurationError("Only a node can ask a question. Put one, such as Approve, before ExecuteTool.")
        content = {"text": well_formed(str(text)), "node": self._place, "data": _as_json(data, "A question's data")}
        question = {**content, "repeat": self._asked_this_step.count(content)}
        self._asked_this_step += (content,)
        # An answer holds only for the very question that it was given to.
        for asked, given in reversed(self._run.answers):
            if asked == question:
                answer = self._plan.codec.decode(given["value"])
                try:
                    return parse(answer) if parse else answer
                except (ValueError, TypeError) as error:
                    raise Pause(question, str(error)) from None
        raise Pause(question)

    def emit(self, type: str, /, **data: Any) -> None:
        """Record an event of your own with this step. It appears as "custom.<type>"; `data` must be JSON."""
        self._journal.stage(f"{EventType.CUSTOM}.{type}", _as_json(data, f"The data of the event {type!r}"))

    @property
    def _place(self) -> str:
        return self._scope.place_of(self._run.node)

    def _commits_at_once(self, node: object) -> bool:
        """Whether nothing can come between this node's return and its step's commit."""
        stop = self._stop
        return stop is not None and stop.node is node and not (stop.policy or stop.runs_own_code)

    def _take_back(self) -> None:
        """Undo what the current attempt at a step has done since its last write."""
        self._journal.roll_back()
        self._calls_this_step, self._asked_this_step = 0, ()
        self._state.take_back()

    def _origin_of(self, message: Message) -> Origin | None:
        """The run's input is the first text that a node is handed and adds. The rest is the nodes' own."""
        handed = self._value.content if isinstance(self._value, Message) else self._value
        awaiting_input = message.role == "user" and self._scope.conversation.run_input is None
        awaiting_input &= message.origin != "memory"  # What is recalled for a request may well quote it.
        if awaiting_input and isinstance(handed, str) and well_formed(handed) in message.content:
            return "user"
        return "node" if message.origin in ("user", "model") and message is not self._value else None

    def _history_with(self, pending: list[Message]) -> History:
        conversation = self._scope.conversation
        raw, characters = conversation.size()
        more = [*(capped(message, conversation.result_cap) for message in pending), *conversation.held]
        tokens = self._scope.meter.tokens(raw + total_tokens(more) + self._models.schema_tokens)
        characters += sum(message.characters for message in more)
        return History(FrozenList(conversation.messages, more), characters, tokens, *self._models.window())


def _as_json(data: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(data, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"{what} must be JSON: {error}.") from None
