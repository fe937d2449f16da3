"""The compressors that have a model write summaries."""

from dataclasses import dataclass
from datetime import datetime

from strategraph._checks import check_count
from strategraph._threads import gather
from strategraph.errors import ConfigurationError
from strategraph.llm.tokens import text_tokens
from strategraph.log.exchanges import Exchange, message_text, note, size_of, split_by_count, split_tail
from strategraph.runtime.compression import CompressionContext
from strategraph.runtime.reading import CALLS_AT_ONCE


@dataclass(frozen=True, kw_only=True)
class Summarizing:
    """`instructions` replaces the request to summarise. A summary above `max_tokens` is refused."""

    instructions: str | None = None
    max_tokens: int = 2_000
    needs_model = True

    def __post_init__(self) -> None:
        check_count(1, max_tokens=self.max_tokens)

    async def _summary(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        """No note where nothing would be removed."""
        if all(exchange.pinned for exchange in exchanges):
            return []
        return [await ctx.summarize(exchanges, self.instructions, self.max_tokens)]


@dataclass(frozen=True)
class WholeHistory(Summarizing):
    """Keeps the system prompt, the first user message and one model-written summary.

    `instructions` replaces the request to summarise. A summary above `max_tokens` is refused.
    """

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        return await self._summary(ctx, exchanges)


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


@dataclass(frozen=True)
class FromLastNMessages(Summarizing):
    """Summarises the last `n` messages that the model has seen, and drops everything older."""

    n: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(1, n=self.n)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        return await self._summary(ctx, split_by_count(exchanges, self.n)[1])


@dataclass(frozen=True)
class FromTimestamp(Summarizing):
    """Summarises the messages from `timestamp` on, a datetime or Unix seconds, and drops everything older."""

    timestamp: datetime | float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.timestamp, datetime | int | float):
            raise ConfigurationError(f"FromTimestamp takes a datetime or Unix seconds, not {self.timestamp!r}.")

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        since = self.timestamp.timestamp() if isinstance(self.timestamp, datetime) else self.timestamp
        return await self._summary(ctx, [exchange for exchange in exchanges if exchange.messages[-1].time >= since])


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
