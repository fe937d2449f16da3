"""Stored forms. These keys and tags are the format: add to them, never rename one. Nothing is pickled."""

import base64
import dataclasses
import datetime
import decimal
import enum
import functools
import math
import pathlib
import typing
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import pydantic
import pydantic_core

from strategraph._callables import snake_case
from strategraph._secrets import without_secrets
from strategraph._text import one_line
from strategraph.errors import ContextOverflowError, IncompleteReplyError, NodeError, SessionError
from strategraph.llm.attachments import Document, Image, restored, stored
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import Reply, Usage
from strategraph.log.events import Data, Question
from strategraph.tools.results import ToolResult, ToolResults


def call_record(call: ToolCall) -> Data:
    record: Data = {"id": call.id, "name": call.name, "arguments": call.arguments_json}
    if call.provider_fields:
        record["provider_fields"] = call.provider_fields
    return record


def read_call(record: Data) -> ToolCall:
    return ToolCall(record["id"], record["name"], record["arguments"], record.get("provider_fields"))


def message_record(message: Message) -> Data:
    record: Data = {
        "id": message.id,
        "role": message.role,
        "origin": message.origin,
        "content": message.content,
    }
    if message.tool_calls:
        record["tool_calls"] = [*map(call_record, message.tool_calls)]
    if message.tool_call_id is not None:
        record["tool_call_id"] = message.tool_call_id
    if message.is_error:
        record["is_error"] = True
    if message.images:
        record["images"] = [*map(stored, message.images)]
    if message.provider:
        record["provider"] = message.provider
        record["provider_fields"] = message.provider_fields
    if message.metadata:
        record["marks"] = message.metadata
    if message.lifetime != "ordinary":
        record["lifetime"] = message.lifetime
    if message.key is not None:
        record["key"] = message.key
    return record


def read_message(record: Data, time: float = 0.0) -> Message:
    return Message(
        record["role"],
        record["content"],
        tuple(map(read_call, record.get("tool_calls", ()))),
        record.get("tool_call_id"),
        record.get("is_error", False),
        tuple(map(restored, record.get("images", ()))),
        record.get("provider"),
        record.get("provider_fields"),
        record["origin"],
        record["id"],
        time,
        record.get("marks"),
        record.get("lifetime", "ordinary"),
        record.get("key"),
    )


def _reply_record(reply: Reply) -> Data:
    return {
        "text": reply.text,
        "tool_calls": [*map(call_record, reply.tool_calls)],
        "finish_reason": reply.finish_reason,
        "denied": dict(reply.denied),
        "offered": None if reply.offered is None else list(reply.offered),
        "tools_withheld": reply.tools_withheld,
        "notes": dict(reply.allowed),
        "id": reply.id,
    }


def _read_reply(record: Data) -> Reply:
    offered = None if record["offered"] is None else tuple(record["offered"])
    calls = tuple(map(read_call, record["tool_calls"]))
    ended = record.get("finish_reason", "length" if record.get("cut_off") else "tool_calls" if calls else "stop")
    verdicts = dict(record["denied"]), dict(record["notes"])
    return Reply(record["text"], calls, ended, *verdicts, offered, record["tools_withheld"], record.get("id", 0))


def result_record(result: ToolResult) -> Data:
    if not isinstance(result.content, str):
        raise TypeError(f"a tool result whose content is {type(result.content).__name__}, not text")
    return {
        "call": call_record(result.call),
        "content": result.content,
        "is_error": result.is_error,
        "images": [*map(stored, result.images)],
        "about": dict(result.metadata),
    }


def read_result(record: Data) -> ToolResult:
    about = record.get("about", {}) | ({"tools_withheld": True} if record.get("tools_withheld") else {})
    images = tuple(map(restored, record["images"]))
    return ToolResult(read_call(record["call"]), record["content"], record["is_error"], images, about)


def read_usage(call: Data) -> Usage:
    """That of a `model_call` event."""
    return Usage(call["input_tokens"], call["output_tokens"], call["cached_tokens"], call["cost"], 1)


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


@functools.lru_cache(maxsize=256)
def adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    """Raises `pydantic.PydanticUserError` for a type that is not made of JSON."""
    return pydantic.TypeAdapter(kind)


def to_json(kind: Any, value: Any) -> Any:
    return adapter(kind).dump_python(value, mode="json", by_alias=False, round_trip=True, warnings=False)


def from_json(kind: Any, data: Any) -> Any:
    return adapter(kind).validate_json(pydantic_core.to_json(data), by_alias=False, by_name=True)


def unstorable(error: Exception) -> str:
    what = "a value that contains itself" if isinstance(error, RecursionError) else str(error)
    return (
        f"{what}, which cannot be stored. Use JSON values, or a pydantic model, dataclass or enum "
        "that a node's annotations name."
    )


_PLAIN = frozenset({str, int, bool, type(None)})
_Coder = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Failed:
    """Stands in a list of outputs for a branch that failed. It is false, so `filter(None, outputs)` drops it.

    Attributes:
        position: That of its item, counted from 0.
        error: The name of the error's class.
        message: The error's text.
    """

    position: int
    error: str
    message: str

    def __bool__(self) -> bool:
        return False


class Codec:
    """Values as tagged JSON: common standard types, our own, and the classes that `annotations` name."""

    def __init__(self, annotations: Iterable[Any] = ()) -> None:
        self._writers: dict[type, tuple[str, _Coder]] = {}
        self._readers: dict[str, _Coder] = {}
        add = self._add
        add(Reply, "reply", _reply_record, _read_reply)
        add(ToolResult, "tool_result", result_record, read_result)
        add(ToolCall, "tool_call", call_record, read_call)
        add(Message, "message", message_record, read_message)
        add(Image, "image", lambda image: image.url, Image)
        add(Document, "document", stored, restored)
        add(bytes, "bytes", lambda data: base64.b64encode(data).decode(), base64.b64decode)
        add(dict, "dict", lambda pairs: self.encode(list(map(list, pairs.items()))), lambda d: dict(self.decode(d)))
        for collection in (ToolResults, tuple, set, frozenset):
            self._add_collection(collection)
        for dated in (datetime.datetime, datetime.date):
            add(dated, dated.__name__, dated.isoformat, dated.fromisoformat)
        for spelled in (float, decimal.Decimal, uuid.UUID):
            add(spelled, spelled.__name__.lower(), str, spelled)
        add(type(pathlib.Path()), "path", str, pathlib.Path)
        for ours in (Usage, Question, Failed):  # Their tags leave "class Usage" to a user's class of that name.
            add(ours, ours.__name__.lower(), functools.partial(to_json, ours), functools.partial(from_json, ours))
        self.learn(annotations)

    def learn(self, annotations: Iterable[Any]) -> None:
        for annotation in annotations:
            self._add_annotated(annotation)

    def encode(self, value: Any) -> Any:
        """Raises TypeError, naming the part that cannot be stored."""
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is dict and "$" not in value and all(type(key) is str for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if kind not in self._writers:
            raise TypeError(f"a value of type {kind.__name__}")
        tag, write = self._writers[kind]
        return {"$": tag, "value": write(value)}

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        if "$" not in data:
            return {key: self.decode(item) for key, item in data.items()}
        try:
            return self._readers[data["$"]](data["value"])
        except (KeyError, ValueError) as error:
            raise SessionError(
                f"The session holds a value of {data['$']}, and no annotation in this strategy names a class "
                "that can read it. Use the strategy that made the session."
            ) from error

    def _add(self, kind: type, tag: str, write: _Coder, read: _Coder) -> None:
        self._writers[kind] = (tag, write)
        self._readers[tag] = read

    def _add_collection(self, kind: Any) -> None:
        self._add(kind, snake_case(kind.__name__), lambda items: self.encode([*items]), lambda d: kind(self.decode(d)))

    def _add_annotated(self, hint: Any) -> None:
        if getattr(hint, "_is_run_context", False):
            return  # Dependencies are never stored.
        for argument in typing.get_args(hint):
            self._add_annotated(argument)
        if not isinstance(hint, type) or hint in self._writers:
            return
        is_record = dataclasses.is_dataclass(hint) or hasattr(hint, "model_fields") or hasattr(hint, "_fields")
        if not (is_record or issubclass(hint, enum.Enum)):
            return
        try:
            adapter(hint)
        except pydantic.PydanticUserError:
            return  # A node that returns one is told that it cannot be stored.
        tag = f"class {hint.__qualname__}"
        tag = f"{tag} in {hint.__module__}" if tag in self._readers else tag
        self._add(hint, tag, functools.partial(to_json, hint), functools.partial(from_json, hint))
        for field in getattr(hint, "model_fields", {}).values():
            self._add_annotated(field.annotation)
        subclasses: list[type] = hint.__subclasses__()
        for subclass in subclasses:
            self._add_annotated(subclass)
