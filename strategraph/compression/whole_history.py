"""WholeHistory: everything becomes one summary."""

from dataclasses import dataclass

from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange
from strategraph.compression.summarizing import Summarizing


@dataclass(frozen=True)
class WholeHistory(Summarizing):
    """Keeps the system prompt, the first user message and one model-written summary.

    `instructions` replaces the request to summarise. A summary above `max_tokens` is refused.
    """

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        return await self._summary(ctx, exchanges)
