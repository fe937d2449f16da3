"""SendToolResult."""

from strategraph.errors import NodeError
from strategraph.nodes.model_node import ModelNode
from strategraph.runtime.context import Context
from strategraph.tools.results import Reply, ToolResult, is_results


class SendToolResult(ModelNode):
    """Adds tool results to the history and asks the model. A final tool's result is the reply instead."""

    async def __call__(self, ctx: Context, value: list[ToolResult]) -> Reply:
        if not is_results(value):
            raise NodeError(
                f"The node {ctx.node!r} takes tool results, and was given {type(value).__name__}. "
                "Each node between ExecuteTool and this one must return the results."
            )
        with_tools, final = True, None
        for result in value:
            ctx._journal.adopt(result._message(briefly=True))
            with_tools &= not result._tools_withheld
            final = final or (result if result._about and result._is_final else None)
        if final:
            return Reply(final.content, _final=final.call.name if (final._about or {})["final"] == "json" else None)
        return await self._ask(ctx, with_tools)
