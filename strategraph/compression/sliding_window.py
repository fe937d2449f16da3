"""SlidingWindow: only the latest exchanges stay."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange, split_by_count, split_tail


@dataclass(frozen=True)
class SlidingWindow:
    """Keeps the latest exchanges that fit the target, or those within the last `keep_last` messages.

    It slides only when a compression is triggered, so the prompt's prefix stays cached in between.
    """

    keep_last: int | None = None

    def __post_init__(self) -> None:
        check_count(keep_last=0 if self.keep_last is None else self.keep_last)

    def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange]:
        if self.keep_last is None:
            return split_tail(exchanges, ctx.target)[1]
        return split_by_count(exchanges, self.keep_last)[1]
