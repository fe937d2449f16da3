"""Graphs inside graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from strategraph._callables import AnyCallable
from strategraph.graph.edge import Edge
from strategraph.graph.policy import Policy


class Graph(Protocol):
    """A `Strategy`, as seen by the modules that `Strategy` imports and that so cannot import it."""

    name: str
    instructions: str
    _policies: dict[str, Policy]

    @property
    def nodes(self) -> Mapping[str, AnyCallable]: ...
    @property
    def edges(self) -> tuple[Edge, ...]: ...
    def validate(self) -> None: ...

    def to_networkx(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Part:
    """A graph that runs inside another. A model or tools that it does not name are those of the outer one."""

    graph: Graph
    history: Literal["shared", "fresh", "copy"] = "shared"
    model: Any = None
    tools: Sequence[AnyCallable | str] | None = None
    system_prompt: str | None = None


class Nested:
    """A node that runs a graph. Subclasses run several."""

    def __init__(self, *parts: Part) -> None:
        self._parts = parts
        self.__name__ = parts[0].graph.name

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        return "subgraph", []

    async def __call__(self, ctx: Any, value: Any) -> Any:
        return await ctx._run_part(ctx, self._parts[0], value)


def parts_of(node: object) -> tuple[Part, ...]:
    return node._parts if isinstance(node, Nested) else ()
