"""WholeHistoryPerSystemMessage: one summary for each system message's block."""

from dataclasses import dataclass

from strategraph._threads import gather
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange
from strategraph.compression.reader import CALLS_AT_ONCE
from strategraph.compression.summarizing import Summarizing


@dataclass(frozen=True)
class WholeHistoryPerSystemMessage(Summarizing):
    """`WholeHistory` for a history with several system messages: what follows each is summarised apart."""

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
        blocks: list[list[Exchange]] = []
        for exchange in exchanges:
            if exchange.role == "system" or not blocks:
                blocks.append([])
            blocks[-1].append(exchange)

        async def shorten(block: list[Exchange]) -> list[Exchange | str]:
            if all(exchange.pinned or exchange.is_note for exchange in block):
                return list(block)  # Summarising a summary again only loses more.
            summary = await self._summary(ctx, block)
            return [*(e for e in block if e.role == "system"), *summary]

        return [item for block in await gather(map(shorten, blocks), CALLS_AT_ONCE) for item in block]
