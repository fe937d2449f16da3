"""CallLLM."""

from collections.abc import Callable, Sequence
from typing import Any

from strategraph import Context, Message, Model, NodeError, Reply, Spec


class CallLLM:
    """Adds text or a message to the history, or nothing if given None, and asks the model.

    Args:
        model: A `Model`, or a litellm name. By default, the agent's.
        tools: The tools on offer: names of the agent's, or functions, or a function of the context that gives
            those. By default all, and with `[]` none: earlier calls and results are then sent as plain text.
        stream: False holds the tokens back from `Agent.stream`, so that a later node can redact the reply.
        **params: Passed to the model, such as `temperature` or `tool_choice`.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        tools: Sequence[str | Callable[..., Any]] | Callable[[Context], Any] | None = None,
        stream: bool = True,
        **params: Any,
    ) -> None:
        self.model = Model(model) if isinstance(model, str) else model
        self.stream, self.params = stream, params
        self._offers = Spec(model=self.model, offers=tools, params=params).offers  # A Spec refuses wrong settings.

    def spec(self) -> Spec:
        """Tells the graph whose window the history must fit, and which tools are sent with it."""
        return Spec("model", model=self.model, offers=self._offers, params=self.params)

    async def __call__(self, ctx: Context, value: str | Message | None) -> Reply:
        if isinstance(value, str | Message):
            ctx.add_message(value)
        elif value is not None:
            raise NodeError(
                f"The node {ctx.node!r} takes text, a Message or None, and was given {type(value).__name__}. "
                "Add transform= to the edge that leads to it."
            )
        return await ctx.call_model(model=self.model, tools=self._offers, stream=self.stream, **self.params)
