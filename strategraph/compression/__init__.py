"""When to compress a history, and what to keep of it."""

from strategraph.compression.context import CompressionContext, Compressor
from strategraph.compression.exchange import Exchange
from strategraph.compression.facts import Concept, FactType, RetrieveFactsFromHistory
from strategraph.compression.sliding_window import SlidingWindow
from strategraph.compression.triggers import characters_over, messages_over, tokens_over, window_share_over
from strategraph.compression.whole_history import WholeHistory

__all__ = [
    "CompressionContext",
    "Compressor",
    "Concept",
    "Exchange",
    "FactType",
    "RetrieveFactsFromHistory",
    "SlidingWindow",
    "WholeHistory",
    "characters_over",
    "messages_over",
    "tokens_over",
    "window_share_over",
]
