"""Every error that strategraph raises."""

from collections.abc import Sequence
from typing import Any

__all__ = [
    "CompressionError",
    "ConfigurationError",
    "ContextOverflowError",
    "GraphError",
    "IncompleteReplyError",
    "LimitExceededError",
    "ModelError",
    "NodeError",
    "SessionError",
    "StoreError",
    "StrategraphError",
    "ToolError",
]


class StrategraphError(Exception):
    """The base of every error. If the error ended a run, `result` is the `RunResult` so far."""

    result: Any = None


class ConfigurationError(StrategraphError, ValueError):
    """An argument or a setting is wrong."""


class GraphError(StrategraphError, ValueError):
    """A strategy, or an edit to one, is wrong. `problems` lists all that was found."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems) or (message,)


class NodeError(StrategraphError):
    """A node, condition or transform failed and no error edge caught it. See `__cause__`."""


class ToolError(StrategraphError):
    """Raise it in a tool to give the model exactly this text as a failed result."""


class ModelError(StrategraphError):
    """A model could not be loaded or called."""

    rejected = ""
    """What the provider refused, and so would refuse again: the "request", or its "content" by a filter."""


class IncompleteReplyError(ModelError):
    """A reply was cut off, filtered, refused or empty, where an answer was needed. `text` is what came of it."""

    def __init__(self, message: str, finish_reason: str = "", text: str = "") -> None:
        super().__init__(message)
        self.finish_reason = finish_reason
        self.text = text


class ContextOverflowError(ModelError):
    """A request is larger than the model's window.

    `window` is the limit in tokens, where known. `sent` is false if the request was refused
    before it reached the provider.
    """

    model = detail = ""
    """The name of the model that refused, and what its provider said."""

    def __init__(self, message: str, window: int | None = None, sent: bool = True) -> None:
        super().__init__(message)
        self.window = window
        self.sent = sent


class CompressionError(StrategraphError):
    """The history could not be compressed."""


class LimitExceededError(StrategraphError):
    """A run reached a limit. `limit` is the name of the setting, such as "max_steps"."""

    raised_by: object = None
    """Tells a sub-agent's own limit from its caller's."""

    def __init__(self, message: str, limit: str = "") -> None:
        super().__init__(message)
        self.limit = limit


class SessionError(StrategraphError):
    """A session is missing, busy, or not in a state that allows what was asked."""


class StoreError(StrategraphError):
    """The store could not be read or written."""


RUN_STOPPERS = (LimitExceededError, SessionError, StoreError)
"""These end a run wherever they are raised: no error edge or fallback may take them."""
