"""Chunked: a summary for each stretch of the history."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph._threads import gather
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange, message_text, note
from strategraph.compression.reader import CALLS_AT_ONCE
from strategraph.compression.summarizing import Summarizing
from strategraph.llm.tokens import text_tokens

_BETWEEN = "\n\n---\n\n"


@dataclass(frozen=True)
class Chunked(Summarizing):
    """Summarises every `chunk_size` messages apart, all at once.

    Earlier summaries stay as they are until together they pass `max_tokens` or the target. Then the
    older half is merged into one.
    """

    chunk_size: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(1, chunk_size=self.chunk_size)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        chunks: list[list[Exchange]] = []
        for exchange in (e for e in exchanges if not e.is_note and e.role != "system"):
            if not chunks or sum(len(e.messages) for e in chunks[-1]) >= self.chunk_size:
                chunks.append([])
            chunks[-1].append(exchange)
        written = await gather((self._summary(ctx, chunk) for chunk in chunks), CALLS_AT_ONCE)
        earlier = [part for e in exchanges if e.is_note for part in message_text(e.messages[0]).split(_BETWEEN)]
        parts = [*earlier, *(summary for summaries in written for summary in summaries)]
        while len(parts) > 1 and text_tokens(_BETWEEN.join(parts)) > min(self.max_tokens, ctx.target):
            half = len(parts) // 2 + 1
            parts[:half] = await self._summary(ctx, [note(part) for part in parts[:half]])
        return [_BETWEEN.join(parts)] if parts else []
