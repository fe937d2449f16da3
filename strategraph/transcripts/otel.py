"""OpenTelemetry's GenAI messages, which are made of `parts`: as a list, or in the attributes of a span."""

from itertools import accumulate
from operator import itemgetter
from typing import Any

from strategraph.transcripts import anthropic, openai_chat, reading
from strategraph.transcripts.parsing import (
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


def _is_span(value: object) -> bool:
    attributes = _attributes(value)
    return _INPUT in attributes or _WHOLE_RUN in attributes


def _spans_in(value: object) -> list[Entry]:
    """Those of an OTLP export, or else the value itself."""
    resources = blocks_in(peek(value, "resourceSpans"))
    scopes = (scope for resource in resources for scope in blocks_in(peek(resource, "scopeSpans")))
    return numbered([span for scope in scopes for span in blocks_in(peek(scope, "spans"))], "span") or [("", value)]


def has_spans(value: object) -> bool:
    return any(_is_span(span) for _, span in _spans_in(value))


def read_spans(entries: list[Entry]) -> list[tuple[str, RawRun]]:
    """Each request is a span that repeats the history, so only those that no other span carries on are runs."""
    found = []
    for outer, value in entries:
        for inner, span in _spans_in(value):
            if _is_span(span):
                with at(place := ", ".join(filter(None, [outer, inner]))):
                    found.append((place, _read_span(span)))
    seen: set[int] = set()
    runs = []
    for position, (place, run) in sorted(enumerate(found), key=lambda item: -len(_beginnings(item[1][1]))):
        if run.has_reply and (beginnings := _beginnings(run))[-1] not in seen:
            seen.update(beginnings)
            runs.append((position, place, run))
    return [(place, run) for _, place, run in sorted(runs, key=itemgetter(0))] or found[:1]


def _beginnings(run: RawRun) -> list[int]:
    """A hash of the history up to each message. Spans differ in whether they hold the system prompt."""
    said = ((m.role, m.content, *(call.id for call in m.tool_calls)) for m in run.messages if m.role != "system")
    return list(accumulate(said, lambda before, message: hash((before, message)), initial=0))


def _read_span(span: object) -> RawRun:
    attributes = _attributes(span)
    # Several output messages are alternatives to each other.
    messages = _listed(attributes, _WHOLE_RUN) or _listed(attributes, _INPUT) + _listed(attributes, _OUTPUT)[:1]
    settings = {
        "system": list(map(_block, _listed(attributes, "gen_ai.system_instructions"))) or None,
        "tools": _listed(attributes, "gen_ai.tool.definitions"),
        "messages": messages,
    }
    return read(numbered(messages, "message"), settings)


def _attributes(span: object) -> Json:
    attributes = peek(span, "attributes") or span
    if isinstance(attributes, list) and attributes is not span:
        return _from_pairs(attributes)
    return attributes if isinstance(attributes, dict) else {}


def _from_pairs(pairs: object) -> Json:
    return {str(peek(pair, "key")): _untagged(peek(pair, "value")) for pair in blocks_in(pairs)}


def _untagged(value: object) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    match value:
        case {"arrayValue": inner}:
            return list(map(_untagged, blocks_in(peek(inner, "values"))))
        case {"kvlistValue": inner}:
            return _from_pairs(peek(inner, "values"))
    return next(iter(value.values()), None) if isinstance(value, dict) else value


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
        case str() if kind not in ("blob", "binary") and isinstance(part.get("content"), str):  # Anyone may add types.
            return {"type": kind, "text": part["content"]}
    return part
