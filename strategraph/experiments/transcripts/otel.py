"""OpenTelemetry's GenAI messages, which are made of `parts`: as a list, or in the attributes of a span."""

from typing import Any

from strategraph.experiments.transcripts import anthropic, openai_chat, reading
from strategraph.experiments.transcripts.parsing import (
    Entry,
    Json,
    RawRun,
    at,
    blocks_in,
    expect,
    numbered,
    peek,
    required,
)

_INPUT, _OUTPUT, _WHOLE_RUN = "gen_ai.input.messages", "gen_ai.output.messages", "pydantic_ai.all_messages"


def is_message(value: Any) -> bool:
    return peek(value, "role") is not None and any(map(_is_part, blocks_in(value.get("parts"))))


def _is_part(part: Any) -> bool:
    # Gemini's parts have no type, and the text of the Vercel AI SDK's is under "text".
    return peek(part, "type") in ("tool_call", "tool_call_response") or (
        peek(part, "type") == "text" and "content" in part
    )


def is_span(value: Json) -> bool:
    return any(key in _attributes(value) for key in (_INPUT, _WHOLE_RUN))


def read_span(span: Json) -> RawRun:
    attributes = _attributes(span)
    # Several output messages are alternatives to each other.
    messages = _listed(attributes, _WHOLE_RUN) or _listed(attributes, _INPUT) + _listed(attributes, _OUTPUT)[:1]
    settings = {
        "system": list(map(_block, _listed(attributes, "gen_ai.system_instructions"))) or None,
        "tools": _listed(attributes, "gen_ai.tool.definitions"),
        "messages": messages,
    }
    return read(numbered(messages, "message"), settings)


def _attributes(span: Json) -> Json:
    attributes = span.get("attributes")
    return attributes if isinstance(attributes, dict) else span


def _listed(attributes: Json, key: str) -> list[Any]:
    """An exporter that has no structured attributes writes them as JSON text."""
    value = attributes.get(key) or []
    with at(f'under "{key}"'):
        return expect(reading.parse(value)[0][0][1] if isinstance(value, str) else value, list, "the attribute")


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("otel-genai", holder)
    for place, value in entries:
        with at(place):
            record = expect(value, dict, "a message")
            content = list(map(_block, required(record, "parts", list)))
            run.messages += anthropic.read_messages({**record, "content": content}, run.repairs)
    return run


def _block(part: Any) -> Any:
    media_type = str(peek(part, "mime_type") or peek(part, "media_type") or "")
    is_picture = peek(part, "modality") == "image" or media_type.startswith("image/")
    match kind := peek(part, "type"):
        case "tool_call" | "tool_call_response" if part.get("builtin"):
            return {"type": f"server_{kind}"}
        case "text":
            return {"type": "text", "text": part.get("content", part.get("text", ""))}
        case "reasoning" | "thinking":
            return anthropic.reasoning(part.get("content"))
        case "tool_call":
            return anthropic.call(part.get("id"), part.get("name"), part.get("arguments"))
        case "tool_call_response":  # pydantic-ai says "result".
            return anthropic.result(part.get("id"), part.get("response", part.get("result")))
        case "blob" | "binary" if is_picture:
            return {"type": "image", "data": part.get("content"), "media_type": media_type}
        case "uri" | "file_data" if is_picture:
            return {"type": "image", "url": part.get("uri")}
        case "image-url":
            return {"type": "image", "url": part.get("url")}
    return part
