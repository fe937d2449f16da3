"""Which classes of value can travel along each edge, as far as annotations tell."""

import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strategraph._callables import AnyCallable, accepts, annotations_of
from strategraph.graph.edge import START, Condition, Edge

Classes = frozenset[type]
ANYTHING: Classes = frozenset({object})


def classes_of(hint: Any) -> Classes:
    """The classes that an annotation allows; `object` where it says nothing that can be checked."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return frozenset().union(*map(classes_of, arguments))
    if origin is typing.Annotated:
        return classes_of(arguments[0])
    if origin is typing.Literal:
        return frozenset(map(type, arguments))
    kind = origin or hint
    if typing.is_typeddict(kind):
        return frozenset({dict})
    checkable = isinstance(kind, type) and kind is not Any and not getattr(kind, "_is_protocol", False)
    return frozenset({kind}) if checkable else ANYTHING


def can_meet(given: Classes, taken: Classes) -> bool:
    return any(
        issubclass(a, b) or issubclass(b, a) or (issubclass(a, int) and b is float) for a in given for b in taken
    )


def in_words(classes: Classes) -> str:
    return " or ".join(sorted("None" if kind is type(None) else kind.__name__ for kind in classes))


@dataclass(frozen=True)
class Ports:
    """What a node or a transform takes and gives. `gives` is None if it hands on what it took."""

    takes: Classes = ANYTHING
    gives: Classes | None = ANYTHING

    @classmethod
    def of(cls, function: AnyCallable, position: int) -> "Ports":
        if isinstance(function, type):
            return cls(gives=frozenset({function}))
        hints = annotations_of(function)
        if not hints:
            return cls()
        parameters = list(inspect.signature(function).parameters)
        taken = hints.get(parameters[min(position, len(parameters) - 1)], Any)
        given = hints.get("return", Any)
        hands_on = isinstance(given, typing.TypeVar) and given is taken
        return cls(classes_of(taken), None if hands_on else classes_of(given))

    @classmethod
    def of_transform(cls, function: AnyCallable) -> "Ports":
        return cls.of(function, 0 if accepts(function, 1) else 1)


class Flow:
    """Follows classes through the graph, past nodes that hand their value on."""

    def __init__(self, nodes: Mapping[str, AnyCallable], edges: Sequence[Edge]) -> None:
        self.ports = {name: Ports.of(node, 1) for name, node in nodes.items()}
        self._edges = edges
        self._transforms = {id(e): Ports.of_transform(e.transform) for e in edges if e.transform}
        self._arriving: dict[str, Classes] = {START: ANYTHING}
        growing = True
        while growing:
            growing = False
            for edge in edges:
                known = self._arriving.get(edge.target, frozenset())
                self._arriving[edge.target] = known | self.delivered(edge)
                growing |= self._arriving[edge.target] != known

    def offered(self, edge: Edge) -> Classes:
        """What the source can put on the edge, before any condition."""
        gives = None if edge.on_error else self.ports.get(edge.source, Ports()).gives
        return self._arriving.get(edge.source, frozenset()) if gives is None else gives

    def left_over(self, edge: Edge) -> Classes:
        """What is still there once the built-in conditions before this edge have taken theirs."""
        before = self._conditions_before(edge)
        return frozenset(kind for kind in self.offered(edge) if not _exhausted(kind, before))

    def carried(self, edge: Edge) -> Classes:
        left = self.left_over(edge)
        if not isinstance(edge.when, Condition) or not edge.when.matches:
            return left
        return frozenset(kind for kind in edge.when.matches if can_meet(left, frozenset({kind})))

    def delivered(self, edge: Edge) -> Classes:
        transform = self._transforms.get(id(edge))
        return transform.gives if transform and transform.gives is not None else self.carried(edge)

    def _conditions_before(self, edge: Edge) -> list[Condition]:
        found = []
        for other in self._edges:
            if other is edge or edge.on_error:
                break
            if other.source == edge.source and isinstance(other.when, Condition):
                found.append(other.when)
        return found


def _exhausted(kind: type, conditions: list[Condition]) -> bool:
    relevant = [condition for condition in conditions if kind in condition.matches]
    covered = frozenset().union(*(condition.matches[kind] for condition in relevant))
    return bool(relevant) and covered >= relevant[0].cases[kind]
