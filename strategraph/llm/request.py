"""One call to a model: what goes in and what comes back."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from strategraph.llm.messages import Message


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens and money. `input_tokens` includes the cached ones.

    `cost` is in US dollars, over the calls whose price is known; None if none is.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    calls: int = 0

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cost if other.cost is None else (self.cost or 0.0) + other.cost,
            self.calls + other.calls,
        )


ToolSchema = dict[str, Any]
"""A tool's "name", "description" and "parameters"."""

OUTPUT_TOOL = "output_tool"
"""The parameter that says that the first tool is only the form of the answer. With "any", an endpoint may ask for
that form as a JSON schema instead; with "tool", it may not."""

REFUSED = "refused"
"""Among a call's `provider_fields`: why the provider itself turned the call down."""

FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "refusal", "empty", "malformed_call"]

INCOMPLETE: dict[str, str] = {
    "length": "was cut off by the output limit",
    "content_filter": "was stopped by the provider's content filter",
    "refusal": "was a refusal",
    "empty": "was empty",
    "malformed_call": "was a malformed tool call",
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
    _has_fallback: bool = field(default=False, repr=False)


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
    context_tokens: int | None = None
    """What the request counts for from now on, if the provider has compacted it."""
    refused: Sequence["Completion"] = ()
    """What other models answered before this fallback did. Those calls were paid for too."""


def finish_reason_of(message: Message, reported: Any, request: Request) -> FinishReason:
    """What was reported if that is a reason for an incomplete reply. Otherwise the message itself tells."""
    if reported in INCOMPLETE:
        return reported  # type: ignore[no-any-return]
    if message.tool_calls:
        return "tool_calls"
    if request.tools and (name := _name_of_written_call(message.content)):
        return "malformed_call" if any(tool["name"] == name for tool in request.tools) else "stop"
    return "stop" if message.content.strip() else "empty"


_AROUND_A_CALL = re.compile(r"\A\s*(<think>.*?</think>)?\s*(```\w*)?\s*|\s*(```)?\s*\Z", re.DOTALL)
_TAGGED_CALL = re.compile(
    r"(?:<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]|(?=<function=))\s*"
    r"""(?:<function=|[\s\[{]*"name"\s*:\s*")?([\w-]+)(?:(?!</tool_call>\s*[^\s<]).)*""",
    re.DOTALL,
)


def _name_of_written_call(text: str) -> str | None:
    """The tool that is called, if the text is nothing but a call."""
    if not text.lstrip().startswith(("{", "[", "<", "`")):
        return None
    text = _AROUND_A_CALL.sub("", text)
    if tagged := _TAGGED_CALL.fullmatch(text):
        return tagged[1]
    try:
        call = json.loads(text.removeprefix("<tool_call>").removesuffix("</tool_call>"))
        call = call.get("tool_calls", call) if isinstance(call, dict) else call
        call = call[0] if isinstance(call, list) else call
        call = call["function"] if isinstance(call.get("function"), dict) else call
        has_arguments = call.keys() & {"arguments", "parameters", "args", "input"}
        return str(call.get("name") or call.get("tool") or call["function"]) if has_arguments else None
    except (ValueError, LookupError, AttributeError, RecursionError):
        return None
