"""FromLastNMessages: a summary of the latest messages alone."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange, split_by_count
from strategraph.compression.summarizing import Summarizing


@dataclass(frozen=True)
class FromLastNMessages(Summarizing):
    """Summarises the last `n` messages that the model has seen, and drops everything older."""

    n: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(1, n=self.n)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        return await self._summary(ctx, split_by_count(exchanges, self.n)[1])
