"""What the compressors that have a model write summaries share."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange


@dataclass(frozen=True, kw_only=True)
class Summarizing:
    """`instructions` replaces the request to summarise. A summary above `max_tokens` is refused."""

    instructions: str | None = None
    max_tokens: int = 2_000
    _needs_model = True

    def __post_init__(self) -> None:
        check_count(1, max_tokens=self.max_tokens)

    async def _summary(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        """No note where nothing would be removed."""
        if all(exchange.pinned for exchange in exchanges):
            return []
        return [await ctx.summarize(exchanges, self.instructions, self.max_tokens)]
