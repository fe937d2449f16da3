"""Anthropic Messages, where calls, results and thinking are blocks of a message's content; and Claude Code's logs."""

from collections import Counter
from dataclasses import replace
from typing import Any

from strategraph.experiments.transcripts import openai_chat
from strategraph.experiments.transcripts.parsing import (
    STRUCTURAL_BLOCKS,
    Entry,
    Json,
    RawRun,
    as_text,
    at,
    expect,
    identifier,
    joined,
    optional,
    peek,
    read_output,
    required,
    with_reasoning,
)
from strategraph.llm.messages import Message, ToolCall

_SPEAKERS = ("user", "assistant")


def has_blocks(value: object) -> bool:
    return any(peek(block, "type") in STRUCTURAL_BLOCKS for block in _blocks(value))


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("anthropic", holder)
    for place, value in entries:
        if peek(value, "role") != "exit":
            with at(place):
                run.messages += _read_messages(value, run.repairs)
    return run


def is_claude_code_line(value: Any) -> bool:
    return peek(value, "type") in _SPEAKERS and isinstance(value.get("message"), dict)


def read_claude_code(entries: list[Entry], holder: Json) -> RawRun:
    """JSON Lines of such messages, one block a line, among lines of bookkeeping."""
    run = RawRun("claude-code")
    # A sub-agent's own file has nothing else, and is then the run.
    has_main = any(is_claude_code_line(value) and not _is_sidechain(value) for _, value in entries)
    turns: list[list[Message]] = []
    reply: list[Message] = []
    reply_id, seen = "", set()
    for place, value in entries:
        with at(place):
            line = expect(value, dict, "a line")
            # A line of an unknown type still counts if it holds a message, so that no turn is lost unnoticed.
            speaks = required(line, "type", str) in _SPEAKERS or peek(line, "message", "role") in _SPEAKERS
            if not speaks or (has_main and _is_sidechain(line)):
                continue
            uuid = identifier(line, "uuid")
            if reason := _reason_to_drop(line, uuid in seen):
                run.repairs[reason] += 1
                continue
            if uuid:
                seen.add(uuid)
            body = {"role": line["type"], **required(line, "message", dict)}
            message_id = identifier(body, "id")
            for message in _read_messages(body, run.repairs):
                if message.role != "assistant":
                    turns.append([message])
                elif message_id and message_id == reply_id:
                    # Results may come between a reply's lines: tools start while it is still being written.
                    reply.append(message)
                else:
                    reply, reply_id = [message], message_id
                    turns.append(reply)
    run.messages = [joined(parts) for parts in turns]
    return run


def _read_messages(value: object, repairs: Counter[str]) -> list[Message]:
    """The message, after one more for each result that it holds."""
    message = openai_chat.read_message(value, repairs)
    calls, results, thinking = [], [], []
    for number, block in enumerate(_blocks(value), 1):
        with at(f"block {number}"):
            match peek(block, "type"):
                case "tool_use":
                    name, arguments = required(block, "name", str), as_text(block.get("input"))
                    calls.append(ToolCall(identifier(block, "id"), name, arguments))
                case "tool_result":
                    text, images = read_output(block.get("content"), repairs)
                    failed = block.get("is_error") is True
                    results.append(Message("tool", text, (), identifier(block, "tool_use_id"), failed, images))
                case "thinking" | "redacted_thinking":
                    thinking.append((optional(block, "thinking", str), block))
    if message.role == "assistant":
        # Token estimates count the text, and only the blocks carry the signatures.
        text = "\n\n".join(text for text, _ in thinking if text)
        message = with_reasoning(message, {"reasoning_content": text, "thinking_blocks": [b for _, b in thinking]})
        return [replace(message, tool_calls=message.tool_calls or tuple(calls)), *results]
    if results and (message.role == "tool" or not (message.content or message.images)):
        return results
    return [*results, message]


def _blocks(value: object) -> list[Any]:
    content = peek(value, "content")
    return content if isinstance(content, list) else [content] if isinstance(content, dict) else []


def _is_sidechain(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _reason_to_drop(line: Json, seen: bool) -> str | None:
    if seen:
        return "repeated line dropped"
    if line.get("isCompactSummary"):
        return "compaction summary dropped"
    return "API error dropped" if line.get("isApiErrorMessage") else None
