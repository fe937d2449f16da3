"""The built-in nodes, and the conditions for the edges between them."""

from strategraph.nodes.approve import Approve
from strategraph.nodes.call_llm import CallLLM
from strategraph.nodes.check_history import CheckHistory
from strategraph.nodes.compress import Compress
from strategraph.nodes.diff_results import DiffResults
from strategraph.nodes.execute_tool import ExecuteTool
from strategraph.nodes.fold import Fold
from strategraph.nodes.load_memory import LoadMemory
from strategraph.nodes.loop_guard import LoopGuard
from strategraph.nodes.map import Map
from strategraph.nodes.parallel import Parallel
from strategraph.nodes.recall_relevant import RecallRelevant
from strategraph.nodes.send_tool_result import SendToolResult
from strategraph.nodes.shorten_results import ShortenResults
from strategraph.nodes.skills import Skills
from strategraph.nodes.structured_output import StructuredOutput
from strategraph.nodes.subgraph import Subgraph
from strategraph.nodes.tool_search import ToolSearch
from strategraph.runtime.conditions import on_final, on_text, on_too_big, on_tool_calls, on_tool_results

__all__ = [
    "Approve",
    "CallLLM",
    "CheckHistory",
    "Compress",
    "DiffResults",
    "ExecuteTool",
    "Fold",
    "LoadMemory",
    "LoopGuard",
    "Map",
    "Parallel",
    "RecallRelevant",
    "SendToolResult",
    "ShortenResults",
    "Skills",
    "StructuredOutput",
    "Subgraph",
    "ToolSearch",
    "on_final",
    "on_text",
    "on_too_big",
    "on_tool_calls",
    "on_tool_results",
]
