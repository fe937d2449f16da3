"""Frame: what the runtime holds for one graph while it runs. Nodes see it through a `Context`."""

import copy
import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strategraph._callables import must_await, name_of
from strategraph._logging import get_logger, listening
from strategraph._text import well_formed
from strategraph.errors import NodeError, StrategraphError
from strategraph.graph.approvals import Approval, owned, reaching_out_of
from strategraph.graph.edge import START
from strategraph.graph.prompts import ContextFunction, joined
from strategraph.graph.spec import ToolChoice
from strategraph.llm.messages import Message, Origin, total_tokens
from strategraph.llm.model import Model
from strategraph.llm.request import Reply, Usage
from strategraph.log.events import Data, EventType, history_of
from strategraph.log.excerpts import Shown, capped, excerpt, what_fits
from strategraph.log.history import FrozenList, History, instructions_in
from strategraph.log.journal import Journal, LaterJournal
from strategraph.log.records import unstorable
from strategraph.runtime.limits import LimitTracker
from strategraph.runtime.plan import Plan
from strategraph.runtime.state import BranchState, State
from strategraph.tools.results import as_message, is_results
from strategraph.tools.tool import Tool, as_tool
from strategraph.tools.toolbox import Offer

_FITS_WHOLE = 0.8
"""Of the room beside what is pinned. A node's text that needs more is shown in part."""


@dataclass
class Learnt:
    """What a run's nodes have turned out to use, though no spec said so. It lasts while the session is loaded."""

    run: str = ""
    schema_tokens: int = 0
    readers: dict[str, tuple[Model, Mapping[str, Any]]] = field(default_factory=dict)
    tools: dict[str, Tool[..., Any]] = field(default_factory=dict)


class Frame:
    """A scope together with its plan, journal, limits and state."""

    def __init__(self, plan: Plan, journal: Journal, limits: LimitTracker, deps: Any = None) -> None:
        self.plan, self.journal, self.limits, self.deps = plan, journal, limits, deps
        self.session, self.scope = journal.session, journal.scope
        self.state: State | BranchState = State(self.session, self.scope.agent.path)
        self.outer: Frame | None = None
        self.in_branch = False
        self.records_values = plan.records_values
        self.reply_may_change_outside = False
        """Whether a node of the graph around this one may change the reply that this one ends with."""
        self.verbose = listening(logging.INFO)
        self.too_big = bool(self.scope.last_step.get("too_big"))
        self.trigger: Callable[[History], object] | None = None
        self.root = self
        """The main graph's frame."""
        self.own_prompt, self.toolbox = plan.fixed_prompt, plan.toolbox
        """As `refresh` last found them."""
        self.streamed_results: set[str] = set()
        self._as_tools: dict[Any, Tool[..., Any]] = {}
        self.begin_attempt(None)

    def begin_attempt(self, value: object) -> None:
        self.value = value
        self.calls_run = self.graphs_run = 0
        self.questions: tuple[Data, ...] = ()
        self.journal.reply = value if isinstance(value, Reply) else None

    def take_back(self) -> None:
        """Undo what the current attempt at a step has done since its last write."""
        self.journal.roll_back()
        self.state.take_back()
        self.begin_attempt(self.value)

    def detached(self) -> "Frame":
        """A copy for work that outlasts the step. It sees the history as it is now, and cannot change it."""
        other, scope = copy.copy(self), copy.copy(self.scope)
        scope.parent, scope.conversation, scope.usage = None, self.scope.conversation.copy(), Usage()
        scope.conversation.cache = self.scope.conversation.cache
        other.scope, other.journal = scope, LaterJournal(self.session, scope)
        return other

    @property
    def place(self) -> str:
        return self.scope.place_of(self.scope.node)

    @property
    def log(self) -> Any:
        return get_logger(self.plan.stand_ins.silent, session=self.session.name, run=self.journal.run, node=self.place)

    def encode(self, value: Any) -> Any:
        try:
            return self.plan.codec.encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            maker = "The edge from START" if self.scope.node == START else f"The node {self.scope.node!r}"
            raise NodeError(f"{maker} gave {unstorable(error)}") from None

    # The prompt and the tools in force.

    async def refresh(self, ctx: Any) -> None:
        """Ask the functions that the prompt and the tools depend on."""
        plan = self.plan
        if plan.fixed_prompt is None and not self.session.is_dry_run:
            self.own_prompt = joined([p if isinstance(p, str) else await _text_from(p, ctx) for p in plan.prompt])
            self.stage_prompt()
        if not (plan.has_fixed_tools or self.session.is_dry_run):
            given = [each for function in plan.tools_for for each in await tools_from(function, ctx)]
            # Working out a schema is slow, and the same functions come again at every turn.
            self._as_tools = {each: self._as_tools.get(each) or as_tool(each) for each in given}
            self.toolbox = plan.toolbox.as_of_now(self._as_tools.values(), lambda tool: _is_shown(tool, ctx))
            self.stage_tools()

    async def learn_offers(self, ctx: Any) -> None:
        """A resumed run may go straight to the calls of a reply, whose tools a function gave to the node that asked."""
        step = self.plan.steps.get(self.scope.asker or START)
        if step and callable(step.spec.offers) and self.scope.conversation.open_calls and not self.session.is_dry_run:
            self.offer(await tools_from(step.spec.offers, ctx))

    def stage_prompt(self, instructions: Mapping[str, str] | None = None) -> None:
        conversation, own = self.scope.conversation, self.own_prompt
        if own is None:  # It is about to be asked for.
            own = conversation.prompt.removesuffix(joined(conversation.instructions.values())).rstrip("\n")
        if instructions is None:
            set_aside = (conversation.originals.get(s.opening.get("prompt", 0)) for s in self.scope.children.values())
            instructions = instructions_in(next(filter(None, set_aside), None)) | conversation.instructions
        if instructions and self.plan.agent_nodes:  # What an agent's nodes have set is for that agent alone.
            inside = tuple(f"{self.scope.place_of(path)}/" for path in self.plan.agent_nodes)
            instructions = {node: text for node, text in instructions.items() if not node.startswith(inside)}
        self.journal.set_prompt(own, instructions)

    def stage_tools(self) -> None:
        toolbox = self.toolbox
        if toolbox is self.plan.toolbox and not self.plan.has_fixed_tools:
            return
        schemas = [tool.schema for name, tool in toolbox.tools.items() if name not in toolbox.hidden]
        staged = [event.data for event in self.journal.staged if event.type == EventType.TOOLS]
        now = {"tools": schemas, "offered": list(toolbox.default.names)}
        if now != (staged[-1] if staged else {"tools": self.scope.tools, "offered": self.scope.offered}):
            self.journal.stage(EventType.TOOLS, now)

    @property
    def learnt(self) -> Learnt:
        cache = self.scope.conversation.cache
        learnt: Learnt = cache.get(Learnt) or cache.setdefault(Learnt, Learnt())
        if learnt.run != self.journal.run:
            learnt.run, learnt.tools, learnt.readers = self.journal.run, {}, {}
        return learnt

    @property
    def tools(self) -> Mapping[str, Tool[..., Any]]:
        more = self.learnt.tools
        return more | self.toolbox.tools if more else self.toolbox.tools

    @property
    def approvals(self) -> list[Approval]:
        """Those that cover what runs here: from the graphs around this one too, and from sub-agents given since."""
        own, tools = self.plan.approvals, self.tools
        if tools is not self.plan.toolbox.tools:
            given = (tool.graph for name, tool in tools.items() if tool.graph and name not in self.plan.toolbox.tools)
            own = (*own, *(approval for graph in given for approval in reaching_out_of(graph)))
        return [*(self.outer.approvals if self.outer else ()), *owned(own, self.deps)]

    def offer(self, choice: ToolChoice | None) -> Offer:
        """A function that the graph does not have joins its tools for this run."""
        toolbox, conversation = self.toolbox, self.scope.conversation
        if functions := [each for each in choice or () if not isinstance(each, str)]:
            toolbox = toolbox.extended(functions, f"the node {self.scope.node!r}")
            self.learnt.tools |= {n: t for n, t in toolbox.tools.items() if n not in self.toolbox.tools}
        return toolbox.offer_in_session(choice, conversation.compressed or conversation.shortened)

    def final_result(self) -> tuple[Tool[..., Any], Message] | None:
        """The final tool whose result the history ends with, and that result."""
        if not (self.plan.final_tools or self.plan.tools_for or self.learnt.tools):
            return None
        for call, result in self.scope.conversation.latest_results():
            tool = self.plan.final_tools.get(call.name) or self.tools.get(call.name)
            if tool and tool.final and not result.is_error:
                return tool, result
        return None

    def tool_behind(self, reply: Reply) -> tuple[Tool[..., Any], Message] | None:
        """The same, for a reply that stands for such a result."""
        originals = self.scope.conversation.originals
        if not (result := originals.get(reply.id or 0)) or result.role != "tool":
            return self.final_result() if reply.id == 0 else None
        calls = (
            call for message in reversed(originals.values()) if message.id < result.id for call in message.tool_calls
        )
        name = next((call.name for call in calls if call.id == result.tool_call_id), "")
        tool = self.plan.final_tools.get(name) or self.tools.get(name)
        return (tool, result) if tool else None

    # The size of the next request.

    @property
    def readers(self) -> list[tuple[Model, Mapping[str, Any]]]:
        """The models that are sent the history, each with its parameters."""
        return [*self.plan.readers, *self.learnt.readers.values()] or [(self.plan.model_for(None), {})]

    async def learn_windows(self) -> None:
        for model, _ in () if self.session.is_dry_run else self.readers:
            await model.prepare()

    def window(self) -> tuple[int | None, int | None]:
        """The tightest window among those models, and its part for the request."""
        tightest: tuple[int, int] | None = None
        for model, params in self.readers:
            if window := self.scope.conversation.meter.window(model.name, model.context_window):
                capacity = window - model.reply_room(window, params)
                if tightest is None or capacity < tightest[1]:
                    tightest = window, capacity
        return tightest or (None, None)

    @property
    def schema_tokens(self) -> int:
        """Those of the tools that the next request may offer; where no spec tells, of those last on offer."""
        return max((offer.tokens for offer in self.next_offers), default=self.learnt.schema_tokens)

    @property
    def next_offers(self) -> list[Offer]:
        conversation, step = self.scope.conversation, self.plan.steps.get(self.scope.node) or self.plan.steps[START]
        any_removed = conversation.compressed or conversation.shortened
        own = self.plan.toolbox
        return [(self.toolbox if box is own else box).offer_in_session(c, any_removed) for box, c in step.next_offers]

    def history(self, pending: Sequence[Message] = ()) -> History:
        conversation = self.scope.conversation
        raw, characters = conversation.size()
        more = [*(capped(message, conversation.result_cap) for message in pending), *conversation.held]
        tokens = conversation.meter.tokens(raw + total_tokens(more) + self.schema_tokens)
        characters += sum(message.characters for message in more)
        messages = FrozenList(conversation.messages, more)
        return History(messages, characters, tokens, *self.window(), conversation.meter.scale)

    # What a value adds to the history.

    def messages_in(self, value: Any) -> list[Message]:
        """Those that a value in flight will add to the next request, as the model will see them."""
        steering = self.waiting_messages().values() if self.session.inbox else ()
        return [*self._messages_in(value), *steering]

    def waiting_messages(self) -> dict[str, Message]:
        """What was sent to the session and this history has yet to take."""
        waiting = {} if history_of(self.scope.path) else self.session.waiting_messages()
        return {key: message for key, message in waiting.items() if key not in self.journal.cleared}

    def _messages_in(self, value: Any) -> list[Message]:
        if is_results(value):
            return [m if short is None else m.with_content(short) for m, short, _ in map(as_message, value)]
        if isinstance(value, str):
            value = Message("user", value, origin="user" if self.scope.conversation.run_input is None else "node")
        if not isinstance(value, Message):
            return []
        return [excerpt(value, shown) if (shown := self._what_fits(value, value.origin)) else value]

    def follow_reply(self, value: Any) -> None:
        """A node may hand on a changed or new `Reply`. The draft follows it, and what was known of the old holds."""
        if not isinstance(value, Reply) or value.id is None:
            return
        earlier, conversation = self.journal.reply, self.scope.conversation
        if earlier and earlier is not value and value.id == 0:
            own_calls = {call.name for call in value.tool_calls} - {call.name for call in earlier.tool_calls}
            value.denied, value.allowed = earlier.denied | value.denied, earlier.allowed | value.allowed
            value.tools_withheld |= earlier.tools_withheld
            if value.offered is None and earlier.offered is not None:
                value.offered = (*earlier.offered, *own_calls)
            if earlier.incomplete and (earlier.tool_calls or not own_calls):  # Not if a node has made sense of it.
                value.finish_reason = earlier.finish_reason
            value.id = earlier.id
        if conversation.draft:
            self.journal.revise_draft(value)
        elif (logged := conversation.originals.get(value.id or 0)) and logged.content != value.text and earlier:
            self.log.warning("a node changed a reply that the history and the log already have; move the node earlier")

    def add_message(self, message: Message) -> None:
        conversation = self.scope.conversation
        if message.key is not None and message.content:
            current = next(
                (m for m in (*conversation.messages, *conversation.held)[::-1] if m.key == message.key), None
            )
            if current and dataclasses.replace(current, id=0, origin=message.origin) == message:
                return  # Moving it would only cost the provider's cache.
        if message.role == "system" and message.origin == "node":
            message = dataclasses.replace(message, metadata={"node": self.place, **(message.metadata or {})})
        origin = "node" if message.origin in ("user", "model") and message is not self.value else message.origin
        if span := self._input_in(message):
            origin = "user"
            if span != [0, len(message.content)]:  # The rest is a node's, and may not be for the user's eyes.
                message = dataclasses.replace(message, metadata={**(message.metadata or {}), "input": span})
        self.journal.add_message(message, origin, self._what_fits(message, origin))

    def _input_in(self, message: Message) -> list[int] | None:
        """Where it has the run's input, which is the first text that a node is handed and adds."""
        handed = self.value.content if isinstance(self.value, Message) else self.value
        may_be_input = message.role == "user" and self.scope.conversation.run_input is None
        # What is recalled or retrieved for a request may well quote it.
        may_be_input &= message.origin != "memory" and message.lifetime == "ordinary" and message.key is None
        if may_be_input and isinstance(handed, str) and (text := well_formed(handed)) in message.content:
            return [start := message.content.index(text), start + len(text)]
        return None

    def _what_fits(self, message: Message, origin: Origin | None) -> Shown | None:
        """A program's output can be of any size, and nobody could shorten it. So it is cut as a result is."""
        conversation = self.scope.conversation
        if (message.role, origin) != ("user", "node") or message.lifetime == "pinned":
            return None
        if not (capacity := self.window()[1]) or message.tokens < capacity // 10:
            return None
        inputs = (conversation.first_input, conversation.run_input)
        pinned = (m for m in conversation.messages if m.role == "system" or m.lifetime == "pinned" or m.id in inputs)
        room = int(capacity / conversation.meter.scale) - total_tokens(pinned) - self.schema_tokens
        return what_fits(message, room // 2) if message.tokens > room * _FITS_WHOLE else None


async def _answer_of(function: ContextFunction, ctx: Any, gives: str) -> Any:
    try:
        answer = function(ctx)
        return await answer if must_await(answer) else answer
    except StrategraphError:
        raise
    except Exception as error:
        raise NodeError(f"{name_of(function)}, which gives {gives}, raised {type(error).__name__}: {error}") from error


async def _text_from(function: ContextFunction, ctx: Any) -> str:
    if not isinstance(text := await _answer_of(function, ctx, "the prompt"), str):
        raise NodeError(
            f'{name_of(function)} must return the prompt as text, not {type(text).__name__}. For none, return "".'
        )
    return text


async def tools_from(function: ContextFunction, ctx: Any) -> list[Any]:
    tools = await _answer_of(function, ctx, "the tools")
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise NodeError(
            f"{name_of(function)} must return a list of tools, not {type(tools).__name__}. For none, return []."
        )
    return on_offer(tools, ctx)


def on_offer(tools: Iterable[Any], ctx: Any) -> list[Any]:
    return [each for each in tools if not isinstance(each, Tool) or _is_shown(each, ctx)]


def _is_shown(tool: Tool[..., Any], ctx: Any) -> object:
    try:
        return tool.when is None or tool.when(ctx)
    except Exception as error:
        raise NodeError(f"The when= of the tool {tool.name} raised {type(error).__name__}: {error}") from error
