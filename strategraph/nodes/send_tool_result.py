"""SendToolResult."""

from strategraph.errors import NodeError
from strategraph.nodes.model_node import ModelNode
from strategraph.runtime.context import Context
from strategraph.runtime.values import Reply, ToolResult, final_among, is_results


class SendToolResult(ModelNode):
    """Adds tool results to the history and asks the model. A final tool's result is the reply instead."""

    async def __call__(self, ctx: Context, value: list[ToolResult]) -> Reply:
        if not is_results(value):
            raise NodeError(
                f"The node {ctx.node!r} takes tool results, and was given {type(value).__name__}. "
                "Each node between ExecuteTool and this one must return the results."
            )
        for result in value:
            ctx.add_message(result._message(briefly=True))
        if final := final_among(value):
            return Reply(final.content, _final=final.call.name if (final._about or {})["final"] == "json" else None)
        return await self._ask(ctx, with_tools=not any(result._tools_withheld for result in value))
