"""What a tool returned, as the result that a model reads."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from strategraph._text import digest, one_line
from strategraph.errors import ConfigurationError, IncompleteReplyError
from strategraph.llm.messages import Image, Message, ToolCall
from strategraph.llm.request import INCOMPLETE, REFUSED, FinishReason
from strategraph.tools.plain_data import bytes_text, json_text

_NOTHING: dict[str, Any] = {}


@dataclass(slots=True)
class Reply:
    """A model's answer, already in the history.

    `finish_reason` is "stop" or "tool_calls" for a whole reply. After "length", "content_filter", "refusal",
    "empty" or "malformed_call" it is incomplete: none of its calls runs, and at FINISH it is an error.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: FinishReason = "stop"
    _denied: dict[str, str] = field(default_factory=dict, repr=False)
    _offered: tuple[str, ...] | None = field(default=None, repr=False)
    _tools_withheld: bool = field(default=False, repr=False)
    _notes: dict[str, str] = field(default_factory=dict, repr=False)
    """By call, what the model is told ahead of the result."""
    _final: str | None = field(default=None, repr=False)
    """The final tool whose result, as JSON, `text` is."""
    _decided: set[str] = field(default_factory=set, repr=False)
    """The calls that a person has been asked about."""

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
        """Have `ExecuteTool` answer this call with the reason and not run it. Returns this reply."""
        if call not in self.tool_calls:
            raise ConfigurationError(f"deny takes one of this reply's tool_calls, not {call!r}.")
        self._denied[call.id] = reason
        return self

    def withhold_tools(self) -> "Reply":
        """Have `SendToolResult` offer no tools with these calls' results, so that the model must answer."""
        self._tools_withheld = True
        return self

    def _why_not_to_run(self, call: ToolCall) -> str | None:
        if refusal := (call.provider_fields or {}).get(REFUSED):
            return f"the provider refused the call: {refusal}"
        if self.incomplete:  # Even arguments that parse may have been cut, as "" is to the defaults.
            advice = "Make it again, with shorter arguments or fewer calls at once." if self.cut_off else ""
            return f"your reply {INCOMPLETE[self.finish_reason]}, so the call may be incomplete. {advice}".strip()
        return self._denied.get(call.id)


@dataclass(slots=True)
class ToolResult:
    """The outcome of one call. A node may change it until `SendToolResult` puts it in the history."""

    call: ToolCall
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    _tools_withheld: bool = field(default=False, repr=False)
    _about: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    """JSON: the `items` in it, its message's `origin`, whether it is `final`, and DiffResults' `brief` and `marks`."""

    @property
    def _is_final(self) -> bool:
        return bool(self._about and "final" in self._about and not self.is_error)

    def _message(self, briefly: bool = False) -> Message:
        content, about, marks = self.content, self._about or _NOTHING, None
        # A later node may have redacted the content, and the brief form would then give away the original.
        if briefly and "marks" in about and about["marks"]["hash"] == digest(content):
            content, marks = about.get("brief", content), about["marks"]
        images, origin = tuple(self.images), about.get("origin")
        return Message("tool", content, (), self.call.id, self.is_error, images, None, None, origin, 0, 0.0, marks)


class Items(dict[str, str]):
    """A tool's result as texts by id. `DiffResults` leaves out those that the model can still see."""


def item_block(name: str, text: str) -> str:
    return f"## {name}\n{text}"


class ToolResults(list[ToolResult]):
    """The results of one reply's calls, in the order of the calls."""

    def map(self, change: Callable[[str], str]) -> "ToolResults":
        """A copy with `change` applied to the text of each result."""
        return ToolResults(replace(result, content=change(result.content)) for result in self)


def is_results(value: object) -> bool:
    """True for a plain list of results too, since that is what a comprehension gives."""
    if isinstance(value, ToolResults):
        return True
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(v, ToolResult) for v in value)


def messages_in(value: Any) -> list[Message]:
    """The messages that a value in flight will add to the next request."""
    if isinstance(value, str):
        return [Message("user", value)]
    if isinstance(value, Message):
        return [value]
    return [result._message() for result in value] if is_results(value) else []


_MOST_GAPS_LISTED = 5


def as_result(call: ToolCall, output: Any) -> ToolResult:
    if isinstance(output, str):
        return ToolResult(call, output)
    if isinstance(output, ToolResult):
        return dataclasses.replace(output, call=call)
    if isinstance(output, Items):
        items = {str(name): _as_text(text) for name, text in output.items()}
        return ToolResult(call, "\n\n".join(map(item_block, items, items.values())), _about={"items": items})
    parts = output if isinstance(output, list | tuple) else [output]
    images = tuple(part for part in parts if isinstance(part, Image))
    if images:
        text = "\n".join(_as_text(part) for part in parts if not isinstance(part, Image))
        return ToolResult(call, text, images=images)
    return ToolResult(call, _as_text(output))


def _as_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    if output is None or isinstance(output, bytes):
        return bytes_text(output or b"")
    text, missing = json_text(output)
    if not missing:
        return text
    # First, so that an excerpt has it. It is no error, or the model would run the tool again.
    gaps = " ".join(missing[:_MOST_GAPS_LISTED]) + (" And more." if len(missing) > _MOST_GAPS_LISTED else "")
    return f"[The tool ran, but its result cannot be given whole. What is missing: {gaps}]\n{text}"
