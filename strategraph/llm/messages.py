"""Messages, as the library holds them. `wire` turns them into what a provider is sent."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from strategraph._text import well_formed
from strategraph.errors import ConfigurationError
from strategraph.llm import server_blocks
from strategraph.llm.attachments import Image as Image
from strategraph.llm.attachments import is_text, tokens_of, with_texts_inline
from strategraph.llm.tokens import CALL_TOKENS, MESSAGE_TOKENS, text_tokens

Role = Literal["system", "user", "assistant", "tool"]
Origin = Literal["prompt", "user", "node", "model", "tool", "summary", "memory", "repair"]
Lifetime = Literal["ordinary", "pinned", "next_request"]
CITATIONS = "citations"
_USUAL_ORIGIN: dict[str, Origin] = {"system": "node", "user": "user", "assistant": "model", "tool": "tool"}


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool.

    `arguments_json` is what the model wrote, except that an object encoded twice is decoded once, and null is `{}`.
    """

    id: str
    name: str
    arguments_json: str = "{}"
    provider_fields: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    problem: str | None = field(default=None, init=False, repr=False, compare=False)
    """Why the arguments are not a JSON object, if they are not."""

    def __post_init__(self) -> None:
        set_field = object.__setattr__
        if not isinstance(self.arguments_json, str):
            raise ConfigurationError("A ToolCall's arguments are JSON text. Give it json.dumps(arguments).")
        if not self.name.isascii():
            set_field(self, "name", well_formed(self.name))
        text = well_formed(self.arguments_json).strip()
        try:
            text = _object_in(text)
        except (ValueError, RecursionError) as error:
            set_field(self, "problem", str(error))
        set_field(self, "arguments_json", text)

    @property
    def arguments(self) -> dict[str, Any]:
        """A new dict of the arguments; empty if they are not valid."""
        return {} if self.problem else json.loads(self.arguments_json)

    def with_arguments(self, arguments: Mapping[str, Any]) -> "ToolCall":
        """A copy with other arguments."""
        return replace(self, arguments_json=json.dumps(dict(arguments), ensure_ascii=False))


def _object_in(text: str) -> str:
    value = _strict_json.decode(text) if text else None
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return _object_in(well_formed(value).strip())
    if not isinstance(value, dict | None):
        raise ValueError("it is not an object")
    return "{}" if value is None else text


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_strict_json = json.JSONDecoder(parse_constant=_refuse_constant)


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation.

    `origin`, `id` and `time` are ours and never sent. `provider_fields` holds what `provider` wants
    back untouched, such as signed reasoning.

    Attributes:
        images: Its pictures and PDFs. A PDF is a `Document`.
        metadata: JSON of your own, which is logged with the message and never sent.
        lifetime: An "ordinary" message stays until it is compressed away. A "pinned" one is kept through every
            compression, and a "next_request" one leaves once the model has answered.
        key: A later message with the same key takes this one's place, or removes it if it is empty.
    """

    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    images: tuple[Image, ...] = ()
    provider: str | None = field(default=None, repr=False)
    provider_fields: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    origin: Origin | None = None
    id: int = 0
    time: float = field(default=0.0, repr=False, compare=False)
    metadata: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    lifetime: Lifetime = field(default="ordinary", repr=False)
    key: str | None = field(default=None, repr=False)
    _tokens: int = field(default=0, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.role not in _USUAL_ORIGIN:
            raise ConfigurationError(f"A message's role is system, user, assistant or tool, not {self.role!r}.")
        if not isinstance(self.content, str):
            raise ConfigurationError(
                f"A message's content must be text, not {type(self.content).__name__}. "
                "Pictures and documents go in `images`."
            )
        if self.images and any(map(is_text, self.images)):
            content, images = with_texts_inline(self.content, self.images)
            object.__setattr__(self, "content", content)
            object.__setattr__(self, "images", images)
        if self.lifetime != "ordinary" or self.key is not None:
            if self.lifetime not in get_args(Lifetime):
                raise ConfigurationError(f"A lifetime is ordinary, pinned or next_request, not {self.lifetime!r}.")
            if self.role not in ("user", "system") or not isinstance(self.key, str | None):
                raise ConfigurationError("Only a user or system message takes a lifetime or a key, which is text.")
        if not self.content.isascii():
            object.__setattr__(self, "content", well_formed(self.content))
        if self.origin is None:
            object.__setattr__(self, "origin", _USUAL_ORIGIN[self.role])

    @classmethod
    def user(cls, content: str, *images: Image) -> "Message":
        """A message from the user, with any pictures and documents."""
        return cls("user", content, images=images)

    @property
    def handle(self) -> str:
        """The short name by which the `recall` tool finds this message."""
        return f"m{self.id}"

    @property
    def citations(self) -> list[dict[str, str]]:
        """The sources that a reply cites. Each has a "url", a "title" and a "quote", empty where none was given."""
        return list((self.metadata or {}).get(CITATIONS, ()))

    @property
    def characters(self) -> int:
        """The length of the text and of the calls' names and arguments."""
        size = len(self.content)
        for call in self.tool_calls:
            size += len(call.name) + len(call.arguments_json)
        return size

    @property
    def tokens(self) -> int:
        """Its estimated size."""
        if not self._tokens:
            tokens = MESSAGE_TOKENS + text_tokens(self.content) + sum(map(tokens_of, self.images))
            for call in self.tool_calls:
                tokens += CALL_TOKENS + text_tokens(call.arguments_json)
            if fields := self.provider_fields:
                tokens += text_tokens(fields.get("reasoning_content") or fields.get("reasoning") or "")
                tokens += server_blocks.estimate_tokens(fields)
            object.__setattr__(self, "_tokens", tokens)
        return self._tokens

    def with_content(self, content: str) -> "Message":
        """A copy with other text."""
        return replace(self, content=content)


def total_tokens(messages: Iterable[Message]) -> int:
    return sum(message.tokens for message in messages)
