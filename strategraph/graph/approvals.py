"""Which `Approve` nodes cover the calls that a node runs."""

from collections.abc import Collection, Iterable
from typing import Any

from strategraph.graph.parts import Graph, parts_of


def with_role(graph: Graph, role: str) -> list[str]:
    return [name for name, node in graph.nodes.items() if getattr(node, "_role", None) == role]


def approvals_of(graph: Graph, tools: Iterable[object] = ()) -> tuple[Any, ...]:
    """Those that cover this graph and all inside it: its own, and any further in that names its tools."""
    inner = [part.graph for node in graph.nodes.values() for part in parts_of(node)]
    further_in = [each for found in inner for each in approvals_of(found)]
    further_in += [each for agent in sub_agents(graph, tools) for each in agent._approvals]
    own = (graph.nodes[name] for name in with_role(graph, "approves"))
    return (*own, *(approval for approval in further_in if approval._guarded is not None))


def sub_agents(graph: Graph, tools: Iterable[object]) -> list[Any]:
    """Among these tools and those that the graph's nodes bring."""
    brought = (tool for node in graph.nodes.values() for tool in getattr(node, "tools", ()))
    return list(dict.fromkeys(tool for tool in (*tools, *brought) if getattr(tool, "_approvals", None) is not None))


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


def reach(graph: Graph, source: str, ends: Collection[str] = (), errors: bool = True) -> set[str]:
    """The nodes that a value can get to from this one, up to `ends`: by default, those that use a reply up."""
    ends = ends or {*with_role(graph, "asks the model"), *with_role(graph, "runs tools")}
    edges = [edge for edge in graph.edges if errors or not edge.on_error]
    reached: set[str] = set()
    leaving = {source}
    while leaving:
        new = {edge.target for edge in edges if edge.source in leaving} - reached
        reached, leaving = reached | new, new.difference(ends)
    return reached
