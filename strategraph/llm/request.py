"""One call to a model: what goes in and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strategraph.llm.messages import Message
from strategraph.llm.usage import Usage

ToolSchema = dict[str, Any]
"""A tool's "name", "description" and "parameters"."""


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
    cut_off: bool = False
