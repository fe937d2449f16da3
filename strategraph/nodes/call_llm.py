"""CallLLM."""

from strategraph.errors import NodeError
from strategraph.llm.messages import Message
from strategraph.nodes.model_node import ModelNode
from strategraph.runtime.context import Context
from strategraph.tools.results import Reply


class CallLLM(ModelNode):
    """Adds text or a message to the history, or nothing if given None, and asks the model."""

    async def __call__(self, ctx: Context, value: str | Message | None) -> Reply:
        if isinstance(value, str | Message):
            ctx.add_message(value)
        elif value is not None:
            raise NodeError(
                f"The node {ctx.node!r} takes text, a Message or None, and was given {type(value).__name__}. "
                "Add transform= to the edge that leads to it."
            )
        return await self._ask(ctx)
