"""Which `Approve` nodes cover the calls that a node runs."""

from collections.abc import Iterator
from typing import Any

from strategraph.graph.parts import Graph, parts_of


def with_role(graph: Graph, role: str) -> list[str]:
    return [name for name, node in graph.nodes.items() if getattr(node, "_role", None) == role]


def approvals_of(graph: Graph) -> tuple[Any, ...]:
    """Those that cover this graph and all inside it: its own, and any further in that names its tools."""
    return (*(graph.nodes[name] for name in with_role(graph, "approves")), *_naming_tools_inside(graph))


def routed_to(graph: Graph, executor: str) -> tuple[Any, ...]:
    """The approvals that every reply can pass on its way to this node. A route around one is then a choice."""
    if executor not in with_role(graph, "runs tools"):
        return ()
    askers = [reached for name in with_role(graph, "asks the model") if executor in (reached := reach(graph, name))]
    return tuple(
        graph.nodes[name]
        for name in with_role(graph, "approves")
        if executor in reach(graph, name) and all(name in reached for reached in askers)
    )


def reach(graph: Graph, source: str) -> set[str]:
    """The nodes that a reply can get to from this one, before its calls are run or a model is asked again."""
    ends, edges = {*with_role(graph, "asks the model"), *with_role(graph, "runs tools")}, graph.edges
    reached: set[str] = set()
    leaving = {source}
    while leaving:
        new = {edge.target for edge in edges if edge.source in leaving} - reached
        reached, leaving = reached | new, new - ends
    return reached


def _naming_tools_inside(graph: Graph) -> Iterator[Any]:
    for node in graph.nodes.values():
        for part in parts_of(node):
            yield from (approval for approval in approvals_of(part.graph) if approval._guarded is not None)
