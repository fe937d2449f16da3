"""The compressors that only drop or cut messages, with no model and no note."""

import dataclasses
from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.llm.messages import Message
from strategraph.log.exchanges import Exchange, split_by_count, split_tail
from strategraph.runtime.compression import CompressionContext


@dataclass(frozen=True)
class NoCompression:
    """Keeps everything. Once that no longer fits, `Compress` falls back, or raises with `fallback=None`."""

    def __call__(self, exchanges: list[Exchange]) -> list[Exchange]:
        return exchanges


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


_TRIMMED = "[Result removed to save space"


@dataclasses.dataclass(frozen=True)
class TrimToolOutputs:
    """Replaces all but the last `keep_last` results with a note and a handle. Calls stay whole.

    Results that the model has not seen count toward `keep_last`, and stay however many they are.
    """

    keep_last: int = 3

    def __post_init__(self) -> None:
        check_count(keep_last=self.keep_last)

    def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange]:
        keep = max(self.keep_last - sum(len(unseen.messages[0].tool_calls) for unseen in ctx.kept), 0)
        results = [message.id for exchange in exchanges for message in exchange.messages[1:]]
        old = set(results[: max(len(results) - keep, 0)])
        return [exchange.map(lambda m: _trimmed(m) if m.id in old else m) for exchange in exchanges]


def _trimmed(result: Message) -> Message:
    kind = "; it was an error" if result.is_error else ""
    notice = f'{_TRIMMED}{kind}. To read it: recall(handle="{result.handle}")]'
    if result.content.startswith(_TRIMMED) or (len(result.content) <= 2 * len(notice) and not result.images):
        return result
    return dataclasses.replace(result, content=notice, images=())


@dataclass(frozen=True)
class TruncateAssistant:
    """Cuts the text of the assistant's messages to `max_chars`, and adds a handle.

    Arguments are never cut, because a model imitates a shortened call.
    """

    max_chars: int = 500

    def __post_init__(self) -> None:
        check_count(max_chars=self.max_chars)

    def __call__(self, exchanges: list[Exchange]) -> list[Exchange]:
        return [exchange.map(self._cut) for exchange in exchanges]

    def _cut(self, message: Message) -> Message:
        shorter = f"{message.content[: self.max_chars]} [the rest is in {message.handle}]"
        is_long = message.role == "assistant" and len(message.content) > len(shorter)
        return message.with_content(shorter) if is_long else message
