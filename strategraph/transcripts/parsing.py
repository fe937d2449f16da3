"""What the formats' readers share: checked access to JSON that may hold anything, and the parts of a message.

A reader gives a `RawRun`, or raises a `Problem` that says what is wrong and where.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from strategraph._text import one_line, printable
from strategraph.errors import ConfigurationError, StrategraphError
from strategraph.llm.attachments import Document
from strategraph.llm.messages import Image, Message, Origin

T = TypeVar("T")
Json = dict[str, Any]
Entry = tuple[str, Any]
"""A value with its place in the file, such as "line 3"."""
_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    type(None): "null",
}
RECORDED = "recorded"
"""The provider of recorded reasoning. The log keeps reasoning only with a provider, and no real one is sent it."""
REASONING_KEYS: dict[str, type[Any]] = {"reasoning_content": str, "thinking_blocks": list, "reasoning_items": list}
STRUCTURAL_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
"""Blocks that are not text. The Anthropic reader takes them."""
INJECTED: Origin = "node"
"""The origin of what an agent's program, and not its user, said in the user's role."""
SUMMARY_DROPPED = "compaction summary dropped"
ITEM_DROPPED = "unreadable item dropped"
ERROR_DROPPED = "API error dropped"
REWOUND = "rewound message dropped"
Content = tuple[str, tuple[Image, ...]]


class TranscriptError(StrategraphError, ValueError):
    """A transcript could not be read or written. The message names the file, the place and the cause."""


class Problem(Exception):
    """A cause that gathers its place, such as "line 3, message 7", as it rises."""

    def __init__(self, cause: str, *places: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.places = list(places)


class UnknownFormat(Problem):
    """Something that no reader understands, rather than a damaged transcript."""


class EmptyFile(Problem):
    def __init__(self) -> None:
        super().__init__("the file is empty")


class NoReply(Problem):
    def __init__(self) -> None:
        super().__init__("the run has no reply from the model, so there is nothing to replay")


@dataclass
class RawRun:
    """A run as its reader found it, before `repair` has made it valid."""

    format: str
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Json] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)

    @property
    def has_reply(self) -> bool:
        return any(message.role == "assistant" for message in self.messages)

    def add_tools(self, schemas: object) -> None:
        """Keep the entries that are schemas. Files also use such keys for names and built-in tools."""
        for entry in schemas if isinstance(schemas, list) else ():
            schema = peek(entry, "function") or entry
            name, description = peek(schema, "name"), peek(schema, "description")
            parameters = peek(schema, "parameters") or peek(schema, "input_schema")
            if isinstance(name, str) and name:
                self.tools[name] = {
                    "name": name,
                    "description": description if isinstance(description, str) else "",
                    "parameters": parameters if isinstance(parameters, dict) else {"type": "object", "properties": {}},
                }


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        problem.places.insert(0, place)
        raise


@contextmanager
def reported(source: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise TranscriptError(described(problem, source)) from None


def described(problem: Problem, source: str) -> str:
    place = ", ".join(filter(None, [source, *problem.places]))
    return printable(f"{place}: {problem.cause}.")


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise Problem(f"{what} must be {_KINDS[kind]}, not {_KINDS.get(type(value), type(value).__name__)}")
    return value


def required(record: Json, key: str, kind: type[T]) -> T:
    if key not in record:
        raise Problem(f'"{key}" is missing')
    return expect(record[key], kind, f'"{key}"')


def optional(record: Json, key: str, kind: type[T]) -> T:
    """The empty value of `kind` stands for a key that is absent or null."""
    return kind() if record.get(key) is None else required(record, key, kind)


def peek(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None. For detection, which must accept any shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def identifier(record: Json, key: str) -> str:
    value = record.get(key)
    return str(value) if type(value) is int else optional(record, key, str)


def blocks_in(content: object) -> list[Any]:
    """The blocks of a message's content. Plain text has none."""
    return content if isinstance(content, list) else [content] if isinstance(content, dict) else []


def numbered(values: list[Any], noun: str) -> list[Entry]:
    return [(f"{noun} {number}", value) for number, value in enumerate(values, 1)]


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def quoted(text: str) -> str:
    return f'"{one_line(text, 40)}"'


def with_reasoning(message: Message, fields: Json) -> Message:
    kept = {key: value for key, value in fields.items() if value}
    if not kept:
        return message
    kept = {**(message.provider_fields or {}), **kept}
    return replace(message, provider=message.provider or RECORDED, provider_fields=kept)


def joined(parts: list[Message]) -> Message:
    """One reply out of several assistant messages."""
    if len(parts) == 1:
        return parts[0]
    reply = replace(
        parts[0],
        content="\n\n".join(part.content for part in parts if part.content),
        tool_calls=tuple(call for part in parts for call in part.tool_calls),
        images=tuple(image for part in parts for image in part.images),
        provider=next((part.provider for part in parts if part.provider), None),
    )
    fields: dict[str, Any] = {}
    for key, kind in REASONING_KEYS.items():
        values = [value for part in parts if (value := peek(part.provider_fields, key))]
        fields[key] = "\n\n".join(values) if kind is str else [item for value in values for item in value]
    return with_reasoning(reply, fields)


def read_content(content: object, repairs: Counter[str]) -> Content:
    if content is None or isinstance(content, str):
        return content or "", ()
    if not isinstance(content, list | dict):
        raise Problem(f"the content must be text or a list of blocks, not {as_text(content)[:40]}")
    texts, images = [], []
    for block in blocks_in(content):
        if not isinstance(block, dict):
            texts.append(as_text(block))
        elif image := _image(block):
            images.append(image)
        elif block.get("type") not in STRUCTURAL_BLOCKS:
            texts.append(_text(block, repairs))
    return "\n".join(filter(None, texts)), tuple(images)


def read_output(content: object, repairs: Counter[str]) -> Content:
    """A tool's result, which is often the tool's own JSON in place of blocks."""
    if isinstance(content, list) and any(_is_block(block) for block in content):
        return read_content(content, repairs)
    return as_text(content), ()


def _is_block(block: object) -> bool:
    kind = peek(block, "type")
    if kind in ("text", "input_text", "output_text"):
        return peek(block, "text") is not None
    if kind == "file":
        return peek(block, "file", "filename") is not None
    return kind in ("image", "image_url", "input_image", "document", "tool_reference")


def _image(block: Json) -> Image | None:
    if block.get("type") == "file" and isinstance(file := block.get("file"), dict):
        try:
            return Document(file.get("file_data") or file.get("file_id") or "", str(file.get("filename") or ""))
        except ConfigurationError:  # Such as the id of an upload.
            return None
    if block.get("type") not in ("image", "image_url", "input_image"):
        return None
    source = optional(block, "source", dict) or block
    if data := optional(source, "data", str) or optional(source, "base64", str):
        named = (optional(source, key, str) for key in ("media_type", "mediaType", "mime_type", "mimeType"))
        return Image(f"data:{next(filter(None, named), 'image/png')};base64,{data}")
    url = peek(block, "image_url", "url") or block.get("image_url") or source.get("url")
    return Image(url) if url and isinstance(url, str) else None


def _text(block: Json, repairs: Counter[str]) -> str:
    kind = optional(block, "type", str)
    if kind in ("text", "input_text", "output_text") or isinstance(block.get("text"), str):
        return required(block, "text", str)
    if kind == "refusal":
        return optional(block, "refusal", str)
    if kind == "file" and isinstance(block.get("content"), str):
        return "\n".join(filter(None, [optional(block, "path", str), block["content"]]))
    if kind == "document" and peek(block, "source", "type") == "text":
        return required(block["source"], "data", str)
    if not kind:
        return as_text(block)
    repairs["unreadable block replaced"] += 1
    return f"[{kind}]"
