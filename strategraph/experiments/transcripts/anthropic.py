"""Anthropic Messages: calls, results and thinking are blocks of a message's content."""

from collections import Counter
from dataclasses import replace
from typing import Any

from strategraph.experiments.transcripts import openai_chat
from strategraph.experiments.transcripts.content import STRUCTURAL_BLOCKS, read_output
from strategraph.experiments.transcripts.fields import Entry, Json, as_text, identifier, optional, peek, required
from strategraph.experiments.transcripts.problems import at
from strategraph.experiments.transcripts.raw_run import RawRun, with_reasoning
from strategraph.llm.messages import Message, ToolCall


def has_blocks(value: object) -> bool:
    return any(peek(block, "type") in STRUCTURAL_BLOCKS for block in _blocks(value))


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("anthropic", holder)
    for place, value in entries:
        if peek(value, "role") != "exit":
            with at(place):
                run.messages += read_messages(value, run.repairs)
    return run


def read_messages(value: object, repairs: Counter[str]) -> list[Message]:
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
