"""Two compressors that nobody should use. A measure on which one of them does well cannot rank the others."""

from strategraph.compression import CompressionContext, Exchange, text_tokens
from strategraph.experiments.measures import names_of
from strategraph.experiments.recording import shown_text
from strategraph.experiments.variants import as_strategy
from strategraph.nodes import Compress


def keep_nothing(exchanges: list[Exchange]) -> list[Exchange]:
    return []


def keep_only_names(ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
    """The paths and identifiers that were met last, in alphabetical order."""
    left = min(ctx.target, sum(exchange.tokens for exchange in exchanges if not exchange.pinned)) * 0.9
    kept: set[str] = set()
    originals = (message for message in reversed(ctx.originals) if message.origin != "summary")
    for name in (name for message in originals for name in names_of(shown_text(message))):
        if name not in kept:
            if (left := left - text_tokens(f" {name}")) < 0:
                break
            kept.add(name)
    return [" ".join(sorted(kept))] if kept else []


CONTROLS = {
    "keep nothing": as_strategy(Compress(keep_nothing, fallback=keep_nothing)),
    "keep only names": as_strategy(Compress(keep_only_names, fallback=keep_nothing)),
}
