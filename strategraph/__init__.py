"""Agent loops as graphs that you can rewire, with history compression that never kills a run."""

from strategraph.errors import (
    CompressionError,
    ConfigurationError,
    ContextOverflowError,
    GraphError,
    IncompleteReplyError,
    LimitExceededError,
    ModelError,
    NodeError,
    SessionError,
    StoreError,
    StrategraphError,
    ToolError,
)
from strategraph.graph.edge import FINISH, START, Edge
from strategraph.graph.spec import Spec
from strategraph.graph.strategy import InnerGraph, Strategy
from strategraph.llm.attachments import Document, Image
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.model import Model
from strategraph.llm.request import Completion, Reply, Request, Usage
from strategraph.log.events import Event, Question
from strategraph.log.history import History
from strategraph.log.records import Failed
from strategraph.log.rewinding import Rollback
from strategraph.log.store import IndexedStore, Store
from strategraph.runtime.context import Context
from strategraph.runtime.result import RunResult, RunStream
from strategraph.tools.results import ToolResult, ToolResults, is_results
from strategraph.tools.tool import Tool, tool

# isort: split
# The built-in nodes import the names above from here, as a user's would.
from strategraph.agent import Agent

__all__ = [
    "FINISH",
    "START",
    "Agent",
    "Completion",
    "CompressionError",
    "ConfigurationError",
    "Context",
    "ContextOverflowError",
    "Document",
    "Edge",
    "Event",
    "Failed",
    "GraphError",
    "History",
    "Image",
    "IncompleteReplyError",
    "IndexedStore",
    "InnerGraph",
    "LimitExceededError",
    "Message",
    "Model",
    "ModelError",
    "NodeError",
    "Question",
    "Reply",
    "Request",
    "Rollback",
    "RunResult",
    "RunStream",
    "SessionError",
    "Spec",
    "Store",
    "StoreError",
    "StrategraphError",
    "Strategy",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolResults",
    "Usage",
    "is_results",
    "tool",
]
