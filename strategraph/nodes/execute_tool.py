"""ExecuteTool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from strategraph import ConfigurationError, Context, NodeError, Reply, Spec, ToolResults, tool


@dataclass(frozen=True, kw_only=True)
class ExecuteTool:
    """Runs a reply's tool calls. Whatever goes wrong with one becomes its result.

    Args:
        parallel: True to run them all at once, or the most to run at once. By default, in order.
        timeout: Seconds for each call, unless its tool has its own.
        tools: Tools that come with the graph, besides the agent's.
    """

    parallel: bool | int = False
    timeout: float | None = None
    tools: Sequence[Callable[..., Any]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.tools, list | tuple):
            raise ConfigurationError(f"tools= takes a list of functions, not {self.tools!r}.")
        if self.timeout is not None and not (type(self.timeout) in (int, float) and self.timeout > 0):
            raise ConfigurationError(f"timeout must be a number above zero, not {self.timeout!r}.")
        if not isinstance(self.parallel, bool) and not (isinstance(self.parallel, int) and self.parallel >= 1):
            raise ConfigurationError(f"parallel must be a whole number, 1 or more, not {self.parallel!r}.")

    def spec(self) -> Spec:
        """Tells the graph that replies are acted on here."""
        order = (
            "in order" if not self.parallel else "in parallel" if self.parallel is True else f"{self.parallel} at once"
        )
        names = [tool(each).name for each in self.tools]
        brought = [", ".join(names[start : start + 3]) for start in range(0, len(names), 3)]
        limit = [f"time-out: {self.timeout:g} s"] if self.timeout else []
        return Spec("tools", [order, *limit, *brought], self.tools)

    async def __call__(self, ctx: Context, value: Reply) -> ToolResults:
        if not isinstance(value, Reply):
            raise NodeError(
                f"The node {ctx.node!r} takes a Reply, and was given {type(value).__name__}. "
                "Each node between the model's and this one must return the reply."
            )
        at_once = None if self.parallel is True else self.parallel or 1
        return await ctx.run_calls(value, concurrency=at_once, timeout=self.timeout, stream=True)
