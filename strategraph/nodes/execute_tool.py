"""ExecuteTool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from strategraph._checks import check_count, check_positive
from strategraph.errors import ConfigurationError, NodeError
from strategraph.runtime.context import Context
from strategraph.runtime.tool_calls import run_calls
from strategraph.tools.results import Reply, ToolResults
from strategraph.tools.tool import as_tool


@dataclass(frozen=True, kw_only=True)
class ExecuteTool:
    """Runs a reply's tool calls. Whatever goes wrong with one becomes its result.

    Args:
        parallel: True to run them all at once, or the most to run at once. By default, in order.
        timeout: Seconds for each call, unless its tool has its own.
        tools: Tools that come with the graph, besides the agent's.
    """

    _role = "runs tools"

    parallel: bool | int = False
    timeout: float | None = None
    tools: Sequence[Callable[..., Any]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.tools, list | tuple):
            raise ConfigurationError(f"tools= takes a list of functions, not {self.tools!r}.")
        check_positive(timeout=self.timeout)
        if not isinstance(self.parallel, bool):
            check_count(1, parallel=self.parallel)

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        order = (
            "in order" if not self.parallel else "in parallel" if self.parallel is True else f"{self.parallel} at once"
        )
        names = [as_tool(each).name for each in self.tools]
        brought = [", ".join(names[start : start + 3]) for start in range(0, len(names), 3)]
        return "tools", [order, *([f"time-out: {self.timeout:g} s"] if self.timeout else []), *brought]

    async def __call__(self, ctx: Context, value: Reply) -> ToolResults:
        if not isinstance(value, Reply):
            raise NodeError(
                f"The node {ctx.node!r} takes a Reply, and was given {type(value).__name__}. "
                "Each node between the model's and this one must return the reply."
            )
        at_once = None if self.parallel is True else self.parallel or 1
        return await run_calls(ctx, value, at_once, self.timeout, ctx._commits_at_once(self))
