"""What a tool returned, as the result that a model reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

from strategraph._text import digest
from strategraph.errors import ConfigurationError
from strategraph.llm.attachments import Image, with_texts_inline
from strategraph.llm.messages import Message, ToolCall
from strategraph.tools.plain_data import bytes_text, json_text

_MOST_GAPS_LISTED = 5


@dataclass(slots=True)
class ToolResult:
    """The outcome of one call. A node may change it until it is added to the history.

    `metadata` is JSON that travels with it, and is not logged. It has `items` if the tool returned `Items`.
    """

    call: ToolCall
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def is_final(self) -> bool:
        """Whether it ends the run."""
        return "final" in self.metadata and not self.is_error

    def shown_as(self, text: str, *, notice: bool = True, metadata: dict[str, Any] | None = None) -> "ToolResult":
        """A copy of which the model sees only `text`. The log has the whole, and `recall` can read it.

        If a later node changes `content`, this is dropped, since it might give away what that node redacted.

        Args:
            text: The short form.
            notice: Whether a line follows it that says how to read the whole.
            metadata: For the result's message.
        """
        if not isinstance(text, str):
            raise ConfigurationError(f"shown_as takes text, not {type(text).__name__}.")
        shown = {"of": digest(self.content), "text": text, "notice": notice, "metadata": metadata or {}}
        return replace(self, metadata=self.metadata | {"shown": shown})


def as_message(result: ToolResult) -> tuple[Message, str | None, bool]:
    """The whole; the short form, if there is one; and whether that needs a notice."""
    about, short, notice = result.metadata, None, False
    marks: dict[str, Any] = {key: about[key] for key in ("final", "tools_withheld") if key in about} if about else {}
    if (shown := about.get("shown")) and shown["of"] == digest(result.content):
        marks |= shown["metadata"]
        if shown["text"] != result.content:
            short, notice = shown["text"], shown["notice"]
    details = result.call.id, result.is_error, tuple(result.images)
    message = Message("tool", result.content, (), *details, origin=about.get("origin"), metadata=marks or None)
    return message, short, notice


class Items(dict[str, str]):
    """A tool's result as texts by id. `DiffResults` leaves out those that the model can still see."""


class ToolResults(list[ToolResult]):
    """The results of one reply's calls, in the order of the calls."""

    def map(self, change: Callable[[str], str]) -> "ToolResults":
        """A copy with `change` applied to the text of each result."""
        return ToolResults(replace(result, content=change(result.content)) for result in self)


def is_results(value: object) -> TypeGuard[Sequence[ToolResult]]:
    """Whether a value is tool results. True for a plain list of them too, since that is what a comprehension gives."""
    if isinstance(value, ToolResults):
        return True
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(v, ToolResult) for v in value)


def as_result(call: ToolCall, output: Any) -> ToolResult:
    if isinstance(output, str):
        return ToolResult(call, output)
    if isinstance(output, ToolResult):
        result = replace(output, call=call, metadata=dict(output.metadata))
        if result.images:  # Now, so that a node that redacts results sees a text file too.
            result.content, result.images = with_texts_inline(result.content, result.images)
        return result
    if isinstance(output, Items):
        items = {str(name): _as_text(text) for name, text in output.items()}
        text = "\n\n".join(f"## {name}\n{item}" for name, item in items.items())
        return ToolResult(call, text, metadata={"items": items})
    parts = output if isinstance(output, list | tuple) else [output]
    images = tuple(part for part in parts if isinstance(part, Image))
    if images:
        text = "\n".join(_as_text(part) for part in parts if not isinstance(part, Image))
        text, images = with_texts_inline(text, images)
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
