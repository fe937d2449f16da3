"""Playing a recording through the real graph and the real runtime."""

import dataclasses
from collections.abc import Callable
from typing import Any

from strategraph.errors import ContextOverflowError, LimitExceededError, ModelError, StoreError, StrategraphError
from strategraph.experiments.recording import Recording
from strategraph.experiments.scoring import Tally
from strategraph.graph.spec import inner_graphs
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.model import Model
from strategraph.llm.request import Completion, Request, ToolSchema, Usage
from strategraph.log.events import Event
from strategraph.nodes import Approve, StructuredOutput
from strategraph.runtime.context import Context
from strategraph.runtime.limits import Limits
from strategraph.runtime.plan import Plan, StandIns
from strategraph.runtime.runner import Runner
from strategraph.stores.memory import MemoryStore
from strategraph.tools.results import ToolResult
from strategraph.tools.tool import Tool

SideModels = Callable[[Model | str | None], Model]
"""From the model that a node asked for on the side, if any, to the one that answers."""
_STEPS_A_TURN = 50


class ModelNeeded(LimitExceededError):
    """A limit, so that no fallback or error edge hides it behind a made-up result."""


class _EndOfRecording(LimitExceededError):
    pass


class _Departed(LimitExceededError):
    pass


class _Player(Model):
    """Stands in for the model and the tools. It counts tokens by estimate, the same for every variant."""

    def __init__(self, recording: Recording, window: int, tally: Tally, recovers: bool) -> None:
        super().__init__("recorded", context_window=window)
        self._turns = recording.turns
        self._tally = tally
        self._recovers = recovers
        self.played = 0
        self.run_began_at = 0
        self._unsaid: list[Message] = []

    async def prepare(self) -> None:
        pass

    async def complete(self, request: Request) -> Completion:
        if self.played == len(self._turns):
            raise _EndOfRecording("")
        turn = self._turns[self.played]
        if turn.asked and self.played != self.run_began_at:
            raise _Departed(f"After reply {self.played} the strategy asked for one that the recording does not have.")
        tokens = self._tally.measure(request)
        if self.context_window and tokens > self.context_window:
            self._tally.overflows += 1
            if self._recovers:
                raise ContextOverflowError(f"{tokens:,} tokens do not fit the window.", self.context_window)
        self._tally.accept(request, tokens, self.played)
        self.played += 1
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


class _Recorded(StandIns):
    silent = True  # What a live run would warn of is counted in the results.

    def __init__(self, recording: Recording, player: _Player, side_models: SideModels) -> None:
        self._side_models = side_models
        self._player = player
        self.tools = {name: _PlayedTool(player, schema) for name, schema in recording.schemas.items()}

    def tool(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        """A tool that comes with the graph must not really run, even if only a node asks for it."""
        return tool if tool.reads_history else self.tools.get(tool.name) or _PlayedTool(self._player, tool.schema)

    def model(self, model: Model, on_the_side: bool) -> Model:
        return self._side_models(None if model is self._player else model) if on_the_side else self._player


@dataclasses.dataclass
class Replayed:
    events: list[Event]
    error: str | None


async def replay(
    recording: Recording, strategy: Strategy, window: int, side_models: SideModels, tally: Tally
) -> Replayed:
    """A strategy with no edge for an overflow is played to the end all the same, with its overflows counted."""
    player, store, error = _Player(recording, window, tally, _recovers(strategy)), MemoryStore(), None
    try:
        recorded = _Recorded(recording, player, side_models)
        plan = Plan(_without_approvals(strategy), player, recorded.tools.values(), recording.system_prompt, recorded)
        runner = Runner(plan, store, Limits(_STEPS_A_TURN * len(recording.turns), None, None, None))
        while player.played < len(recording.turns):
            asked = recording.turns[player.played].asked
            player.run_began_at = player.played
            if asked:
                result = await runner.start(asked if asked.images else asked.content, "replay")
                if result.question:
                    raise _Departed(
                        f"The strategy paused to ask {result.question.text!r}, which a replay cannot answer."
                    )
            if player.played == player.run_began_at:
                raise _Departed(f"The strategy finished after reply {player.played}, where the recording goes on.")
    except _EndOfRecording:
        pass
    except (ModelNeeded, StoreError):
        raise
    except StrategraphError as failure:
        error = str(failure)
        if type(failure) is ModelError and strategy.find(StructuredOutput):
            error = f"The strategy needs a structured answer, which the recording may lack. {error}"
    return Replayed(await store.read("replay"), error)


def _recovers(graph: Strategy) -> bool:
    inner = (each.strategy for each in inner_graphs(graph))
    return any(issubclass(ContextOverflowError, edge.on_error) for edge in graph.edges) or any(map(_recovers, inner))


def _without_approvals(strategy: Strategy) -> Strategy:
    """The recording says what came of each call, a denial included."""
    changed = strategy.copy()
    for path in strategy.find("approval"):
        changed.replace(path, Approve([]))
    return changed
