"""OpenAI chat messages, with the keys that litellm and our own export add."""

from collections import Counter
from dataclasses import replace
from typing import Any, get_args

from strategraph.llm.messages import Message, Origin, Role, ToolCall
from strategraph.transcripts import foreign
from strategraph.transcripts.parsing import (
    REASONING_KEYS,
    RECORDED,
    Entry,
    Json,
    Problem,
    RawRun,
    as_text,
    at,
    expect,
    identifier,
    numbered,
    optional,
    peek,
    quoted,
    read_content,
    read_output,
    required,
    with_reasoning,
)

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}
_BODY_KEYS = ("content", "tool_calls", "function_call", "refusal", "reasoning_content")


def is_message(value: Any) -> bool:
    role = peek(value, "role")
    return isinstance(role, str) and role.strip().lower() in _ROLES and any(key in value for key in _BODY_KEYS)


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = start("openai-chat", holder)
    for place, value in entries:
        # mini-swe-agent ends a run with its submission, which no model saw.
        if peek(value, "role") != "exit":
            with at(place):
                run.messages.append(read_message(value, run.repairs))
    return run


def start(format: str, holder: Json) -> RawRun:
    """A run with the tools and the system prompt that lie beside the messages."""
    run = RawRun(format)
    run.add_tools(holder.get("tools") or holder.get("functions"))
    prompt = holder.get("system") or holder.get("system_prompt")
    if isinstance(prompt, str | list) and not any(peek(first, "role") == "system" for first in _first(holder)):
        with at("the system prompt"):
            run.messages.append(Message("system", read_content(prompt, run.repairs)[0]))
    return run


def _first(holder: Json) -> list[Any]:
    messages = holder.get("messages")
    return messages[:1] if isinstance(messages, list) else []


def read_message(value: object, repairs: Counter[str]) -> Message:
    record = expect(value, dict, "a message")
    foreign.check_message(record)
    role = _ROLES.get(required(record, "role", str).strip().lower())
    if role is None:
        raise Problem(f"the role is {quoted(record['role'])}, not system, user, assistant or tool. Change it to one")
    if role != "assistant" and "content" not in record:
        raise Problem('"content" is missing')
    origin = record["origin"] if record.get("origin") in get_args(Origin) else None
    if role == "tool":
        text, images = read_output(record["content"], repairs)
        failed = record.get("is_error") is True or record.get("status") == "error"
        return Message(role, text, (), identifier(record, "tool_call_id"), failed, images, origin=origin)
    text, images = read_content(record.get("content"), repairs)
    message = Message(role, text, images=images, origin=origin)
    return _reply(message, record) if role == "assistant" else message


def _reply(message: Message, record: Json) -> Message:
    calls = []
    listed = optional(record, "tool_calls", list) or list(filter(None, [record.get("function_call")]))
    for place, call in numbered(listed, "call"):
        with at(place):
            calls.append(_call(expect(call, dict, "a call")))
    message = replace(message, content=message.content or optional(record, "refusal", str), tool_calls=tuple(calls))
    reasoning = {key: optional(record, key, kind) for key, kind in REASONING_KEYS.items()}
    if not reasoning["reasoning_content"] and isinstance(record.get("reasoning"), str):
        reasoning["reasoning_content"] = record["reasoning"]
    if any(reasoning.values()) or any(call.provider_fields for call in calls):
        provider = record.get("provider")
        message = replace(message, provider=provider if provider and isinstance(provider, str) else RECORDED)
    return with_reasoning(message, reasoning)


def _call(record: Json) -> ToolCall:
    foreign.check_call(record)
    function = optional(record, "function", dict) or optional(record, "custom", dict) or record
    arguments = function.get("arguments", function.get("args", function.get("parameters")))
    if arguments is None and "input" in function:
        arguments = {"input": function["input"]}
    fields = optional(record, "provider_specific_fields", dict) or None
    return ToolCall(identifier(record, "id"), required(function, "name", str), as_text(arguments), fields)
