"""What a client may be shown, going by where the user's own nodes stand in the graph."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from strategraph import FINISH, START, Spec, Strategy
from strategraph.nodes import LoopGuard

_ASKS_THE_MODEL = ("model", "send")
_HANDS_ON = ("approval", "check", "compress", "memory")
# They give the model its own history, instructions or memory.
_INTERNAL_TOOLS = ("recall", "load_skill", "read_skill_file", "search_tools", "search_events")
_DENIED = "This call was not run: a person denied it."


@dataclass(frozen=True)
class Disclosure:
    """Whether a client gets the model's words as they come or only each turn's output; and what tools take and give."""

    tokens: bool
    tool_results: bool

    @classmethod
    def safe_for(cls, strategy: Strategy) -> "Disclosure":
        """A guard on the output never sees a call's arguments or result, which may well hold what it would mask."""
        guards = list(_guards(strategy))
        return cls(tokens=not guards, tool_results=not any(guards))

    def result(self, tool: str, content: str, is_error: bool) -> str:
        if is_error:  # Its text may be an exception's.
            return "A person denied this call." if _DENIED in content else "The call failed."
        return content if self.tool_results and tool not in _INTERNAL_TOOLS else "Done."


def _guards(graph: Strategy) -> Iterator[bool]:
    """For each place where the user's code may change a model's words: whether that is on the way to FINISH."""
    for name, node in graph.nodes.items():
        spec = _spec(node)
        shared = [inner.strategy for inner in spec.graphs if inner.history == "shared"]
        for inner in shared:
            yield from _guards(inner)
        if shared or spec.role in _ASKS_THE_MODEL:
            yield from _after(graph, name)
        if _is_own(node) and (shared or _can_ask_a_model(node)):  # It may change the reply before it hands that on.
            ahead = _ahead(graph, name)
            if FINISH in ahead or any(_spec(graph.nodes[each]).role == "tools" for each in ahead):
                yield FINISH in ahead


def _after(graph: Strategy, source: str) -> Iterator[bool]:
    """The same, for a value that leaves this node."""
    passed = [name for name in _ahead(graph, source) if name != FINISH and not _takes_the_value(graph.nodes[name])]
    for edge in graph.edges:
        if edge.source not in (source, *passed) or edge.on_error:
            continue
        node = graph.nodes.get(edge.target)
        if edge.transform or (edge.target in passed and not _leaves_text_alone(node)):
            yield edge.target == FINISH or (edge.target in passed and FINISH in _ahead(graph, edge.target))
        if edge.target not in (*passed, FINISH):
            for inner in _spec(node).graphs:
                yield from _after(inner.strategy, START)


def _ahead(graph: Strategy, source: str) -> set[str]:
    """Where a value from this node can get to, up to and with the nodes that take it."""
    reached: set[str] = set()
    waiting = [source]
    while waiting:
        name = waiting.pop()
        for target in {edge.target for edge in graph.edges if edge.source == name and not edge.on_error} - reached:
            reached.add(target)
            if target != FINISH and not _takes_the_value(graph.nodes[target]):
                waiting.append(target)
    return reached


def _takes_the_value(node: Any) -> bool:
    """Whether what comes out of it is something new: a reply, results, or another graph's output on this history."""
    spec = _spec(node)
    is_shared = spec.role == "subgraph" and all(inner.history == "shared" for inner in spec.graphs)
    return not _is_own(node) and (is_shared or spec.role in (*_ASKS_THE_MODEL, "tools"))


def _leaves_text_alone(node: Any) -> bool:
    return type(node) is LoopGuard or (_spec(node).role in _HANDS_ON and not _is_own(node))


def _is_own(node: Any) -> bool:
    """A subclass that only inherits its role may do anything."""
    return "spec" not in vars(type(node)) or _spec(node).role == "custom"


def _can_ask_a_model(node: Any) -> bool:
    return inspect.iscoroutinefunction(node) or inspect.iscoroutinefunction(type(node).__call__)


def _spec(node: Any) -> Spec:
    spec: Spec = node.spec() if inspect.isroutine(getattr(node, "spec", None)) else Spec()
    return spec
