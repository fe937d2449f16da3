"""ExecuteTool."""

from dataclasses import dataclass

from strategraph._callables import check_count, check_positive
from strategraph.errors import NodeError
from strategraph.runtime.context import Context
from strategraph.runtime.tool_calls import run_calls
from strategraph.runtime.values import Reply, ToolResults


@dataclass(frozen=True, kw_only=True)
class ExecuteTool:
    """Runs a reply's tool calls. Whatever goes wrong with one becomes its result.

    Args:
        parallel: True to run them all at once, or the most to run at once. By default, in order.
        timeout: Seconds for each call, unless its tool has its own.
    """

    parallel: bool | int = False
    timeout: float | None = None

    def __post_init__(self) -> None:
        check_positive(timeout=self.timeout)
        if not isinstance(self.parallel, bool):
            check_count(1, parallel=self.parallel)

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        order = (
            "in order" if not self.parallel else "in parallel" if self.parallel is True else f"{self.parallel} at once"
        )
        return "tools", [order, *([f"time-out: {self.timeout:g} s"] if self.timeout else [])]

    async def __call__(self, ctx: Context, value: Reply) -> ToolResults:
        if not isinstance(value, Reply):
            raise NodeError(
                f"The node {ctx.node!r} takes a Reply, and was given {type(value).__name__}. "
                "Each node between the model's and this one must return the reply."
            )
        return await run_calls(ctx, value, None if self.parallel is True else self.parallel or 1, self.timeout)
