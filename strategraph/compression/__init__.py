"""When to compress a history, and what to keep of it."""

from strategraph.compression.chunked import Chunked
from strategraph.compression.coding_concepts import CODING_CONCEPTS
from strategraph.compression.context import CompressionContext, Compressor
from strategraph.compression.exchange import Exchange
from strategraph.compression.facts import Concept, FactType, RetrieveFactsFromHistory
from strategraph.compression.from_last_n_messages import FromLastNMessages
from strategraph.compression.from_timestamp import FromTimestamp
from strategraph.compression.ledger import Ledger
from strategraph.compression.no_compression import NoCompression
from strategraph.compression.sliding_window import SlidingWindow
from strategraph.compression.summarize_middle import SummarizeMiddle
from strategraph.compression.system_blocks import WholeHistoryPerSystemMessage
from strategraph.compression.tiered import Tiered
from strategraph.compression.triggers import Trigger, characters_over, messages_over, tokens_over, window_share_over
from strategraph.compression.trim_tool_outputs import TrimToolOutputs
from strategraph.compression.truncate_assistant import TruncateAssistant
from strategraph.compression.whole_history import WholeHistory

__all__ = [
    "CODING_CONCEPTS",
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
    "messages_over",
    "tokens_over",
    "window_share_over",
]
