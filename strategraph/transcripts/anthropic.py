"""Anthropic Messages, where calls, results and thinking are blocks of a message's content.

The readers of other formats that are made of blocks put theirs into these, with `call`, `result` and `reasoning`.
"""

from collections import Counter
from dataclasses import replace

from strategraph.llm.messages import Message, ToolCall
from strategraph.transcripts import openai_chat
from strategraph.transcripts.parsing import (
    STRUCTURAL_BLOCKS,
    Entry,
    Json,
    RawRun,
    as_text,
    at,
    blocks_in,
    identifier,
    optional,
    peek,
    read_output,
    required,
    with_reasoning,
)


def has_blocks(value: object) -> bool:
    return any(peek(block, "type") in STRUCTURAL_BLOCKS for block in blocks_in(peek(value, "content")))


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("anthropic", holder)
    for place, value in entries:
        if peek(value, "role") != "exit":
            with at(place):
                run.messages += read_messages(value, run.repairs)
    return run


def call(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id: object, content: object, failed: bool = False) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}


def reasoning(text: object) -> Json:
    """Unlike a thinking block, it has no signature to keep."""
    return {"type": "thinking", "thinking": text, "text_only": True}


def read_messages(value: object, repairs: Counter[str]) -> list[Message]:
    """The message, after one more for each result that it holds."""
    message = openai_chat.read_message(value, repairs)
    calls, results, thinking = [], [], []
    for number, block in enumerate(blocks_in(peek(value, "content")), 1):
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
        signed = [block for _, block in thinking if "text_only" not in block]
        message = with_reasoning(message, {"reasoning_content": text, "thinking_blocks": signed})
        return [replace(message, tool_calls=message.tool_calls or tuple(calls)), *results]
    if results and (message.role == "tool" or not (message.content or message.images)):
        return results
    return [*results, message]
