"""Which approvals cover the calls that a node runs."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from strategraph.graph.edge import Condition, Edge
from strategraph.graph.spec import ASKS_THE_MODEL, inner_graphs, spec_of, with_role

if TYPE_CHECKING:
    from strategraph.graph.strategy import InnerGraph, Node, Strategy


class Approval(NamedTuple):
    """A node with the role "approval", which may cover graphs other than its own."""

    node: "Node"
    deps: Any = None
    """Those of the agent that it belongs to, by which it judges wherever it runs."""


def approvals_of(graph: "Strategy", tools: Iterable[object] = ()) -> tuple[Approval, ...]:
    """Those that cover this graph and all inside it: its own, and any further in that names its tools."""
    inside = (*inner_graphs(graph), *(agent.graph for agent in sub_agents(graph, tools)))
    own = (Approval(graph.nodes[name]) for name in with_role(graph, "approval"))
    return (*own, *(approval for inner in inside for approval in reaching_out_of(inner)))


def reaching_out_of(inner: "InnerGraph") -> list[Approval]:
    found = approvals_of(inner.strategy, _listed(inner.tools))
    return owned((each for each in found if spec_of(each.node).guards is not None), getattr(inner, "deps", None))


def owned(approvals: Iterable[Approval], deps: Any) -> list[Approval]:
    return [each._replace(deps=deps) if each.deps is None else each for each in approvals]


def _listed(tools: Any) -> Iterable[object]:
    return () if tools is None or callable(tools) else tools


def sub_agents(graph: "Strategy", tools: Iterable[object]) -> list[Any]:
    """Among these tools and those that the graph's nodes bring."""
    brought = (tool for node in graph.nodes.values() for tool in spec_of(node).tools)
    return list(dict.fromkeys(t for t in (*tools, *brought) if hasattr(getattr(t, "graph", None), "strategy")))


def routed_to(graph: "Strategy", executor: str, asker: str | None = None) -> tuple["Node", ...]:
    """The approvals that every reply can pass on its way to this node. A route around one is then a choice.

    `asker` is the node that really called the model, which may not have said that it does.
    """
    approvals = with_role(graph, "approval")
    if not approvals or executor not in with_role(graph, "tools"):
        return ()
    ways = [way for name in with_role(graph, *ASKS_THE_MODEL) if executor in (way := reach_of_calls(graph, name))]
    ways += [reach_of_calls(graph, asker)] if asker else []
    return tuple(
        graph.nodes[name]
        for name in approvals
        if executor in reach_of_calls(graph, name) and all(name in way for way in ways)
    )


def reach_of_calls(graph: "Strategy", source: str) -> set[str]:
    """The nodes that a reply with calls can get to from this one, up to those that use it up."""
    edges = (
        e for e in graph.edges if not isinstance(e.when, Condition) or e.when.label not in ("text", "tool results")
    )
    return reach(edges, source, with_role(graph, *ASKS_THE_MODEL, "tools"))


def reach(edges: Iterable[Edge], source: str, ends: Collection[str]) -> set[str]:
    """The nodes that these edges lead to from this one, up to `ends`."""
    edges, reached, leaving = list(edges), set[str](), {source}
    while leaving:
        new = {edge.target for edge in edges if edge.source in leaving} - reached
        reached, leaving = reached | new, new.difference(ends)
    return reached
