"""Agent loops as graphs that you can rewire, with history compression that never kills a run."""

from strategraph import _notebooks  # noqa: F401
from strategraph.agent import Agent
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
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Image, Message, ToolCall
from strategraph.llm.model import Model
from strategraph.llm.request import Usage
from strategraph.log.events import Event
from strategraph.log.history import History
from strategraph.log.store import Store
from strategraph.runtime.context import Context
from strategraph.runtime.questions import Question
from strategraph.runtime.result import RunResult
from strategraph.runtime.rollback import Rollback
from strategraph.runtime.stream import RunStream
from strategraph.tools.results import Reply, ToolResult, ToolResults
from strategraph.tools.tool import Tool, tool

__all__ = [
    "FINISH",
    "START",
    "Agent",
    "CompressionError",
    "ConfigurationError",
    "Context",
    "ContextOverflowError",
    "Edge",
    "Event",
    "GraphError",
    "History",
    "Image",
    "IncompleteReplyError",
    "LimitExceededError",
    "Message",
    "Model",
    "ModelError",
    "NodeError",
    "Question",
    "Reply",
    "Rollback",
    "RunResult",
    "RunStream",
    "SessionError",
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
    "tool",
]
