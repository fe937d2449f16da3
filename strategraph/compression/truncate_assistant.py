"""TruncateAssistant: the agent's own long remarks are cut short."""

from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.exchange import Exchange
from strategraph.llm.messages import Message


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
