"""LangChain's and LangGraph's messages: from `model_dump`, `messages_to_dict` or `dumpd`, or as Langfuse logs them."""

from typing import Any

from strategraph.transcripts import anthropic, openai_chat
from strategraph.transcripts.parsing import (
    INJECTED,
    SUMMARY_DROPPED,
    Entry,
    Json,
    RawRun,
    as_text,
    at,
    blocks_in,
    expect,
    optional,
    peek,
)

_TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove")
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or "content" not in (fields := _fields(value)):
        return False
    if "role" not in fields and _type(value) in _TYPES:
        return fields is not value or "additional_kwargs" in fields or _type(value) in ("human", "ai")
    has_own_calls = any(peek(call, "type") == "tool_call" for call in blocks_in(fields.get("tool_calls")))
    has_own_keys = "additional_kwargs" in fields or "invalid_tool_calls" in fields
    return "role" in fields and (has_own_calls or has_own_keys or _is_schema(fields))


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("langchain", holder)
    for place, value in entries:
        with at(place):
            is_pair = isinstance(value, list) and len(value) == 2  # Such as ("user", "Hello").
            record = {"role": value[0], "content": value[1]} if is_pair else expect(value, dict, "a message")
            fields = _fields(record)
            if _is_schema(fields):
                run.add_tools([fields["content"]])
            elif peek(fields, "additional_kwargs", "lc_source") == "summarization" and run.has_reply:
                run.repairs[SUMMARY_DROPPED] += 1  # In a state it comes first, in place of the turns, and stays.
            elif _type(record) != "remove":  # An order to forget a message, which the model has seen by then.
                run.messages += anthropic.read_messages(_as_chat(fields, _type(record)), run.repairs)
    return run


def _fields(record: Json) -> Json:
    inner = record.get("kwargs") if "lc" in record else None if "content" in record else record.get("data")
    return inner if isinstance(inner, dict) else record


def _type(record: Json) -> str:
    """The name of a class, such as AIMessageChunk, gives the same as its type."""
    path = record.get("id") if "lc" in record else None
    name = str(path[-1] if path and isinstance(path, list) else record.get("type") or "")
    return name.removesuffix("Chunk").removesuffix("Message").lower()


def _is_schema(fields: Json) -> bool:
    """Langfuse logs the tools on offer as results of no call."""
    if fields.get("role") != "tool" or "tool_call_id" in fields:
        return False
    schema = peek(fields, "content", "function") or peek(fields, "content")
    return bool(peek(schema, "name")) and any(key in schema for key in ("parameters", "input_schema", "description"))


def _as_chat(fields: Json, kind: str) -> Json:
    # The provider's own form of the calls and the reasoning is in there.
    extra = optional(fields, "additional_kwargs", dict)
    record = {**extra, **{key: value for key, value in fields.items() if value or key == "content"}}
    if kind:
        record.setdefault("role", kind)
    if calls := optional(fields, "tool_calls", list) + optional(fields, "invalid_tool_calls", list):
        record["tool_calls"] = [{**call, "name": ""} if _is_nameless(call) else call for call in calls]
    if extra.get("lc_source") and record.get("role") in ("human", "user"):
        record["origin"] = INJECTED
    if isinstance(record.get("content"), list) and record.get("role") not in ("tool", "function"):
        # Some providers' calls are in the content as well.
        repeated = _CALL_BLOCKS if record.get("tool_calls") else ()
        record["content"] = [_block(block) for block in record["content"] if peek(block, "type") not in repeated]
    return record


def _is_nameless(call: Any) -> bool:
    return peek(call, "type") == "invalid_tool_call" and call.get("name") is None


def _block(block: Any) -> Any:
    match peek(block, "type"):
        case "tool_call":
            return anthropic.call(block.get("id"), block.get("name"), block.get("args"))
        case "reasoning":
            summary = "\n".join(as_text(peek(part, "text")) for part in blocks_in(block.get("summary")))
            return anthropic.reasoning(block.get("reasoning") or summary)
        case "reasoning_content":
            return anthropic.reasoning(peek(block, "reasoning_content", "text"))
    return block
