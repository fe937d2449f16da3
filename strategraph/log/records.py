"""Stored forms. These keys and tags are the format: add to them, never rename one. Nothing is pickled."""

import base64
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import typing
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from strategraph.errors import SessionError
from strategraph.llm.messages import Image, Message, ToolCall
from strategraph.llm.request import Usage
from strategraph.log.events import Data
from strategraph.tools.results import Reply, ToolResult, ToolResults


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
        record["images"] = [image.url for image in message.images]
    if message.provider:
        record["provider"] = message.provider
        record["provider_fields"] = message.provider_fields
    if message._marks:
        record["marks"] = message._marks
    return record


def read_message(record: Data, time: float = 0.0) -> Message:
    return Message(
        record["role"],
        record["content"],
        tuple(map(read_call, record.get("tool_calls", ()))),
        record.get("tool_call_id"),
        record.get("is_error", False),
        tuple(map(Image, record.get("images", ()))),
        record.get("provider"),
        record.get("provider_fields"),
        record["origin"],
        record["id"],
        time,
        record.get("marks"),
    )


def reply_record(reply: Reply) -> Data:
    return {
        "text": reply.text,
        "tool_calls": [*map(call_record, reply.tool_calls)],
        "finish_reason": reply.finish_reason,
        "denied": dict(reply._denied),
        "offered": None if reply._offered is None else list(reply._offered),
        "tools_withheld": reply._tools_withheld,
        "notes": dict(reply._notes),
        "final": reply._final,
        "decided": sorted(reply._decided),
    }


def read_reply(record: Data) -> Reply:
    offered = None if record["offered"] is None else tuple(record["offered"])
    calls = tuple(map(read_call, record["tool_calls"]))
    return Reply(
        record["text"],
        calls,
        record.get("finish_reason", "length" if record.get("cut_off") else "tool_calls" if calls else "stop"),
        dict(record["denied"]),
        offered,
        record["tools_withheld"],
        dict(record["notes"]),
        record.get("final"),
        set(record.get("decided", ())),
    )


def result_record(result: ToolResult) -> Data:
    if not isinstance(result.content, str):
        raise TypeError(f"a tool result whose content is {type(result.content).__name__}, not text")
    record: Data = {
        "call": call_record(result.call),
        "content": result.content,
        "is_error": result.is_error,
        "images": [image.url for image in result.images] if result.images else [],
        "tools_withheld": result._tools_withheld,
    }
    if result._about:
        record["about"] = result._about
    return record


def read_result(record: Data) -> ToolResult:
    images = tuple(map(Image, record["images"]))
    call = read_call(record["call"])
    return ToolResult(
        call, record["content"], record["is_error"], images, record["tools_withheld"], record.get("about")
    )


def usage_record(usage: Usage) -> Data:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost": usage.cost,
    }


def read_usage(records: list[Data]) -> Usage:
    """The total of several calls."""
    tokens = [sum(record[key] for record in records) for key in ("input_tokens", "output_tokens", "cached_tokens")]
    costs = [record["cost"] for record in records if record["cost"] is not None]
    return Usage(tokens[0], tokens[1], tokens[2], sum(costs) if costs else None, len(records))


_PLAIN = frozenset({str, int, bool, type(None)})
_Coder = Callable[[Any], Any]


class Codec:
    """Stores JSON, common standard types, our own, and the classes that `annotations` name."""

    def __init__(self, annotations: Iterable[Any] = ()) -> None:
        self._writers: dict[type, tuple[str, _Coder]] = {}
        self._readers: dict[str, _Coder] = {}
        add = self._add
        add(Reply, "reply", reply_record, read_reply)
        add(ToolResult, "tool_result", result_record, read_result)
        add(ToolCall, "tool_call", call_record, read_call)
        add(Message, "message", message_record, read_message)
        add(Image, "image", lambda image: image.url, Image)
        add(bytes, "bytes", lambda data: base64.b64encode(data).decode(), base64.b64decode)
        add(float, "float", str, float)
        add(
            dict,
            "dict",
            lambda pairs: self.encode(list(map(list, pairs.items()))),
            lambda d: dict(self.decode(d)),
        )
        add(
            ToolResults,
            "tool_results",
            lambda results: [*map(self.encode, results)],
            lambda d: ToolResults(self.decode(d)),
        )
        for tag, kind in {
            "tuple": tuple,
            "set": set,
            "frozenset": frozenset,
        }.items():
            self._add_collection(kind, tag)
        for dated in (datetime.datetime, datetime.date):
            add(dated, dated.__name__, dated.isoformat, dated.fromisoformat)
        for tag, spelled in {
            "decimal": decimal.Decimal,
            "uuid": uuid.UUID,
            "path": type(pathlib.Path()),
        }.items():
            add(spelled, tag, str, spelled)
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

    def _add_collection(self, kind: Any, tag: str) -> None:
        self._add(kind, tag, lambda items: self.encode(list(items)), lambda data: kind(self.decode(data)))

    def _add_annotated(self, hint: Any) -> None:
        if getattr(hint, "_is_run_context", False):
            return  # Dependencies are never stored.
        for argument in typing.get_args(hint):
            self._add_annotated(argument)
        if not isinstance(hint, type) or hint in self._writers:
            return
        is_record = dataclasses.is_dataclass(hint) or hasattr(hint, "model_fields") or hasattr(hint, "_fields")
        if not (is_record or issubclass(hint, enum.Enum)) or hint.__module__.startswith("strategraph."):
            return
        import pydantic
        import pydantic_core

        try:
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
        except pydantic.PydanticUserError:
            return  # A node that returns one is told that it cannot be stored.
        tag = f"class {hint.__qualname__}"
        self._add(
            hint,
            f"{tag} in {hint.__module__}" if tag in self._readers else tag,
            lambda value: adapter.dump_python(value, mode="json", by_alias=False, round_trip=True),
            lambda data: adapter.validate_json(pydantic_core.to_json(data), by_alias=False, by_name=True),
        )
        for field in getattr(hint, "model_fields", {}).values():
            self._add_annotated(field.annotation)
        subclasses: list[type] = hint.__subclasses__()
        for subclass in subclasses:
            self._add_annotated(subclass)
