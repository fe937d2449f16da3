"""Map."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from strategraph import ConfigurationError, Context, InnerGraph, NodeError, Spec, Strategy

if TYPE_CHECKING:
    from strategraph import Agent


class Map:
    """Runs one branch for each item of a list, as `Parallel` does, and gives the list of their outputs.

    Args:
        branch: A node, a strategy, a subgraph or an agent.
        merge: Makes the output from that list, as a function of `(outputs)` or `(ctx, outputs)`.
        concurrency: The most items in hand at once.
        keep_going: Whether an item that fails gives a `Failed` in its place, and the others go on. The run's
            own limits still stop them all.
    """

    def __init__(
        self,
        branch: "Strategy | Agent[Any] | Callable[..., Any]",
        *,
        merge: Callable[..., Any] | None = None,
        concurrency: int | None = 8,
        keep_going: bool = False,
    ) -> None:
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise ConfigurationError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}.")
        if merge is not None and not callable(merge):
            raise ConfigurationError(f"merge= must be a function, not {merge!r}.")
        self.branch = InnerGraph.branch(branch)
        self.merge = merge
        self.concurrency = concurrency
        self.keep_going = keep_going

    def spec(self) -> Spec:
        """Tells the graph of the branch, and of the type that `merge` gives, which must be stored."""
        settings = [f"{self.concurrency or 'all'} at once", *([("merge", self.merge)] if self.merge else [])]
        settings += ["goes on past a failed item"] * self.keep_going
        return Spec("map", settings, graphs=[self.branch], types=[self.merge])

    async def __call__(self, ctx: Context, value: list[Any] | tuple[Any, ...]) -> Any:
        if not isinstance(value, list | tuple):
            raise NodeError(
                f"The node {ctx.node!r} takes a list, and was given {type(value).__name__}. "
                "Add transform= to the edge that leads to it."
            )
        work = [(self.branch, item) for item in value]
        return await ctx.run_branches(work, concurrency=self.concurrency, merge=self.merge, keep_going=self.keep_going)
