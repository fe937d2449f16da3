"""One call to a model: what goes in and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from strategraph.llm.messages import Message
from strategraph.llm.usage import Usage

ToolSchema = dict[str, Any]
"""A tool's "name", "description" and "parameters"."""

FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "refusal", "empty"]

INCOMPLETE: dict[str, str] = {
    "length": "was cut off by the output limit",
    "content_filter": "was stopped by the provider's content filter",
    "refusal": "was a refusal",
    "empty": "was empty",
}
"""The reasons after which nothing may act on a reply, each as the end of "The reply ..."."""


@dataclass(slots=True)
class Request:
    """What a model is asked: the messages, the schemas of the tools on offer, and extra parameters."""

    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    _least_tokens: int = field(default=0, repr=False)
    """The low end of the size estimate. A request is refused unsent only if even this is too much."""
    _on_token: Callable[[str, str], None] | None = field(default=None, repr=False)
    """Given "text" or "reasoning" and each piece as it streams."""
    _on_retry: Callable[[dict[str, Any]], None] | None = field(default=None, repr=False)
    """Told of each failed attempt that another follows. Pieces streamed so far are void."""


@dataclass(slots=True)
class Completion:
    """A model's answer. `usage.input_tokens` is zero if the provider gave no count.

    `message` is a new object, which the history takes over.
    """

    message: Message
    model: str
    usage: Usage
    finish_reason: FinishReason = "stop"
    free: bool = False
    """Whether a `usage` with no cost means that it cost nothing, and not that the price is unknown."""
    cache_write_tokens: int = 0
    """Those of the input that the provider wrote to its cache."""
    refused: Sequence["Completion"] = ()
    """What other models answered before this fallback did. Those calls were paid for too."""


def finish_reason_of(message: Message, reported: Any) -> FinishReason:
    """What was reported if that is a reason for an incomplete reply. Otherwise the message itself tells."""
    if reported in INCOMPLETE:
        return reported  # type: ignore[no-any-return]
    return "tool_calls" if message.tool_calls else "stop" if message.content.strip() else "empty"
