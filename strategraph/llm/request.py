"""One call to a model: what goes in and what comes back."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from strategraph._text import one_line
from strategraph.errors import ConfigurationError, IncompleteReplyError
from strategraph.llm.messages import Message, ToolCall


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


_UNCOUNTED = Usage(calls=1)

ToolSchema = dict[str, Any]
"""A tool's "name", "description" and "parameters"."""

OUTPUT_TOOL = "output_tool"
"""The parameter that says that the first tool is only the form of the answer. With "any", an endpoint may ask for
that form as a JSON schema instead; with "tool", it may not."""

PROVIDER_TOOLS = "provider_tools"
"""The parameter that lists tools that the provider runs itself, each in the provider's own form."""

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
    """What a model is asked.

    Attributes:
        messages: The history, system prompt first. A message's `images` may hold a PDF, as a `Document`.
        tools: The schemas of the tools on offer.
        params: What the node passed, such as `temperature`.
        least_tokens: The low end of the size estimate. A request is refused unsent only if even this is too much.
        on_token: Set while someone is watching. Give it "text" or "reasoning" and each piece as it arrives.
        on_retry: Tell it of each failed attempt that another follows. Pieces streamed so far are then void.
        has_fallback: Whether another model is tried if this one fails.
        on_the_side: Whether it is a side call with no tools, such as a summariser's.
    """

    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    least_tokens: int = field(default=0, repr=False)
    on_token: Callable[[str, str], None] | None = field(default=None, repr=False)
    on_retry: Callable[[dict[str, Any]], None] | None = field(default=None, repr=False)
    has_fallback: bool = field(default=False, repr=False)
    on_the_side: bool = field(default=False, repr=False)


@dataclass(slots=True)
class Completion:
    """What `Model.send` gives back. Only the assistant's `message` is needed.

    Attributes:
        model: The name of the model that answered; by default, of the one that was asked.
        usage: With no `input_tokens`, the tokens are estimated.
        finish_reason: Needed only where the reply is incomplete, as after "length".
        free: Whether a `usage` with no cost means that it cost nothing, and not that the price is unknown.
        cache_write_tokens: Those of the input that the provider wrote to its cache.
        context_tokens: What the request counts for from now on, if the provider compacted it or ran tools.
        refused: What other models answered before this fallback did. Those calls were paid for too.
    """

    message: Message
    model: str = ""
    usage: Usage = _UNCOUNTED
    finish_reason: FinishReason = "stop"
    free: bool = False
    cache_write_tokens: int = 0
    context_tokens: int | None = None
    refused: Sequence["Completion"] = ()


@dataclass(slots=True)
class Reply:
    """A model's answer, on its way through the graph. The history and the log get it as it leaves your nodes.

    A changed reply loses its reasoning, which might repeat what was redacted. A new one that a node returns in its
    place inherits `denied`, `allowed`, `offered`, `tools_withheld` and an incomplete `finish_reason`.

    Attributes:
        finish_reason: "stop" or "tool_calls" for a whole reply. After "length", "content_filter", "refusal",
            "empty" or "malformed_call" it is incomplete: none of its calls runs, and at FINISH it is an error.
        denied: By id, the calls that must not run, each with the reason.
        allowed: By id, the calls that a person has allowed, each with what the model is told ahead of the result.
        offered: The names of the tools that the model was offered, if not all.
        tools_withheld: Whether the results go to the model with no tools on offer.
        id: That of its message. It is 0 in a reply that you make, and None in one that is in no history.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: FinishReason = "stop"
    denied: dict[str, str] = field(default_factory=dict, repr=False)
    allowed: dict[str, str] = field(default_factory=dict, repr=False)
    offered: tuple[str, ...] | None = field(default=None, repr=False)
    tools_withheld: bool = field(default=False, repr=False)
    id: int | None = field(default=0, repr=False, compare=False)

    @property
    def cut_off(self) -> bool:
        """Whether it ran into the output limit."""
        return self.finish_reason == "length"

    @property
    def incomplete(self) -> bool:
        """Whether it was cut off, filtered, refused, empty, or a call written as text."""
        return self.finish_reason in INCOMPLETE

    def raise_if_incomplete(self) -> None:
        """Raise `IncompleteReplyError`, unless this reply is whole."""
        if self.incomplete:
            so_far = f" Its text: {one_line(self.text, 300)!r}." if self.text.strip() else ""
            remedy = (
                "Send a message such as 'Go on', and raise the Model's max_tokens"
                if self.cut_off
                else "Ask in other words"
            )
            raise IncompleteReplyError(
                f"The model's reply {INCOMPLETE[self.finish_reason]} ({self.finish_reason}).{so_far} {remedy}.",
                self.finish_reason,
                self.text,
            )

    def deny(self, call: ToolCall, reason: str) -> "Reply":
        """Have this call answered with the reason, and not run. Returns this reply."""
        if call not in self.tool_calls:
            raise ConfigurationError(f"deny takes one of this reply's tool_calls, not {call!r}.")
        self.denied[call.id] = reason
        return self

    def withhold_tools(self) -> "Reply":
        """Have no tools offered with these calls' results, so that the model must answer."""
        self.tools_withheld = True
        return self

    def why_not_to_run(self, call: ToolCall) -> str | None:
        """The reason, if the call was denied or may be incomplete."""
        if refusal := (call.provider_fields or {}).get(REFUSED):
            return f"the provider refused the call: {refusal}"
        if self.incomplete:  # Even arguments that parse may have been cut, as "" is to the defaults.
            advice = "Make it again, with shorter arguments or fewer calls at once." if self.cut_off else ""
            return f"your reply {INCOMPLETE[self.finish_reason]}, so the call may be incomplete. {advice}".strip()
        return self.denied.get(call.id)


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
