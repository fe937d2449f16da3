"""Parallel and Map."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from strategraph._callables import annotations_of, readable_name, with_context
from strategraph._checks import check_count
from strategraph.errors import ConfigurationError, NodeError
from strategraph.graph.parts import Nested, Part
from strategraph.graph.strategy import Node, Strategy
from strategraph.nodes.subgraph import Subgraph
from strategraph.runtime.context import Context
from strategraph.runtime.nesting import run_part
from strategraph.runtime.questions import together


class _Branches(Nested):
    def __init__(
        self, branches: Iterable[Strategy | Node], merge: Callable[..., Any] | None, concurrency: int | None
    ) -> None:
        if concurrency is not None:
            check_count(1, concurrency=concurrency)
        super().__init__(*map(_as_branch, branches))
        self.__name__ = type(self).__name__
        self._merge = merge
        self._merging = merge and with_context(merge, "merge=")
        self._concurrency = concurrency
        self._value_types = (merge, *annotations_of(merge).values()) if merge else ()

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        merge = [f"merge: {readable_name(self._merge, with_strings=False)}"] if self._merge else []
        return self.__name__.lower(), [f"{self._concurrency or 'all'} at once", *merge]

    async def _run(self, ctx: Context, work: list[tuple[int, Any]]) -> Any:
        """`work` has the number of a part and the input for each branch."""
        branches = (
            run_part(ctx, self._parts[number], value, branch, number) for branch, (number, value) in enumerate(work)
        )
        outputs = await together(branches, self._concurrency)
        merged = self._merging(ctx, outputs) if self._merging else outputs
        return await merged if inspect.isawaitable(merged) else merged


class Parallel(_Branches):
    """Gives its value to every branch at once, and gives the list of their outputs, in order.

    Each sees the history so far, and what it adds is its own. A branch that fails cancels the others.

    Args:
        *branches: Nodes, strategies or subgraphs.
        merge: Makes the output from that list, as a function of `(outputs)` or `(ctx, outputs)`.
        concurrency: The most branches that run at once.
    """

    def __init__(
        self, *branches: Strategy | Node, merge: Callable[..., Any] | None = None, concurrency: int | None = None
    ) -> None:
        if not branches:
            raise ConfigurationError("Parallel needs branches, as in Parallel(first, second).")
        super().__init__(branches, merge, concurrency)

    async def __call__(self, ctx: Context, value: Any) -> Any:
        return await self._run(ctx, [(number, copy.deepcopy(value)) for number in range(len(self._parts))])


class Map(_Branches):
    """Runs one branch for each item of a list, as `Parallel` does, and gives the list of their outputs.

    Args:
        branch: A node, a strategy or a subgraph.
        merge: Makes the output from that list, as a function of `(outputs)` or `(ctx, outputs)`.
        concurrency: The most items in hand at once.
    """

    def __init__(
        self, branch: Strategy | Node, *, merge: Callable[..., Any] | None = None, concurrency: int | None = 8
    ) -> None:
        super().__init__([branch], merge, concurrency)

    async def __call__(self, ctx: Context, value: list[Any] | tuple[Any, ...]) -> Any:
        if not isinstance(value, list | tuple):
            raise NodeError(
                f"The node {ctx.node!r} takes a list, and was given {type(value).__name__}. "
                "Add transform= to the edge that leads to it."
            )
        return await self._run(ctx, [(0, item) for item in value])


def _as_branch(given: Strategy | Node) -> Part:
    part = (given if isinstance(given, Subgraph) else Subgraph(given))._parts[0]
    return dataclasses.replace(part, history="copy" if part.history == "shared" else part.history)
