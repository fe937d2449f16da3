"""NoCompression: the baseline."""

from dataclasses import dataclass

from strategraph.compression.exchange import Exchange


@dataclass(frozen=True)
class NoCompression:
    """Keeps everything. Once that no longer fits, `Compress` falls back, or raises with `fallback=None`."""

    def __call__(self, exchanges: list[Exchange]) -> list[Exchange]:
        return exchanges
