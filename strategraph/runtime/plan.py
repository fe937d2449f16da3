"""A strategy and its tools, frozen into the plain table that the step loop runs on."""

import hashlib
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from strategraph._callables import AnyCallable, annotations_of, name_of, with_context
from strategraph.errors import ConfigurationError
from strategraph.graph.approvals import approvals_of, routed_to
from strategraph.graph.description import describe
from strategraph.graph.edge import START, Condition, Edge
from strategraph.graph.parts import Graph, Part, parts_of
from strategraph.graph.policy import Policy
from strategraph.graph.strategy import Node
from strategraph.llm.model import Model, as_model
from strategraph.log.records import Codec
from strategraph.runtime.toolbox import Toolbox, ToolChoice
from strategraph.tools.tool import Tool, as_tool

T = TypeVar("T")


class CallsModel:
    """The base of nodes that send the history. Their overrides are checked when an Agent is built."""

    model: Model | None
    _offered_tools: ToolChoice | None
    params: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Route:
    """An edge with its functions in the form `(ctx, value)`. `position` is its place among its node's edges."""

    edge: Edge
    position: int
    when: Callable[[Any, Any], Any] | None
    transform: Callable[[Any, Any], Any] | None


@dataclass(slots=True)
class Stop:
    """A node with the edges that leave it, in the order in which they are tried."""

    node: Node
    policy: Policy | None
    runs_own_code: bool
    """It is a user's node or a subclass of ours, or has their condition or transform."""
    routes: list[Route] = field(default_factory=list)
    error_routes: list[Route] = field(default_factory=list)
    routed_approvals: tuple[Any, ...] = ()
    """For a node that runs tools, the approvals that its graph's own edges lead the calls through, or around."""


class Plan:
    silent = False

    def __init__(
        self, graph: Graph, model: Model, tools: Iterable[AnyCallable], system_prompt: str, outer: "Plan | None" = None
    ) -> None:
        graph.validate()
        nodes = graph.nodes
        self.name = graph.name
        self.model = model
        self.outer = outer
        self.silent = outer.silent if outer else self.silent
        new = (text for text in dict.fromkeys(_instructions(graph)) if text not in system_prompt)
        self.system_prompt = "\n\n".join(filter(None, (system_prompt, *new)))
        self.stops = _stops(graph)

        brought = [(tool, f"the node {name!r}") for name, node in nodes.items() for tool in getattr(node, "tools", ())]
        self.toolbox = Toolbox([*((tool, "the agent") for tool in tools), *brought], self.tool_for)
        callers: dict[str, Any] = {name: node for name, node in nodes.items() if isinstance(node, CallsModel)}
        self._register_overrides(callers)
        self.readers = [(self.model_for(node.model, False), node.params) for node in callers.values()] or [(model, {})]
        """The models that are sent the history. It must fit the smallest of their windows."""

        self.codec: Codec = outer.codec if outer else Codec()
        self.codec.learn(self._value_types(graph))
        self.inner: dict[Part, Plan] = {}
        self._plan_parts([part for node in nodes.values() for part in parts_of(node)])
        for node in nodes.values():
            if check := getattr(node, "_check_tools", None):
                check({tool.name for tool in self._tools_at_any_depth()})
        self.approvals = approvals_of(graph, self.toolbox.tools.values())
        shared = (plan for part, plan in self.inner.items() if part.history == "shared")
        self.converses: bool = bool(callers) or any(plan.converses for plan in shared)
        """Whether it has a node that is known to send this history to a model."""
        self.adds_to_prompt: bool = any(getattr(node, "_adds_to_prompt", False) for node in nodes.values()) or any(
            plan.adds_to_prompt for part, plan in self.inner.items() if part.history == "shared"
        )
        self.admissions: list[AnyCallable] = [node._admit for node in nodes.values() if hasattr(node, "_admit")]
        self.admissions += [admit for plan in self.inner.values() for admit in plan.admissions]
        self.final_tools: set[str] = {name for name, tool in self.toolbox.tools.items() if tool.final}
        self.final_tools.update(*(plan.final_tools for part, plan in self.inner.items() if part.history == "shared"))
        users = (*nodes.values(), *(tool.function for tool in self.toolbox.tools.values()))
        inside = (plan.needs_deps for plan in self.inner.values())
        self.needs_deps: str | None = next(filter(None, (*map(_deps_of, users), *inside)), None)
        self.graph = graph
        self.description = self.described_under(())
        self.fingerprint = fingerprint_of(graph)

    def described_under(self, approvals: Sequence[Any]) -> dict[str, Any]:
        return describe(self.graph, self.model.name, self.toolbox.tools.values(), approvals)

    def model_for(self, asked: Model | str | None, aside: bool) -> Model:
        """Every model call of a run gets its model here, so that a replay can stand in for them all."""
        return self.outer.model_for(asked or self.model, aside) if self.outer else as_model(asked or self.model)

    def tool_for(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        """The same for every tool."""
        return self.outer.tool_for(tool) if self.outer else tool

    def plan_of(self, part: Part) -> "Plan | None":
        return self.inner.get(part) or (self.outer and self.outer.plan_of(part))

    def all_tools(self) -> dict[str, Tool[..., Any]]:
        """With those of the graphs inside, but for a name that stands for two different tools."""
        found = self._tools_at_any_depth()
        return {
            t.name: t for t in found if all(t.function == other.function for other in found if other.name == t.name)
        }

    def _tools_at_any_depth(self) -> list[Tool[..., Any]]:
        agents = [tool._plan for tool in self.toolbox.tools.values() if tool._plan]
        inside = [tool for plan in (*self.inner.values(), *agents) for tool in plan._tools_at_any_depth()]
        return [*inside, *self.toolbox.tools.values()]

    def _plan_parts(self, parts: list[Part]) -> None:
        sub_agents = [t._part for t in self.toolbox.tools.values() if t._part and not self.plan_of(t._part)]
        for part in (*sub_agents, *parts):
            own = {as_tool(tool).name for node in part.graph.nodes.values() for tool in getattr(node, "tools", ())}
            inherited = [self.toolbox.tools[name] for name in self.toolbox.default.names if name not in own]
            tools = inherited if part.tools is None else self._chosen(part, part.tools)
            prompt = self.system_prompt if part.system_prompt is None else part.system_prompt
            self.inner[part] = Plan(part.graph, part.model or self.model, tools, prompt, self)
            if part.history == "shared":
                self.readers += self.inner[part].readers

    def _chosen(self, part: Part, choice: ToolChoice) -> list[AnyCallable]:
        tools = self.toolbox.tools
        self.toolbox.offer([item for item in choice if isinstance(item, str)])  # Refuses an unknown name.
        chosen = [tools[item] if isinstance(item, str) else item for item in choice]
        recall = [tool for tool in tools.values() if tool._reads_removed and chosen and part.history != "fresh"]
        return [*(tool for tool in chosen if getattr(tool, "_part", None) is not part), *recall]

    def _value_types(self, graph: Graph) -> Iterator[Any]:
        for function in (*graph.nodes.values(), *(f for edge in graph.edges for f in (edge.when, edge.transform) if f)):
            yield from (function, *annotations_of(function).values(), *getattr(function, "_value_types", ()))
        yield from (tool._output_type for tool in self.toolbox.tools.values() if tool.final)

    def _register_overrides(self, callers: Mapping[str, CallsModel]) -> None:
        for name, node in callers.items():
            for item in node._offered_tools or ():
                if not isinstance(item, str):
                    self.toolbox.register(item, f"the node {name!r}")
        for name, node in callers.items():
            try:
                self.toolbox.offer(node._offered_tools)
            except ConfigurationError as error:
                raise ConfigurationError(f"In the node {name!r}: {error}") from None


def _stops(graph: Graph) -> dict[str, Stop]:
    stops = {}
    for name, node in {START: _hand_on, **graph.nodes}.items():
        ours = node is _hand_on or type(node).__module__.startswith("strategraph.")
        stops[name] = Stop(node, graph._policies.get(name), not ours, routed_approvals=routed_to(graph, name))
    for edge in graph.edges:
        stop = stops[edge.source]
        when = edge.when.test if isinstance(edge.when, Condition) else edge.when and with_context(edge.when, "")
        transform = edge.transform and with_context(edge.transform, "")
        route = Route(edge, len(stop.routes) + len(stop.error_routes), when, transform)
        stop.runs_own_code |= not edge.on_error and not (transform is None and isinstance(edge.when, Condition | None))
        (stop.error_routes if edge.on_error else stop.routes).append(route)
    return stops


def _deps_of(function: AnyCallable) -> str | None:
    """What its `Context[...]` annotation asks for, unless None will do."""
    for hint in annotations_of(function).values():
        for kind in typing.get_args(hint) if getattr(hint, "_is_run_context", False) else ():
            if isinstance(kind, type) and kind not in (Any, object, type(None)):
                return f"{name_of(function)} takes Context[{kind.__name__}]"
    return None


def _instructions(graph: Graph) -> Iterator[str]:
    """With those of the graphs that are sent the same system prompt."""
    yield graph.instructions
    for node in graph.nodes.values():
        for part in parts_of(node):
            if part.history != "fresh":
                yield from _instructions(part.graph)


def fingerprint_of(graph: Graph) -> str:
    inner = [(name, fingerprint_of(part.graph)) for name, node in graph.nodes.items() for part in parts_of(node)]
    shape = ascii([*((edge.source, edge.target, edge.label) for edge in graph.edges), *inner])
    return hashlib.sha256(shape.encode()).hexdigest()[:16]


def _hand_on(ctx: object, value: T) -> T:
    return value
