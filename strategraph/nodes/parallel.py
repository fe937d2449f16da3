"""Parallel."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from strategraph import ConfigurationError, Context, InnerGraph, Spec, Strategy

if TYPE_CHECKING:
    from strategraph import Agent


class Parallel:
    """Gives its value to every branch at once, and gives the list of their outputs, in order.

    Each sees the history so far, and what it adds is its own. A branch that fails cancels the others. One that
    pauses lets them go on, and their questions come one at a time. At a limit, the steps under way finish first.

    Args:
        *branches: Nodes, strategies, subgraphs or agents.
        merge: Makes the output from that list, as a function of `(outputs)` or `(ctx, outputs)`.
        concurrency: The most branches that run at once. By default, all.
    """

    def __init__(
        self,
        *branches: "Strategy | Agent[Any] | Callable[..., Any]",
        merge: Callable[..., Any] | None = None,
        concurrency: int | None = None,
    ) -> None:
        if not branches:
            raise ConfigurationError("Parallel needs branches, as in Parallel(first, second).")
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise ConfigurationError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}.")
        if merge is not None and not callable(merge):
            raise ConfigurationError(f"merge= must be a function, not {merge!r}.")
        self.branches = tuple(map(InnerGraph.branch, branches))
        self.merge, self.concurrency = merge, concurrency

    def spec(self) -> Spec:
        """Tells the graph of the branches, and of the type that `merge` gives, which must be stored."""
        settings = [f"{self.concurrency or 'all'} at once", *([("merge", self.merge)] if self.merge else [])]
        return Spec("parallel", settings, graphs=self.branches, types=[self.merge])

    async def __call__(self, ctx: Context, value: Any) -> Any:
        work = [(branch, copy.deepcopy(value)) for branch in self.branches]
        return await ctx.run_branches(work, concurrency=self.concurrency, merge=self.merge)
