"""WholeHistory: everything becomes one summary."""

from dataclasses import dataclass

from strategraph._callables import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange


@dataclass(frozen=True, kw_only=True)
class Summarizing:
    """The settings of every compressor that has a model write summaries."""

    instructions: str | None = None
    max_tokens: int = 2_000
    needs_model = True

    def __post_init__(self) -> None:
        check_count(1, max_tokens=self.max_tokens)

    async def _summary(self, ctx: CompressionContext, exchanges: list[Exchange], share: int = 1) -> list[str]:
        """No note where nothing would be removed."""
        if all(exchange.pinned for exchange in exchanges):
            return []
        return [await ctx.summarize(exchanges, self.instructions, max(self.max_tokens // share, 1))]


@dataclass(frozen=True)
class WholeHistory(Summarizing):
    """Keeps the system prompt, the first user message and one model-written summary.

    `instructions` replaces the request to summarise. A summary above `max_tokens` is refused.
    """

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        return await self._summary(ctx, exchanges)
