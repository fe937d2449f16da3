"""A run as a format's reader leaves it, before repair."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from strategraph.experiments.transcripts.fields import Json, peek
from strategraph.llm.messages import Message

RECORDED = "recorded"
"""The provider of recorded reasoning. The log keeps reasoning only with a provider, and no real one is sent it."""
REASONING_KEYS: dict[str, type[Any]] = {"reasoning_content": str, "thinking_blocks": list, "reasoning_items": list}


@dataclass
class RawRun:
    format: str
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Json] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)

    def add_tools(self, schemas: object) -> None:
        """Keep the entries that are schemas. Files also use such keys for names and built-in tools."""
        for entry in schemas if isinstance(schemas, list) else ():
            schema = peek(entry, "function") or entry
            name, description = peek(schema, "name"), peek(schema, "description")
            parameters = peek(schema, "parameters") or peek(schema, "input_schema")
            if isinstance(name, str) and name:
                self.tools[name] = {
                    "name": name,
                    "description": description if isinstance(description, str) else "",
                    "parameters": parameters if isinstance(parameters, dict) else {"type": "object", "properties": {}},
                }


def with_reasoning(message: Message, fields: Json) -> Message:
    kept = {key: value for key, value in fields.items() if value}
    if not kept:
        return message
    kept = {**(message.provider_fields or {}), **kept}
    return replace(message, provider=message.provider or RECORDED, provider_fields=kept)


def joined(parts: list[Message]) -> Message:
    """One reply out of several assistant messages."""
    if len(parts) == 1:
        return parts[0]
    reply = replace(
        parts[0],
        content="\n\n".join(part.content for part in parts if part.content),
        tool_calls=tuple(call for part in parts for call in part.tool_calls),
        images=tuple(image for part in parts for image in part.images),
        provider=next((part.provider for part in parts if part.provider), None),
    )
    fields: dict[str, Any] = {}
    for key, kind in REASONING_KEYS.items():
        values = [value for part in parts if (value := peek(part.provider_fields, key))]
        fields[key] = "\n\n".join(values) if kind is str else [item for value in values for item in value]
    return with_reasoning(reply, fields)
