"""OpenAI Responses: a flat list of items, in which a reply is several items in a row."""

from collections import Counter
from itertools import groupby
from typing import Any

from strategraph.llm.messages import Message, ToolCall
from strategraph.transcripts import foreign, openai_chat
from strategraph.transcripts.parsing import (
    ITEM_DROPPED,
    Entry,
    Json,
    RawRun,
    as_text,
    at,
    expect,
    identifier,
    joined,
    numbered,
    optional,
    peek,
    read_content,
    read_output,
    required,
    with_reasoning,
)

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "computer_call", "apply_patch_call")
_OUTPUTS = tuple(f"{call}_output" for call in _CALLS)


def is_item(value: Any) -> bool:
    kind, content = peek(value, "type"), peek(value, "content")
    if kind in _CALLS or kind in _OUTPUTS or (kind == "reasoning" and "summary" in value):
        return True
    return isinstance(content, list) and any(peek(part, "type") in ("input_text", "output_text") for part in content)


def is_exchange(value: object) -> bool:
    """A response, perhaps with its request."""
    output = peek(value, "response", "output") or peek(value, "output")
    return isinstance(output, list) and any(is_item(item) or peek(item, "type") == "message" for item in output)


def read_exchange(holder: Json) -> RawRun:
    nested = (holder.get(key) for key in ("responses_create_params", "request"))
    request = next((value for value in nested if isinstance(value, dict)), holder)
    response = holder["response"] if peek(holder, "response", "output") else holder
    given = request.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else optional(request, "input", list)
    entries = numbered(items, "input item") + numbered(response["output"], "output item")
    settings = {key: request.get(key) or response.get(key) for key in ("instructions", "tools")}
    run = read(entries, settings)
    # NeMo Gym leaves the input empty when the agent built its own prompt from this.
    task = peek(request, "metadata", "problem_statement")
    if not items and isinstance(task, str) and not any(message.role == "user" for message in run.messages):
        position = sum(1 for message in run.messages[:1] if message.role == "system")
        run.messages.insert(position, Message("user", task))
        run.repairs["task taken from metadata"] += 1
    return run


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("openai-responses", {"system": holder.get("instructions"), **holder})
    messages = []
    for place, value in entries:
        if peek(value, "role") == "exit":
            continue
        # mini-swe-agent keeps each whole response as one entry.
        for item in value["output"] if peek(value, "object") == "response" and _has_items(value) else [value]:
            with at(place):
                if message := read_item(expect(item, dict, "an item"), run.repairs):
                    messages.append(message)
    run.messages += with_whole_replies(messages)
    return run


def with_whole_replies(items: list[Message]) -> list[Message]:
    messages = []
    for is_reply, group in groupby(items, lambda message: message.role == "assistant"):
        parts = list(group)
        messages += [joined(parts)] if is_reply else parts
    return messages


def _has_items(response: Json) -> bool:
    return isinstance(response.get("output"), list)


def read_item(item: Json, repairs: Counter[str]) -> Message | None:
    kind = optional(item, "type", str) or "message"
    if kind == "message":
        return openai_chat.read_message(item, repairs)
    if kind in _CALLS:
        return Message("assistant", tool_calls=(_call(kind, item),))
    if kind in _OUTPUTS:
        output = item.get("output")
        if peek(output, "type") == "computer_screenshot":
            output = [{**item["output"], "type": "input_image"}]
        text, images = read_output(output, repairs)
        return Message("tool", text, (), identifier(item, "call_id"), item.get("status") == "failed", images)
    if kind == "reasoning":
        text = read_content(item.get("content") or item.get("summary"), repairs)[0]
        return with_reasoning(Message("assistant"), {"reasoning_content": text}) if text else None
    if kind == "tool_search_call" and item.get("execution") == "client":
        call = ToolCall(identifier(item, "call_id"), "tool_search", as_text(item.get("arguments")))
        return Message("assistant", tool_calls=(call,))
    if kind == "tool_search_output" and item.get("execution") == "client":
        return Message("tool", as_text(item.get("tools")), tool_call_id=identifier(item, "call_id"))
    foreign.check_type(kind)
    repairs[ITEM_DROPPED] += 1
    return None


def _call(kind: str, item: Json) -> ToolCall:
    call_id = identifier(item, "call_id") or identifier(item, "id")
    if kind == "function_call":
        return ToolCall(call_id, required(item, "name", str), as_text(item.get("arguments")))
    if kind == "custom_tool_call":
        return ToolCall(call_id, required(item, "name", str), as_text({"input": item.get("input")}))
    return ToolCall(call_id, kind.removesuffix("_call"), as_text(item.get("action") or item.get("operation")))
