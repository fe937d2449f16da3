"""Everything that can be found wrong with a strategy before it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import networkx as nx

from strategraph.graph.approvals import reach_of_calls
from strategraph.graph.edge import FINISH, START, Condition, Edge
from strategraph.graph.spec import ASKS_THE_MODEL, fixed_offers, spec_of, with_role
from strategraph.graph.value_types import Flow, Ports, can_meet, in_words

if TYPE_CHECKING:
    from strategraph.graph.strategy import Strategy


@dataclass(frozen=True)
class Problem:
    """A sentence with the remedy, and the nodes or the edge that it is about."""

    text: str
    nodes: tuple[str, ...] = ()
    edge: Edge | None = None


def find_problems(strategy: "Strategy") -> list[Problem]:
    graph, edges = strategy.to_networkx(), strategy.edges
    flow = Flow({name: data["node"] for name, data in graph.nodes.items() if data["node"] is not None}, edges)
    problems = [
        *_unreachable(graph),
        *_dead_ends(graph, edges),
        *_traps(graph),
        *_unguarded(strategy),
        *_unmeasured(strategy),
    ]
    for position, edge in enumerate(edges):
        earlier = [other for other in edges[:position] if other.source == edge.source]
        if text := _shadowed(edge, earlier, flow) or _mismatched(edge, flow):
            problems.append(Problem(text, edge=edge))
    return problems


def _unreachable(graph: "nx.MultiDiGraph[str]") -> Iterator[Problem]:
    reached = nx.descendants(graph, START) | {START}
    for name in graph:
        if name == FINISH and not graph.in_degree(FINISH):
            yield Problem("No edge leads to FINISH, so no run can end. Add one.", (FINISH,))
        elif name not in reached and name != FINISH:
            yield Problem(f"{name!r} is unreachable from START. Add an edge to it, or remove it.", (name,))


def _dead_ends(graph: "nx.MultiDiGraph[str]", edges: Sequence[Edge]) -> Iterator[Problem]:
    leading_on = {edge.source for edge in edges if not edge.on_error} | {FINISH}
    for name in graph:
        if name == START and name not in leading_on:
            yield Problem("No edge leaves START. Add edge(START, <the first node>).", (START,))
        elif name not in leading_on:
            yield Problem(f"{name!r} is a dead end. Add an edge from it to another node or to FINISH.", (name,))


def _traps(graph: "nx.MultiDiGraph[str]") -> Iterator[Problem]:
    for group in nx.attracting_components(graph):
        names = tuple(name for name in graph if name in group)
        if len(names) > 1 or graph.has_edge(names[0], names[0]):
            listed = ", ".join(map(repr, names))
            yield Problem(f"The loop of {listed} has no way out. Add a conditional edge that leaves it.", names)


def _unguarded(graph: "Strategy") -> Iterator[Problem]:
    """Calls that have no way to the approval that others must pass. A route around it on a condition is a choice."""
    askers, approvals = with_role(graph, *ASKS_THE_MODEL), with_role(graph, "approval")
    executors = with_role(graph, "tools")
    guarded = {name for approval in approvals for name in reach_of_calls(graph, approval) if name in executors}
    for asker in askers if guarded else ():
        reached = reach_of_calls(graph, asker)
        if reached.isdisjoint(approvals) and fixed_offers(spec_of(graph.nodes[asker])) is None:
            for executor in sorted(guarded & reached):
                yield Problem(
                    f"The calls of {asker!r} reach {executor!r} without passing {approvals[0]!r}. "
                    f"Put it there with insert(Approve(...), before={executor!r}).",
                    (asker, executor),
                )


def _unmeasured(graph: "Strategy") -> Iterator[Problem]:
    for edge in () if with_role(graph, "check", "custom") else graph.edges:
        if isinstance(edge.when, Condition) and edge.when.label == "too big":
            yield Problem(f"The edge {edge} is never taken, since no node measures. Add a CheckHistory.", edge=edge)


def _shadowed(edge: Edge, earlier: list[Edge], flow: Flow) -> str | None:
    for other in earlier:
        if edge.is_otherwise and other.is_otherwise:
            return (
                f'{edge.source!r} has two "otherwise" edges, to {other.target!r} and to {edge.target!r}. '
                "Give one a condition with when=, or remove it."
            )
        same_test = isinstance(edge.when, Condition) and edge.when == other.when and edge.on_error == other.on_error
        caught = other.when is None and all(issubclass(kind, other.on_error) for kind in edge.on_error)
        if same_test or (edge.on_error and caught):
            return f"The edge {edge} is never taken, because {other} comes first. Remove one, or pass first=True."
    if flow.offered(edge) and not flow.left_over(edge):
        labels = " and ".join(f"[{other.label}]" for other in earlier if isinstance(other.when, Condition))
        remedy = "Remove it, or one of those." if edge.is_otherwise else "Pass first=True to try it before them."
        return f"The edge {edge} is never taken: the edges {labels} leave nothing for it. {remedy}"
    return None


def _mismatched(edge: Edge, flow: Flow) -> str | None:
    left, carried, delivered = flow.left_over(edge), flow.carried(edge), flow.delivered(edge)
    if left and not carried:
        return (
            f"The edge {edge} is never taken: its condition is never true of {in_words(left)}, which is what "
            f"{edge.source!r} gives. Use another condition."
        )
    if edge.transform and carried and not can_meet(carried, takes := Ports.of_transform(edge.transform).takes):
        return f"The edge {edge} carries {in_words(carried)}, but its transform takes {in_words(takes)}. Change one."
    takes = flow.ports.get(edge.target, Ports()).takes
    if delivered and not can_meet(delivered, takes):
        return (
            f"The edge {edge} carries {in_words(delivered)}, but {edge.target!r} takes {in_words(takes)}. "
            "Add transform= to the edge, or a node between them."
        )
    return None
