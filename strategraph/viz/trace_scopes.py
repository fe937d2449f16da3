"""Where a scope's steps belong in a trace: in which graph, in which cluster, and under which step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from strategraph.log.events import Data
from strategraph.log.scope import Scope

NO_GRAPH: Data = {"name": "", "nodes": [], "edges": []}


@dataclass
class Place:
    graph: Data
    """The description of the graph that the scope walks."""
    within: str = ""
    """What the ids of that graph's boxes begin with, in the picture of its agent."""
    name: str = ""
    """Its path, the same for every item of a Map and every call of one sub-agent."""


def place_of(scope: Scope) -> Place:
    if scope.parent is None:
        return Place(scope.graph or NO_GRAPH)
    outer = place_of(scope.parent)
    node = scope.path.rpartition("/")[2].partition("[")[0]
    name = f"{outer.name}/{node}" if outer.name else node
    if scope.agent is scope:
        return Place(scope.graph or NO_GRAPH, "", f"{name}[{scope.opening['agent']}]")
    number = scope.opening["part"]
    for position, described in enumerate(outer.graph["nodes"]):
        if described["name"] == node and number < len(parts := described.get("parts", ())):
            return Place(parts[number], f"{outer.within}n{position}p{number}", name + f"[{number}]" * (len(parts) > 1))
    return Place(NO_GRAPH, "?", name)  # The run was resumed with a graph that lacks it.


def flattened(steps: Iterable[Data]) -> Iterator[Data]:
    """Each step, then those that it ran, one scope after another although their events interleave."""
    for step in steps:
        inside = step.pop("inside", {})
        yield step
        for of_one_scope in inside.values():
            yield from flattened(of_one_scope)
