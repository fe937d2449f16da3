"""Messages as OpenAI chat. Unlike `llm.wire` this loses nothing, so it loads back to the same messages."""

import copy
import json
import os
from collections.abc import Iterable

from strategraph._files import write_bytes
from strategraph._text import printable
from strategraph.experiments.transcripts.fields import Json
from strategraph.experiments.transcripts.problems import TranscriptError
from strategraph.experiments.transcripts.raw_run import RECORDED
from strategraph.llm.messages import Message, ToolCall

EXPORT_MARK = "exported_by"


def chat_message(message: Message) -> Json:
    record: Json = {"role": message.role, "content": message.content}
    if message.images:
        text = [{"type": "text", "text": message.content}] if message.content else []
        record["content"] = [*text, *({"type": "image_url", "image_url": {"url": i.url}} for i in message.images)]
    if message.tool_calls:
        record["content"] = record["content"] or None
        record["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.role == "tool":
        record["tool_call_id"] = message.tool_call_id
    if message.is_error:
        record["is_error"] = True
    if message.origin != Message(message.role).origin:
        record["origin"] = message.origin
    if message.provider not in (None, RECORDED):
        record["provider"] = message.provider
    return record | copy.deepcopy(message.provider_fields or {})


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments_json}
    record: Json = {"id": call.id, "type": "function", "function": function}
    if call.provider_fields:
        record["provider_specific_fields"] = copy.deepcopy(call.provider_fields)
    return record


def write_chat(path: str | os.PathLike[str], messages: list[Json], tools: Iterable[Json]) -> None:
    document: Json = {EXPORT_MARK: "strategraph", "messages": messages}
    if schemas := [{"type": "function", "function": tool} for tool in tools]:
        document["tools"] = schemas
    # A lone surrogate becomes its JSON escape.
    data = (json.dumps(document, ensure_ascii=False, indent=1) + "\n").encode(errors="backslashreplace")
    try:
        write_bytes(path, data)
    except OSError as error:
        raise TranscriptError(printable(f"Cannot write {os.fspath(path)}: {error.strerror}.")) from error
