"""Why a step could not go on: as an error to raise, and as the log holds it."""

from typing import Any

from strategraph._secrets import without_secrets
from strategraph._text import one_line
from strategraph.errors import ContextOverflowError, IncompleteReplyError, NodeError, StrategraphError
from strategraph.log.events import Data
from strategraph.runtime.context import Context
from strategraph.runtime.plan import Route

_PLACE = "_strategraph_node"


def no_way_on(ctx: Context, routes: list[Route], value: Any, caught: Exception | None) -> Exception:
    """For a step after which no edge was taken."""
    if caught is None:
        forgot = " Did the node forget to return its value?" if value is None else ""
        return NodeError(
            f"No edge from {ctx._place!r} matched its value, of type {type(value).__name__}. Tried: "
            f"{', '.join(route.edge.label for route in routes)}. Add an edge with no condition.{forgot}"
        )
    if isinstance(caught, StrategraphError):
        return caught
    if ctx._scope.parent:  # It goes on as it is, for the error edges further out.
        vars(caught).setdefault(_PLACE, ctx._place)
        return caught
    error = NodeError(f"The node {vars(caught).pop(_PLACE, ctx._place)!r} raised {type(caught).__name__}: {caught}")
    error.__cause__ = caught
    return error


def edge_failure(route: Route, what: str, cause: Exception) -> Exception:
    if isinstance(cause, StrategraphError):
        return cause
    error = NodeError(f"The {what} of the edge {route.edge} raised {type(cause).__name__}: {cause}")
    error.__cause__ = cause
    return error


def unstorable(error: Exception) -> str:
    what = "a value that contains itself" if isinstance(error, RecursionError) else str(error)
    return (
        f"{what}, which cannot be stored. Use JSON values, or a pydantic model, dataclass or enum "
        "that a node's annotations name."
    )


def error_record(error: BaseException) -> Data:
    record: Data = {"type": type(error).__name__, "message": one_line(without_secrets(str(error)[:10_000]), 600)}
    if isinstance(error, ContextOverflowError):
        record |= {"window": error.window, "sent": error.sent}
    elif isinstance(error, IncompleteReplyError):
        record |= {"finish_reason": error.finish_reason, "text": error.text}
    return record


def read_error(record: Data) -> Exception:
    """A stand-in for a caught error, after a resume. Classes are never imported by name."""
    if record["type"] == ContextOverflowError.__name__:
        return ContextOverflowError(record["message"], record["window"], record["sent"])
    if record["type"] == IncompleteReplyError.__name__:
        return IncompleteReplyError(record["message"], record["finish_reason"], record["text"])
    return NodeError(f"{record['type']}: {record['message']}")
