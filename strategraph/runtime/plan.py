"""A strategy and its tools, frozen into the plain table that the step loop runs on."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from strategraph._callables import AnyCallable, annotations_of, with_context
from strategraph.errors import ConfigurationError
from strategraph.graph.description import describe
from strategraph.graph.edge import START, Condition, Edge
from strategraph.graph.strategy import Node, Strategy
from strategraph.llm.model import Model, as_model
from strategraph.runtime.codec import Codec
from strategraph.runtime.toolbox import Toolbox, ToolChoice

T = TypeVar("T")


class CallsModel:
    """The base of nodes that send the history. Their overrides are checked when an Agent is built."""

    model: Model | None
    offered_tools: ToolChoice | None
    params: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Route:
    edge: Edge
    position: int
    when: Callable[[Any, Any], Any] | None
    transform: Callable[[Any, Any], Any] | None


@dataclass(frozen=True, slots=True)
class Stop:
    node: Node
    routes: list[Route] = field(default_factory=list)
    error_routes: list[Route] = field(default_factory=list)


class Plan:
    silent = False

    def __init__(self, strategy: Strategy, model: Model, tools: Iterable[AnyCallable], system_prompt: str) -> None:
        strategy.validate()
        nodes, edges = strategy.nodes, strategy.edges
        self.name = strategy.name
        self.model = model
        self.system_prompt = system_prompt
        self.stops = {name: Stop(node) for name, node in {START: _hand_on, **nodes}.items()}
        for edge in edges:
            stop = self.stops[edge.source]
            when = edge.when.test if isinstance(edge.when, Condition) else edge.when and with_context(edge.when, "")
            transform = edge.transform and with_context(edge.transform, "")
            route = Route(edge, len(stop.routes) + len(stop.error_routes), when, transform)
            (stop.error_routes if edge.on_error else stop.routes).append(route)

        brought = [(tool, f"the node {name!r}") for name, node in nodes.items() for tool in getattr(node, "tools", ())]
        self.toolbox = Toolbox([*((tool, "the agent") for tool in tools), *brought])
        callers: dict[str, Any] = {name: node for name, node in nodes.items() if isinstance(node, CallsModel)}
        self._register_overrides(callers)
        self.adds_to_prompt = any(getattr(node, "_adds_to_prompt", False) for node in nodes.values())
        for node in nodes.values():
            if check := getattr(node, "_check_tools", None):
                check(self.toolbox.tools)
        self.readers = [(self.model_for(node.model, False), node.params) for node in callers.values()] or [(model, {})]
        """The models that are sent the history. It must fit the smallest of their windows."""

        functions = [*nodes.values(), *(f for edge in edges for f in (edge.when, edge.transform) if f)]
        hints = [hint for function in functions for hint in annotations_of(function).values()]
        self.codec = Codec([*hints, *(function for function in functions if isinstance(function, type))])
        self.description = describe(self.name, nodes, edges, model.name)
        self.fingerprint = fingerprint_of(edges)

    def model_for(self, asked: Model | str | None, aside: bool) -> Model:
        """Every model call of a run gets its model here, so that a replay can stand in for them all."""
        return as_model(asked or self.model)

    def _register_overrides(self, callers: Mapping[str, CallsModel]) -> None:
        for name, node in callers.items():
            for item in node.offered_tools or ():
                if not isinstance(item, str):
                    self.toolbox.register(item, f"the node {name!r}")
        for name, node in callers.items():
            try:
                self.toolbox.offer(node.offered_tools)
            except ConfigurationError as error:
                raise ConfigurationError(f"In the node {name!r}: {error}") from None


def fingerprint_of(edges: Iterable[Edge]) -> str:
    shape = ascii([(edge.source, edge.target, edge.label) for edge in edges])
    return hashlib.sha256(shape.encode()).hexdigest()[:16]


def _hand_on(ctx: object, value: T) -> T:
    return value
