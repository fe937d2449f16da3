"""When to compress a history, and what to keep of it."""

from strategraph.compression.background import Background
from strategraph.compression.briefing import Briefing
from strategraph.compression.facts import CODING_CONCEPTS, Concept, FactType, RetrieveFactsFromHistory
from strategraph.compression.ledger import Ledger
from strategraph.compression.recalling import recall
from strategraph.compression.summaries import (
    Chunked,
    FromLastNMessages,
    FromTimestamp,
    SummarizeMiddle,
    WholeHistory,
    WholeHistoryPerSystemMessage,
)
from strategraph.compression.tiered import Tiered
from strategraph.compression.triggers import Trigger, characters_over, messages_over, tokens_over, window_share_over
from strategraph.compression.trimming import NoCompression, SlidingWindow, TrimToolOutputs, TruncateAssistant
from strategraph.llm.tokens import text_tokens
from strategraph.log.exchanges import Exchange
from strategraph.runtime.compression import CompressionContext, Compressor, check_compressor

__all__ = [
    "CODING_CONCEPTS",
    "Background",
    "Briefing",
    "Chunked",
    "CompressionContext",
    "Compressor",
    "Concept",
    "Exchange",
    "FactType",
    "FromLastNMessages",
    "FromTimestamp",
    "Ledger",
    "NoCompression",
    "RetrieveFactsFromHistory",
    "SlidingWindow",
    "SummarizeMiddle",
    "Tiered",
    "Trigger",
    "TrimToolOutputs",
    "TruncateAssistant",
    "WholeHistory",
    "WholeHistoryPerSystemMessage",
    "characters_over",
    "check_compressor",
    "messages_over",
    "recall",
    "text_tokens",
    "tokens_over",
    "window_share_over",
]
