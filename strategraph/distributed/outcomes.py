"""A run's result or error, read from its log by someone who does not have the agent."""

import re
from typing import Any

from strategraph import errors
from strategraph.distributed import requests
from strategraph.log.events import Data
from strategraph.log.records import Codec
from strategraph.log.session import Session
from strategraph.runtime.failures import unstorable
from strategraph.runtime.result import RunResult, result_of


class _OpenCodec(Codec):
    """With no strategy to name classes, it writes whichever it is given, and reads unknown ones as their JSON."""

    def encode(self, value: Any) -> Any:
        self.learn([type(value)])
        return super().encode(value)

    def decode(self, data: Any) -> Any:
        unknown = isinstance(data, dict) and "$" in data and data["$"] not in self._readers
        return data["value"] if unknown else super().decode(data)


def encode(value: Any, what: str) -> Any:
    try:
        return _OpenCodec().encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.ConfigurationError(f"{what} is {unstorable(error)}") from None


def result_in(session: Session, output: type[Any] | None) -> RunResult:
    """Raises what `Agent.run` would have."""
    ending, dropped = session.run.ending, requests.just_dropped(session)
    if dropped:
        status = "paused" if session.run.status == "paused" else "failed" if "error" in dropped.data else "cancelled"
        result, ending = result_of(session, status=status), dropped.data
    elif "output_message" in ending:
        result = result_of(session, session.conversation.originals[ending["output_message"]].content)
    else:
        result = result_of(session, _OpenCodec([output]).decode(ending.get("output")))
    if "error" in ending and result.status != "cancelled":
        error = _error(ending["error"])
        error.result = result
        raise error
    return result


def _error(record: Data) -> errors.StrategraphError:
    kind, message = record["type"], record["message"]
    if kind == errors.LimitExceededError.__name__:
        limit = re.search(r"max_\w+", message)
        return errors.LimitExceededError(message, limit[0] if limit else "")
    if kind == errors.IncompleteReplyError.__name__:
        return errors.IncompleteReplyError(message, record["finish_reason"], record["text"])
    if kind in errors.__all__:
        error: errors.StrategraphError = getattr(errors, kind)(message)
        return error
    return errors.StrategraphError(f"{kind}: {message}")
