"""SummarizeMiddle: the start and the end stay word for word."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange, size_of, split_by_count, split_tail
from strategraph.compression.summarizing import Summarizing


@dataclass(frozen=True)
class SummarizeMiddle(Summarizing):
    """Keeps the first `keep_first` and last `keep_last` messages, and summarises what lies between.

    Pinned messages do not count toward `keep_first`, and a call stays with its results. Without
    `keep_last`, the tail gets half of the target.
    """

    keep_first: int = 2
    keep_last: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(keep_first=self.keep_first, keep_last=0 if self.keep_last is None else self.keep_last)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
        end, wanted = 0, self.keep_first
        while end < len(exchanges) and wanted > 0 and not exchanges[end].is_note:
            wanted -= 0 if exchanges[end].pinned else len(exchanges[end].messages)
            end += 1
        head, rest = exchanges[:end], exchanges[end:]
        if self.keep_last is None:
            middle, tail = split_tail(rest, (ctx.target - size_of(head)) // 2)
        else:
            middle, tail = split_by_count(rest, self.keep_last)
        if all(exchange.pinned or exchange.is_note for exchange in middle):
            return list(exchanges)
        task = [exchange for exchange in head if exchange.pinned]
        return [*head, *await self._summary(ctx, [*task, *middle]), *tail]
