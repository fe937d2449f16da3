"""Compress."""

from typing import TypeVar

from strategraph.compression.context import AnyCompressor, check_compressor
from strategraph.compression.engine import compress
from strategraph.compression.ledger import Ledger
from strategraph.compression.recall import recall as recall_tool
from strategraph.compression.spelling import spell
from strategraph.llm.model import Model, as_model
from strategraph.runtime.context import Context

T = TypeVar("T")
_FALLBACK = Ledger()
DEFAULT_COMPRESSOR = Ledger()


class Compress:
    """Shortens what the model sees, keeps the request valid whatever the compressor does, and hands its value on.

    Args:
        compression_strategy: A compressor, or a plain function over the exchanges.
        retrieval_model: The model that writes summaries and facts; by default, the agent's own.
        fallback: Takes over if the compressor fails or keeps too much to fit. None makes that an error.
        recall: Whether the agent gets the `recall` tool, to read back what was removed.
    """

    def __init__(
        self,
        compression_strategy: AnyCompressor | None = None,
        retrieval_model: Model | str | None = None,
        *,
        fallback: AnyCompressor | None = _FALLBACK,
        recall: bool = True,
    ) -> None:
        self.compression_strategy = DEFAULT_COMPRESSOR if compression_strategy is None else compression_strategy
        self.retrieval_model = None if retrieval_model is None else as_model(retrieval_model)
        self.fallback = fallback
        self.tools = (recall_tool,) if recall else ()
        for compressor in (self.compression_strategy, fallback):
            if compressor is not None:
                check_compressor(compressor)

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        lines = [spell(self.compression_strategy, brief=True)]
        # Of a user's compressor it is not known whether it calls a model, so only a named one is shown.
        if self.retrieval_model or getattr(self.compression_strategy, "_needs_model", False):
            model = self.retrieval_model.name if self.retrieval_model else agent_model
            lines.append(f"model: {model}" if model else "model: the agent's")
        if self.fallback != _FALLBACK:
            lines.append(f"fallback: {spell(self.fallback, brief=True)}")
        return "compress", [*lines, *([] if self.tools else ["no recall"])]

    async def __call__(self, ctx: Context, value: T) -> T:
        model = ctx._plan.model_for(self.retrieval_model, aside=True)
        await compress(ctx, value, self.compression_strategy, model, self.fallback)
        ctx._too_big = False
        return value
