"""Playing a recording through the real graph and the real runtime."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from strategraph._callables import awaited
from strategraph.errors import ContextOverflowError, LimitExceededError, ModelError, StoreError, StrategraphError
from strategraph.experiments.costs import Bill
from strategraph.experiments.recording import Recording
from strategraph.experiments.spending import CapReached, WrappedModel
from strategraph.graph.spec import inner_graphs
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.model import Model, as_model
from strategraph.llm.request import Completion, Request, ToolSchema, Usage
from strategraph.log.events import Data, Event, EventType, sent_the_history
from strategraph.log.journal import Journal
from strategraph.log.session import Session
from strategraph.nodes import Approve, StructuredOutput
from strategraph.runtime.context import Context
from strategraph.runtime.frame import Frame
from strategraph.runtime.limits import Limits, LimitTracker
from strategraph.runtime.plan import Plan, StandIns
from strategraph.runtime.runner import Runner
from strategraph.stores.memory import MemoryStore
from strategraph.tools.results import ToolResult, as_result
from strategraph.tools.tool import Tool

SideModels = Callable[[Model | str | None], Model]
"""From the model that a node asked for on the side, if any, to the one that answers."""
PLAYER = "recorded"
SESSION = "replay"
_STEPS_A_TURN = 50


class ModelNeeded(LimitExceededError):
    """A limit, so that no fallback or error edge hides it behind a made-up result."""


class _EndOfRecording(LimitExceededError):
    """Every turn has been played. It is a limit, so that no error edge catches it."""


class _Departed(LimitExceededError):
    """The strategy did something that the recording has no answer to."""


class _Player(Model):
    """Stands in for the model and the tools. It counts tokens by estimate, the same for every variant."""

    def __init__(self, recording: Recording, window: int | None, recovers: bool, until: int | None = None) -> None:
        super().__init__(PLAYER, context_window=window)
        self._turns, self._recovers = recording.turns, recovers
        self._until = len(self._turns) if until is None else until
        self.bill = Bill()
        self.requests: list[Request] = []
        self.overflows = self.run_began_at = 0
        self._unsaid: list[Message] = []

    @property
    def played(self) -> int:
        return len(self.requests)

    async def prepare(self) -> None:
        pass

    async def complete(self, request: Request) -> Completion:
        if self.played == self._until:
            raise _EndOfRecording("")
        turn = self._turns[self.played]
        if turn.asked and self.played != self.run_began_at:
            raise _Departed(f"After reply {self.played} the strategy asked for one that the recording does not have.")
        tokens = self.bill.measure(request)
        if self.context_window and tokens > self.context_window:
            self.overflows += 1
            if self._recovers:
                raise ContextOverflowError(f"{tokens:,} tokens do not fit the window.", self.context_window)
        self.bill.add(request, tokens)
        self.requests.append(Request(request.messages, request.tools, request.params))
        self._unsaid = list(turn.interjections)
        return Completion(turn.reply, self.name, Usage(tokens, turn.reply.tokens, calls=1))

    async def play(self, ctx: Context, call: ToolCall) -> ToolResult:
        if self.played == len(self._turns):
            raise _EndOfRecording("")
        turn = self._turns[self.played - 1]
        while self._unsaid:
            ctx.add_message(self._unsaid.pop(0))
        for recorded, result in turn.results:
            if (recorded.id, recorded.name) == (call.id, call.name):
                return ToolResult(call, result.content, result.is_error, result.images)
        raise _Departed(f"After reply {self.played} the strategy ran a call that the recording does not have.")


class _PlayedTool(Tool[..., Any]):
    """Gives the recorded result whatever the arguments, even ones that are not JSON."""

    def __init__(self, player: _Player, schema: ToolSchema) -> None:
        super().__init__(player.play, schema["name"])
        self.schema = schema

    def bind(self, call: ToolCall, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        return [ctx, call], {}


class _OnTheSide(WrappedModel):
    """Notes how much of each side call the agent's cache would have held."""

    def __init__(self, inner: Model, bill: Bill) -> None:
        super().__init__(inner)
        self._bill = bill

    async def complete(self, request: Request) -> Completion:
        completion = await self._inner.complete(request)
        self._bill.add_side_call(request, completion.usage.input_tokens)
        return completion


class _Recorded(StandIns):
    """Puts the player in the place of a graph's models and tools."""

    silent = True  # What a live run would warn of is counted in the results.
    waits_for_background = True  # A replayed turn takes no time, so every answer would be late.

    def __init__(self, recording: Recording, player: _Player, side_models: SideModels) -> None:
        self._side_models = side_models
        self._player = player
        self.tools = {name: _PlayedTool(player, schema) for name, schema in recording.schemas.items()}

    def tool(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        """A tool that comes with the graph must not really run, even if only a node asks for it."""
        return tool if tool.reads_history else self.tools.get(tool.name) or _PlayedTool(self._player, tool.schema)

    def model(self, model: Model, on_the_side: bool) -> Model:
        if not on_the_side:
            return self._player
        return _OnTheSide(self._side_models(None if model is self._player else model), self._player.bill)


@dataclasses.dataclass(eq=False)
class Replayed:
    """One recording, played through one strategy."""

    recording: Recording
    window: int
    plan: Plan | None
    requests: list[Request]
    bill: Bill
    overflows: int
    events: list[Event]
    error: str | None

    @property
    def replies(self) -> list[Event]:
        """The model call of each turn."""
        return list(filter(is_turn, self.events))

    @property
    def side_calls(self) -> list[Data]:
        return [e.data for e in self.events if e.type == EventType.MODEL_CALL and not is_turn(e)]

    @property
    def cost(self) -> float:
        return self.bill.cost(self.side_calls)


class Moment:
    """A replay as it stood when a turn's request was sent, with the tools on offer that read the history back."""

    def __init__(self, replayed: Replayed, turn: int) -> None:
        self.request = replayed.requests[turn]
        offered = {schema["name"] for schema in self.request.tools}
        assert replayed.plan  # Or there would be no request.
        self.tools = {t.name: t for t in replayed.plan.all_tools() if t.reads_history and t.name in offered}
        self._replayed, self._plan, self._turn = replayed, replayed.plan, turn

    async def run(self, call: ToolCall) -> ToolResult:
        try:
            if call.name not in self.tools:
                raise LookupError(f"The only tools are: {', '.join(self.tools)}.")
            arguments, named = self.tools[call.name].bind(call, self._context)
            return as_result(call, await awaited(self.tools[call.name](*arguments, **named)))
        except Exception as error:  # As in a live run, the model is told.
            return ToolResult(call, str(error), is_error=True)

    @functools.cached_property
    def _context(self) -> Context:
        events, asked = self._replayed.events, self._replayed.replies[self._turn]
        # The step that asked logs what it sent only after the call, and then the reply.
        answers = (e.seq for e in events[asked.seq :] if e.type == EventType.MESSAGE and e.data["role"] == "assistant")
        session = Session(SESSION, MemoryStore())
        session.replay(events[: next(answers, len(events) + 1) - 1])
        journal = Journal(session, session.scope_at(asked.scope))
        return Context(Frame(self._plan, journal, LimitTracker(Limits(None, None, None, None), journal.scope)))


async def replay(recording: Recording, strategy: Strategy, window: int, side_models: SideModels) -> Replayed:
    """A strategy with no edge for an overflow is played to the end all the same, with its overflows counted."""
    player, store, error = _Player(recording, window, _recovers(strategy)), MemoryStore(), None
    plan = None
    try:
        plan = _plan(recording, strategy, player, side_models)
        await _play(recording, player, Runner(plan, store, _limits(recording)))
    except StrategraphError as failure:
        if isinstance(failure, ModelNeeded | CapReached | StoreError):
            raise
        error = str(failure)
        if type(failure) is ModelError and strategy.find(StructuredOutput):
            error = f"The strategy needs a structured answer, which the recording may lack. {error}"
    events = await store.read(SESSION)
    return Replayed(recording, window, plan, player.requests, player.bill, player.overflows, events, error)


async def replay_until(turn: int, recording: Recording, live: Runner) -> None:
    """Leave a session in that runner's store that stopped as it was about to ask for this turn's reply."""
    await (model := live.plan.model).prepare()
    player = _Player(recording, model.context_window, _recovers(live.plan.graph), turn)
    plan = _plan(recording, live.plan.graph, player, lambda asked: as_model(asked or model))
    limits = dataclasses.replace(_limits(recording), before_model_call=live.limits.before_model_call)
    await _play(recording, player, Runner(plan, live.store, limits, deps=live.deps))


def is_turn(event: Event) -> bool:
    """Whether it is a model call that sent the history. A side call, such as a summariser's, logs no estimate."""
    return event.type == EventType.MODEL_CALL and sent_the_history(event.data)


def _plan(recording: Recording, strategy: Strategy, player: _Player, side_models: SideModels) -> Plan:
    recorded = _Recorded(recording, player, side_models)
    return Plan(_without_approvals(strategy), player, recorded.tools.values(), recording.system_prompt, recorded)


def _limits(recording: Recording) -> Limits:
    return Limits(_STEPS_A_TURN * len(recording.turns), None, None, None)


async def _play(recording: Recording, player: _Player, runner: Runner) -> None:
    with contextlib.suppress(_EndOfRecording):
        while player.played < len(recording.turns):
            asked, player.run_began_at = recording.turns[player.played].asked, player.played
            for message in recording.turns[player.played].setting:
                await runner.between_runs(SESSION, functools.partial(_add, message))
            if asked:
                result = await runner.start(asked if asked.images else asked.content, SESSION)
                if result.question:
                    raise _Departed(
                        f"The strategy paused to ask {result.question.text!r}, which a replay cannot answer."
                    )
            if player.played == player.run_began_at:
                raise _Departed(f"The strategy finished after reply {player.played}, where the recording goes on.")


def _add(message: Message, ctx: Context, value: None) -> None:
    ctx.add_message(message)


def _recovers(graph: Strategy) -> bool:
    inner = (each.strategy for each in inner_graphs(graph))
    return any(issubclass(ContextOverflowError, edge.on_error) for edge in graph.edges) or any(map(_recovers, inner))


def _without_approvals(strategy: Strategy) -> Strategy:
    """The recording says what came of each call, a denial included."""
    changed = strategy.copy()
    for path in strategy.find("approval"):
        changed.replace(path, Approve([]))
    return changed
