"""FromTimestamp: a summary of what happened since a moment."""

from dataclasses import dataclass
from datetime import datetime

from strategraph.compression.context import CompressionContext
from strategraph.compression.exchange import Exchange
from strategraph.compression.summarizing import Summarizing
from strategraph.errors import ConfigurationError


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
