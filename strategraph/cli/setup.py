"""From command-line options to an Agent."""

import os
import shlex
from dataclasses import dataclass

from strategraph import strategies
from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli.storage import existing_store, store_for_writing
from strategraph.cli.targets import load_graph, load_strategy
from strategraph.cli.terminal import say
from strategraph.errors import ConfigurationError
from strategraph.graph.strategy import Strategy
from strategraph.llm import local
from strategraph.llm.model import Model
from strategraph.memory import HandOver
from strategraph.nodes import Compress, LoadMemory, LoopGuard
from strategraph.runtime.events import Data, EventType
from strategraph.runtime.plan import fingerprint_of
from strategraph.runtime.stores.base import Store
from strategraph.runtime.stores.memory import MemoryStore
from strategraph.toolkits import read_only_file_tools

SYSTEM_PROMPT = (
    "You answer questions about the files in the working folder. Use the tools to look at the files, "
    "then answer briefly from what they contain."
)
# Without an example in its own call format, SmolLM invents absolute paths.
_SMOLLM_PROMPT = (
    "You answer questions about files. Always read the file first. For a question about a.txt, reply:\n"
    '<tool_call>[{"name": "read_file", "arguments": {"path": "a.txt"}}]</tool_call>'
)
_NAME_THE_TOOLS = (EventType.TOOLS, EventType.SNAPSHOT)


@dataclass(frozen=True)
class Setup:
    model: str | None
    api_base: str | None
    strategy: str | None
    agent: str | None
    context_window: int | None
    max_steps: int | None
    max_cost: float | None
    store: str | None
    no_store: bool = False
    memory: bool = False
    user: str | None = None

    def build(self, session: str | None, must_exist: bool = False) -> Agent:
        """A stored session supplies its model and its prebuilt. It never names a file to run or a URL to call."""
        limits = {key: value for key in ("max_steps", "max_cost") if (value := getattr(self, key)) is not None}
        graph = {"strategy": load_strategy(self.strategy)} if self.strategy else {}
        if self.agent:
            own = load_graph(self.agent)
            if not isinstance(own, Agent):
                raise ConfigurationError(f"{self.agent} is a Strategy. Pass it as --strategy.")
            keeps_its_store = not (self.store or self.no_store or isinstance(own.store, MemoryStore))
            model = {"model": self._model({})} if self.model or self.api_base else {}
            store = own.store if keeps_its_store else self._store(must_exist)
            remembering = self._with_memory(graph.get("strategy") or own.strategy, self.memory)
            return own._changed(store=store, strategy=remembering, **model, **limits)
        store = self._store(must_exist)
        earlier = _latest_start(store, session)
        chosen = self._model(earlier)
        tiny = chosen.name.startswith("local/") and "smollm" in chosen.name.lower()
        return Agent(
            chosen,
            read_only_file_tools(),
            system_prompt=_SMOLLM_PROMPT if tiny else SYSTEM_PROMPT,
            strategy=self._with_memory(graph["strategy"], self.memory) if graph else self._built_in(earlier, tiny),
            store=store,
            **limits,
        )

    def resume_command(self, session: str) -> str:
        needed = ("agent", "strategy", "api_base", "context_window", "store", "user")
        given = [(f"--{key.replace('_', '-')}", str(getattr(self, key))) for key in needed if getattr(self, key)]
        switches = ["--memory"] if self.memory and (self.agent or self.strategy) else []
        return shlex.join(["strategraph", "resume", session, *(word for option in given for word in option), *switches])

    def _with_memory(self, strategy: Strategy, wanted: bool) -> Strategy:
        if not wanted or any(isinstance(node, LoadMemory) for node in strategy.nodes.values()):
            return strategy
        return strategies.with_memory(strategy, LoadMemory(user=self.user))

    def _built_in(self, earlier: Data, tiny_model: bool) -> Strategy:
        """A session that had memory keeps it."""
        prebuilts = [getattr(strategies, name)() for name in strategies.__all__ if name != "with_memory"]
        for position, plain in enumerate([default_strategy(tiny_model), *prebuilts]):
            handing_over = position == 0 and not tiny_model
            remembering = self._with_memory(default_strategy(False, HandOver()) if handing_over else plain, True)
            if not earlier or fingerprint_of(plain.edges) == earlier["graph"]:
                return remembering if self.memory else plain
            if fingerprint_of(remembering.edges) == earlier["graph"]:
                return remembering
        # Going on with another graph could drop a node that the user relies on, such as an approval.
        raise ConfigurationError("This session ran a strategy of your own. Pass --strategy or --agent again.")

    def _store(self, must_exist: bool) -> Store:
        if self.no_store:
            return MemoryStore()
        return existing_store(self.store) if must_exist else store_for_writing(self.store)

    def _model(self, earlier: Data) -> Model:
        if earlier.get("own_server") and not (self.model or self.api_base):
            raise ConfigurationError(
                f"This session used {earlier['model']} on a server of your own. Pass --api-base again, or --model."
            )
        name = self.model or earlier.get("model") or os.environ.get("STRATEGRAPH_MODEL") or self._default_model()
        return Model(name, api_base=self.api_base, context_window=self.context_window)

    def _default_model(self) -> str:
        if self.api_base:
            raise ConfigurationError("--api-base needs a model too, such as --model openai/my-model.")
        local.require_extra()
        say(
            f"Using {local.DEFAULT_MODEL}, a small model for trying things out. "
            "For real work, pass --model or set STRATEGRAPH_MODEL.",
            "yellow",
        )
        return local.DEFAULT_MODEL


def _latest_start(store: Store, session: str | None) -> Data:
    events = run_blocking(store.read(session)) if session else []
    tools: list[str] = next((e.data["offered"] for e in reversed(events) if e.type in _NAME_THE_TOOLS), [])
    if events and not {"list_directory", "read_file"} <= set(tools):
        raise ConfigurationError(f"The session {session!r} belongs to an agent of your own. Pass it with --agent.")
    starts = (e.data for e in reversed(events) if e.type in (EventType.RUN_STARTED, EventType.RUN_RESUMED))
    return next(starts, events[0].data["run"]["about"] if events and events[0].type == EventType.SNAPSHOT else {})


def default_strategy(tiny_model: bool, compressor: HandOver | None = None) -> Strategy:
    strategy = strategies.single_run_with_history_compression(compression_strategy=compressor)
    strategy.insert(LoopGuard(), before="execute_tool")
    if tiny_model:
        # Once it repeats itself it never stops, and it takes `recall` for a way to read files.
        strategy.replace("loop_guard", LoopGuard(max_repeats=1, warnings=0))
        strategy.replace("compress", Compress(recall=False))
    return strategy
