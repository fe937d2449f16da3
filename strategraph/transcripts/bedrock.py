"""Amazon Bedrock's Converse API, in which a block's one key gives its kind."""

from typing import Any

from strategraph.transcripts import anthropic, openai_chat
from strategraph.transcripts.parsing import Entry, Json, RawRun, as_text, at, blocks_in, expect, peek

_KINDS = ("text", "image", "document", "toolUse", "toolResult", "reasoningContent", "guardContent", "citationsContent")


def is_message(value: Any) -> bool:
    content = peek(value, "content")
    if peek(value, "role") not in ("user", "assistant") or not isinstance(content, list):
        return False
    return any(isinstance(block, dict) and len(block) == 1 and next(iter(block)) in _KINDS for block in content)


def read(entries: list[Entry], holder: Json) -> RawRun:
    with at("the system prompt"):
        run = openai_chat.start("bedrock", {**holder, "system": _content(holder.get("system"))})
    specs = [peek(tool, "toolSpec") for tool in blocks_in(peek(holder, "toolConfig", "tools"))]
    run.add_tools([{**s, "parameters": peek(s, "inputSchema", "json")} for s in specs if isinstance(s, dict)])
    reply = peek(holder, "output", "message")
    for place, value in [*entries, ("the output", reply)] if reply else entries:
        with at(place):
            record = expect(value, dict, "a message")
            if record.get("role") != "tool":  # Converse has no such role: it is a chat, and this a tool's own JSON.
                record = {**record, "content": _content(record.get("content"))}
            run.messages += anthropic.read_messages(record, run.repairs)
    return run


def _content(content: object) -> Any:
    return [new for block in content for new in _blocks(block)] if isinstance(content, list) else content


def _blocks(block: Any) -> list[Any]:
    if not isinstance(block, dict) or len(block) != 1 or "type" in block:
        return [block]
    ((kind, body),) = block.items()
    match kind:
        case "text" | "json":
            return [{"type": "text", "text": as_text(body)}]
        case "toolUse":
            return [anthropic.call(peek(body, "toolUseId"), peek(body, "name"), peek(body, "input"))]
        case "toolResult":
            content = _content(peek(body, "content"))
            # The text keeps a result that has only unreadable blocks from being taken for a tool's own JSON.
            content = [{"type": "text", "text": ""}, *content] if isinstance(content, list) else content
            return [anthropic.result(peek(body, "toolUseId"), content, peek(body, "status") == "error")]
        case "reasoningContent":
            return [anthropic.reasoning(peek(body, "reasoningText", "text"))]
        case "image":
            media_type = f"image/{peek(body, 'format') or 'png'}"
            return [{"type": "image", "data": peek(body, "source", "bytes"), "media_type": media_type}]
        case "guardContent":
            return [_text(body["text"])] if peek(body, "text") else _blocks(body)
        case "citationsContent" | "searchResult":
            return list(map(_text, blocks_in(peek(body, "content"))))
        case "document" if peek(body, "source", "text") or peek(body, "source", "content"):
            return list(map(_text, blocks_in(body["source"].get("content") or body["source"])))
        case "cachePoint":
            return []
    return [{"type": kind}]


def _text(part: object) -> Json:
    return {"type": "text", "text": as_text(peek(part, "text"))}
