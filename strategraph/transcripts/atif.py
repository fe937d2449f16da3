"""The Agent Trajectory Interchange Format: a step holds a reply, its calls and their results."""

from collections import Counter
from typing import Any

from strategraph.llm.messages import Message, Role, ToolCall
from strategraph.transcripts.parsing import (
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

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "agent": "assistant"}


def is_step(value: Any) -> bool:
    if peek(value, "source") not in tuple(_ROLES):
        return False
    # OpenHands' own events have a source and a message too, beside the name of an action or an observation.
    is_event = any(isinstance(value.get(key), str) for key in ("action", "observation"))
    return "step_id" in value or ("message" in value and not is_event)


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("atif")
    run.add_tools(peek(holder, "agent", "tool_definitions"))
    for place, value in entries:
        with at(place):
            run.messages += _step(expect(value, dict, "a step"), run.repairs)
    return run


def _step(step: Json, repairs: Counter[str]) -> list[Message]:
    role = _ROLES.get(required(step, "source", str))
    if role is None:
        raise Problem(f"the source is {quoted(step['source'])}, not system, user or agent")
    text, images = read_content(_with_paths(step.get("message")), repairs)
    message = Message(role, text, _calls(step) if role == "assistant" else (), images=images)
    if role == "assistant":
        message = with_reasoning(message, {"reasoning_content": optional(step, "reasoning_content", str)})
    messages = [message]
    for place, value in numbered(optional(optional(step, "observation", dict), "results", list), "result"):
        with at(place):
            result = expect(value, dict, "a result")
            text, images = read_output(_with_paths(result.get("content")), repairs)
            call_id = identifier(result, "source_call_id")
            if call_id or len(messages) <= len(message.tool_calls):
                failed = result.get("is_error") is True or peek(result, "extra", "is_error") is True
                messages.append(Message("tool", text, (), call_id, failed, images))
            elif text or images:
                # The model saw it, though no call asked for it.
                messages.append(Message("user", text, images=images, origin="tool"))
    return messages


def _with_paths(content: object) -> object:
    """A picture's path stands as its URL until `pictures.attach` reads it."""
    if not isinstance(content, list):
        return content
    paths = (peek(part, "source", "path") if peek(part, "type") == "image" else None for part in content)
    return [{"type": "image", "url": path} if path else part for part, path in zip(content, paths, strict=True)]


def _calls(step: Json) -> tuple[ToolCall, ...]:
    calls = []
    for place, value in numbered(optional(step, "tool_calls", list), "call"):
        with at(place):
            call = expect(value, dict, "a call")
            name = required(call, "function_name", str)
            calls.append(ToolCall(identifier(call, "tool_call_id"), name, as_text(call.get("arguments"))))
    return tuple(calls)
