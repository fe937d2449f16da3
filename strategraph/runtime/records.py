"""The stored form of our own types. These keys are the format: add to them, never rename one."""

from strategraph.llm.messages import Image, Message, ToolCall
from strategraph.llm.usage import Usage
from strategraph.runtime.events import Data
from strategraph.runtime.values import Reply, ToolResult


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
