"""TrimToolOutputs: old results give way to a handle."""

import dataclasses

from strategraph._checks import check_count
from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange
from strategraph.llm.messages import Message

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
        unseen = ctx._layout.unseen
        keep = max(self.keep_last - (len(unseen.messages[0].tool_calls) if unseen else 0), 0)
        results = [message.id for exchange in exchanges for message in exchange.messages[1:]]
        old = set(results[: max(len(results) - keep, 0)])
        return [exchange.map(lambda m: _trimmed(m) if m.id in old else m) for exchange in exchanges]


def _trimmed(result: Message) -> Message:
    kind = "; it was an error" if result.is_error else ""
    notice = f'{_TRIMMED}{kind}. To read it: recall(handle="{result.handle}")]'
    if result.content.startswith(_TRIMMED) or (len(result.content) <= 2 * len(notice) and not result.images):
        return result
    return dataclasses.replace(result, content=notice, images=())
