"""From command-line options to an Agent."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from typer import Option

from strategraph import strategies
from strategraph._callables import AnyCallable
from strategraph._text import one_line
from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.consent import with_consent
from strategraph.cli.graphs import (
    built_in_graphs,
    default_strategy,
    has_own_role,
    remembering,
    tools_brought_by,
    with_retrieval_model,
)
from strategraph.cli.output import say
from strategraph.cli.targets import existing_store, load_graph, load_strategy, store_for_writing
from strategraph.errors import ConfigurationError
from strategraph.graph.strategy import Strategy
from strategraph.llm import local
from strategraph.llm.model import Model
from strategraph.log.events import Data, EventType
from strategraph.log.store import Store
from strategraph.runtime.plan import fingerprint_of
from strategraph.stores.memory import MemoryStore
from strategraph.stores.opening import without_password
from strategraph.toolkits import MCPServer, read_only_file_tools
from strategraph.tools.tool import as_tool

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
    """The options of `run`, `chat` and `resume` that make the agent."""

    has_client: ClassVar[bool] = False
    """Whether someone can be asked for an approval even with no terminal."""

    model: Annotated[
        str | None,
        Option(help="A litellm name or local/...; else the session's, STRATEGRAPH_MODEL, or a small local one."),
    ] = None
    api_base: Annotated[str | None, Option(help="The URL of the model's server.")] = None
    strategy: Annotated[
        str | None, Option(help="A prebuilt's name or file.py:name; by default compression with a loop guard.")
    ] = None
    agent: Annotated[
        str | None, Option("--agent", metavar="TARGET", help="Your own Agent, as file.py:name, with its own tools.")
    ] = None
    context_window: Annotated[int | None, Option(min=1, help="In tokens, if litellm does not know the model's.")] = None
    max_steps: Annotated[int | None, Option(min=1, help="Stop after this many nodes; by default 2,500.")] = None
    max_cost: Annotated[float | None, Option(help="Stop after this many US dollars.")] = None
    store: options.Store = None
    no_store: Annotated[bool, Option("--no-store", help="Keep the session in memory only.")] = False
    memory: Annotated[bool, Option("--memory", help="Load AGENTS.md, and remember things from session to session.")] = (
        False
    )
    user: options.User = None
    yes: Annotated[bool, Option("--yes", help="Allow writes, shell commands and MCP calls without asking.")] = False
    retrieval_model: Annotated[
        str | None, Option(metavar="NAME", help="The model that compresses the history; by default the agent's.")
    ] = None
    mcp: Annotated[
        list[str], Option(metavar="COMMAND", help="Add an MCP server's tools: its command or URL. Repeat it.")
    ] = field(default_factory=list)
    allow_secret: Annotated[
        list[str], Option(metavar="PATH", help="Let the file tools use this file of secrets. Repeat it.")
    ] = field(default_factory=list)
    env: Annotated[
        list[str], Option(metavar="NAME", help="Pass this secret variable to the agent's shell. Repeat it.")
    ] = field(default_factory=list)

    @contextlib.contextmanager
    def opened(self, session: str | None, resuming: bool = False, own: Agent | None = None) -> Iterator[Agent]:
        """The agent, for as long as its MCP servers run. `own` is that of --agent, if it is loaded already."""
        with contextlib.ExitStack() as running:
            served: list[AnyCallable] = []
            for server in dict.fromkeys(self.mcp):
                served += running.enter_context(MCPServer(server)).tools
            found = own or (load_graph(self.agent) if self.agent else None)
            yield self._agent(session, served, resuming) if found is None else self._own_agent(found, served, resuming)

    def resume_command(self, session: str) -> str:
        """Without --yes, which a person gives anew each time, and without the store's password."""
        needed = ("agent", "strategy", "api_base", "retrieval_model", "context_window", "user")
        given = [(f"--{key.replace('_', '-')}", str(getattr(self, key))) for key in needed if getattr(self, key)]
        if shown := without_password(self.store or ""):
            # The option would override the variable, and so lose the password that is in it.
            in_variable = shown != self.store and self.store == os.environ.get("STRATEGRAPH_STORE")
            given += [] if in_variable else [("--store", shown)]
        given += [("--mcp", server) for server in self.mcp]
        given += [("--allow-secret", path) for path in self.allow_secret] + [("--env", name) for name in self.env]
        switches = ["--memory"] if self.memory and (self.agent or self.strategy) else []
        return shlex.join(["strategraph", "resume", session, *(word for option in given for word in option), *switches])

    @property
    def _limits(self) -> dict[str, Any]:
        return {key: value for key in ("max_steps", "max_cost") if (value := getattr(self, key)) is not None}

    def _strategy(self, target: str) -> Strategy:
        if target != "coding_agent":
            return load_strategy(target)
        for name in self.env:
            if "=" in name:
                raise ConfigurationError("--env takes a name alone, so that no secret is on the command line.")
            if name not in os.environ:
                raise ConfigurationError(f"--env names {name}, which is not set. Export it first.")
        env = {name: os.environ[name] for name in self.env}
        return strategies.coding_agent(allow_secrets=self.allow_secret, env=env)

    def _check_secrets_reach(self, coding_agent: bool, our_readers: bool) -> None:
        if self.env and not coding_agent:
            raise ConfigurationError("--env is for --strategy coding_agent. Give tools of your own env= in Python.")
        if self.allow_secret and not (coding_agent or our_readers):
            raise ConfigurationError("--allow-secret is for the built-in file tools. Give yours allow_secrets=.")

    def _own_agent(self, own: Agent | Strategy, served: list[AnyCallable], resuming: bool) -> Agent:
        if not isinstance(own, Agent):
            raise ConfigurationError(f"{self.agent} is a Strategy. Pass it as --strategy.")
        keeps_its_store = not (self.store or self.no_store or isinstance(own.store, MemoryStore))
        model = self._model({}) if self.model or self.api_base else own.model
        store = own.store if keeps_its_store else self._store(resuming)
        graph = self._strategy(self.strategy) if self.strategy else own.strategy
        self._check_secrets_reach(self.strategy == "coding_agent", our_readers=False)
        graph = remembering(graph, self.user) if self.memory else graph
        graph = self._adjusted(graph, self.strategy in strategies.__all__, model, served)
        if served and callable(own.tools):
            raise ConfigurationError("--mcp cannot add to tools that a function gives. Have that function give them.")
        return own.replace(
            model=model,
            tools=[*own.tools, *served] if served else own.tools,
            strategy=graph,
            store=store,
            **self._limits,
        )

    def _agent(self, session: str | None, served: list[AnyCallable], resuming: bool) -> Agent:
        """A stored session supplies its model and its prebuilt. It never names a file, a command or a URL."""
        named = self._strategy(self.strategy) if self.strategy else None
        store = self._store(resuming)
        earlier, offered = _latest_start(store, session)
        model = self._model(earlier)
        tiny = model.name.startswith("local/") and "smollm" in model.name.lower()
        if not (named or earlier):
            named = default_strategy(tiny, self.memory)
        if named:
            graph = remembering(named, self.user) if self.memory else named
        else:
            graph = self._as_before(earlier, offered, tiny)
        graph = self._adjusted(graph, not self.strategy or self.strategy in strategies.__all__, model, served)
        brought = tools_brought_by(graph)
        readers = read_only_file_tools(allow_secrets=self.allow_secret)
        readers = [each for each in readers if as_tool(each).name not in brought]
        self._check_secrets_reach(self.strategy in (None, "coding_agent") and "shell" in brought, bool(readers))
        prompt = None if has_own_role(graph) else _SMOLLM_PROMPT if tiny else SYSTEM_PROMPT
        tools = [*readers, *served]
        if resuming and not (self.mcp or self.strategy):
            _check_none_is_lost(offered - brought - {as_tool(each).name for each in tools})
        return Agent(model, tools, system_prompt=prompt, strategy=graph, store=store, **self._limits)

    def _adjusted(self, graph: Strategy, built_in: bool, model: Model, served: list[AnyCallable]) -> Strategy:
        if name := self.retrieval_model:
            same_server = name.partition("/")[0] == model.name.partition("/")[0]
            graph = with_retrieval_model(graph, Model(name, api_base=self.api_base if same_server else None))
        names = {as_tool(each).name for each in served} if self.mcp else None
        return with_consent(graph, built_in=built_in, yes=self.yes, mcp_tools=names, has_client=self.has_client)

    def _as_before(self, earlier: Data, offered: set[str], tiny_model: bool) -> Strategy:
        """The built-in graph that the session ran. If it had memory, it keeps it."""
        # Two prebuilts may differ in their settings alone, and then the name decides.
        graphs = built_in_graphs(tiny_model, self._strategy)
        for plain, for_memory in sorted(graphs, key=lambda pair: pair[0].name != earlier["name"]):
            # A user's graph can have the coding agent's shape, and must not gain its shell by that.
            if tools_brought_by(plain) - {"recall"} <= offered:
                if _was_run(plain, earlier):
                    return remembering(for_memory, self.user) if self.memory else plain
                if _was_run(with_memory := remembering(for_memory, self.user), earlier):
                    return with_memory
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


def _latest_start(store: Store, session: str | None) -> tuple[Data, set[str]]:
    """What the session's latest run began with, and the names of its tools."""
    events = [e for e in run_blocking(store.read(session)) if not e.scope] if session else []
    tools = next((set(e.data["offered"]) for e in reversed(events) if e.type in _NAME_THE_TOOLS), set[str]())
    if events and not {"list_directory", "read_file"} <= tools:
        raise ConfigurationError(f"The session {session!r} belongs to an agent of your own. Pass it with --agent.")
    starts = (e.data for e in reversed(events) if e.type in (EventType.RUN_STARTED, EventType.RUN_RESUMED))
    trimmed = events[0].data["run"]["about"] if events and events[0].type == EventType.SNAPSHOT else {}
    name = next((e.data["name"] for e in reversed(events) if e.type == EventType.GRAPH), None)
    about = next(starts, trimmed)
    return about and {**about, "name": name}, tools


def _was_run(graph: Strategy, earlier: Data) -> bool:
    guarded = with_consent(graph, built_in=True, yes=False, mcp_tools=())
    return earlier["graph"] in (fingerprint_of(graph), fingerprint_of(guarded))


def _check_none_is_lost(missing: set[str]) -> None:
    if names := sorted(missing - {"recall"}):
        raise ConfigurationError(
            f"This session also had the tools {one_line(', '.join(names), 100)}. Pass --mcp or --agent again."
        )
