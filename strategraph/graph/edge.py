"""Edges, and the two ends of every graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final

from strategraph._callables import AnyCallable, name_of
from strategraph.errors import GraphError

START: Final = "start"
"""Where a run enters the graph, with its input as the value."""
FINISH: Final = "finish"
"""Where a run ends. The value that arrives is the output, and a `Reply` becomes its text."""

ErrorTypes = tuple[type[Exception], ...]


@dataclass(frozen=True)
class Condition:
    """A built-in condition, which tells validation what it matches.

    `matches` maps each class that it can be true of to the cases of that class which it covers, and
    `cases` maps the class to all its cases. An empty `matches` means any value, and no promise.
    """

    label: str
    test: Callable[[Any, Any], bool] = field(repr=False)
    matches: dict[type, frozenset[str]] = field(default_factory=dict, repr=False, hash=False)
    cases: dict[type, frozenset[str]] = field(default_factory=dict, repr=False, hash=False)

    def __call__(self, ctx: Any, value: Any) -> bool:
        return self.test(ctx, value)


@dataclass(frozen=True)
class Edge:
    """One edge of a strategy, as `Strategy.edges` lists it."""

    source: str
    target: str
    when: AnyCallable | None = None
    transform: AnyCallable | None = None
    on_error: ErrorTypes = ()
    label: str = ""

    @property
    def is_otherwise(self) -> bool:
        """Whether it has no condition and catches no error."""
        return self.when is None and not self.on_error

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}" + (f" [{self.label}]" if self.label else "")


def default_label(when: AnyCallable | None, on_error: ErrorTypes) -> str:
    parts = []
    if on_error:
        parts.append("error: " + " or ".join(_error_words(kind) for kind in on_error))
    if when is not None:
        name = getattr(when, "label", None) or name_of(when)
        parts.append("condition" if name == "lambda" else name)
    return ", ".join(parts)


def _error_words(kind: type[Exception]) -> str:
    return {"ContextOverflowError": "context overflow", "Exception": "any"}.get(kind.__name__, kind.__name__)


def check_direction(source: str, target: str) -> None:
    if source == FINISH or target == START:
        raise GraphError("No edge can leave FINISH or enter START. Use the node next to it.")
