"""An MCP server's tools as ours: their names, their schemas and arguments, and their results."""

import base64
import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

import jsonschema
import referencing
from mcp import types

from strategraph._text import digest, one_line
from strategraph.errors import ConfigurationError, ToolError
from strategraph.llm.attachments import PDF, Document, Image
from strategraph.llm.messages import ToolCall
from strategraph.tools.arguments import Arguments, Schema, forms_of, repaired
from strategraph.tools.results import ToolResult
from strategraph.tools.tool import Tool

Call = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Providers refuse a whole request that holds another kind."""
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_INNER = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")


def tools_from(listed: list[types.Tool], prefix: str, call: Call) -> list[Tool[..., Any]]:
    """A name depends on the set of tools and not on their order, so it means the same after a resume."""
    by_name = {item.name: item for item in listed}
    plain = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in by_name}
    tools = []
    for original, name in plain.items():
        clashes = name != prefix + original and list(plain.values()).count(name) > 1
        if clashes or len(name) > 64 or name in ("", "lambda"):
            name = f"{name[:55]}_{digest(original)[:8]}"
        if _is_for_models(by_name[original]):
            tools.append(_tool(by_name[original], name, call))
    return tools


def as_result(result: types.CallToolResult) -> ToolResult:
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if result.structured_content is not None and not _is_repeated(result):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    if result.is_error and not text.startswith("Error"):
        text = f"Error: {text or 'the tool failed, and gave no reason.'}"
    images = tuple(part for part in parts if isinstance(part, Image))
    return ToolResult(ToolCall("", ""), text, bool(result.is_error), images)


def _is_for_models(listed: types.Tool) -> bool:
    """In MCP Apps, a tool whose `visibility` leaves out "model" is only for the buttons of the server's own page."""
    ui = (listed.meta or {}).get("ui")
    visibility = ui.get("visibility") if isinstance(ui, dict) else None
    return not isinstance(visibility, list | str) or "model" in visibility


def _tool(listed: types.Tool, name: str, call: Call) -> Tool[..., Any]:
    async def function(**arguments: Any) -> ToolResult:
        return await call(listed.name, arguments)

    # The server's idempotentHint is only a hint, so an interrupted call is not run again on its word.
    tool = Tool(function, name)
    tool.arguments = _SchemaArguments(name, listed.description or listed.title or "", listed.input_schema)
    return tool


class _SchemaArguments(Arguments):
    """Checked here as well as by the server, which might take "true" for true after `Approve` judged the text."""

    def __init__(self, name: str, summary: str, schema: dict[str, Any]) -> None:
        self._name, self.summary, self.schema = name, summary, _for_providers(schema)
        self._original = schema

    def bind(self, arguments_json: str, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        return [], self._valid(arguments_json)

    def values(self, arguments_json: str) -> dict[str, Any]:
        properties = self._original.get("properties") or {}
        defaults = {name: p["default"] for name, p in properties.items() if isinstance(p, dict) and "default" in p}
        return defaults | self._valid(arguments_json)

    def normalised(self, arguments_json: str) -> str:
        return json.dumps(self.values(arguments_json), ensure_ascii=False)

    def repaired_if_invalid(self, arguments_json: str) -> str:
        return repaired(arguments_json, self._original) if self._problems(arguments_json) else arguments_json

    def _valid(self, arguments_json: str) -> dict[str, Any]:
        arguments_json = self.repaired_if_invalid(arguments_json)
        if problems := self._problems(arguments_json):
            lines = [f"Invalid arguments for {self._name}:", *problems[:10], "Correct the call and try again."]
            raise ToolError("\n".join(lines))
        return dict(json.loads(arguments_json))

    def _problems(self, arguments_json: str) -> list[str]:
        problems = []
        with contextlib.suppress(Exception):  # A schema that cannot be evaluated here is left to the server.
            kind = jsonschema.validators.validator_for(self._original, jsonschema.Draft202012Validator)
            # With an empty registry, a $ref to a URL is never fetched.
            for error in kind(self._original, registry=referencing.Registry()).iter_errors(json.loads(arguments_json)):
                place = ".".join(map(str, error.absolute_path))
                problems.append(f"- {place}{': ' if place else ''}{one_line(error.message, 200)}")
        return problems


def _is_repeated(result: types.CallToolResult) -> bool:
    """Most servers send the same data both ways, but some send only a caption as the text."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    data = result.structured_content
    if texts and isinstance(data, dict) and len(data) == 1:
        [value] = data.values()  # The Python SDK wraps a plain value in "result", and gives each item a block.
        items = _flat(value)
        if len(items) == len(texts) and all(map(_encodes, texts, items)):
            return True
        if any(_encodes(text, value) for text in texts):
            return True
    return any(_encodes(text, data) for text in texts)


def _flat(value: object) -> list[object]:
    return [item for each in value for item in _flat(each)] if isinstance(value, list) else [value]


def _encodes(text: str, value: object) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _part(block: types.ContentBlock) -> str | Image:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[Resource {block.name}: {block.uri}] {block.description or ''}".strip()
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        if isinstance(resource, types.TextResourceContents):
            return f"[Resource {resource.uri}]\n{resource.text}"
        if (kind := resource.mime_type or "") == PDF or kind.startswith("text/"):
            name = unquote(str(resource.uri).rpartition("/")[2])
            with contextlib.suppress(ConfigurationError, ValueError):  # Then the model is told its type and size.
                return Document.from_bytes(base64.b64decode(resource.blob), name)
        return _binary(resource.blob, resource.mime_type, f"Resource {resource.uri}")
    return _binary(block.data, block.mime_type, block.type.capitalize())


def _binary(data: str, media_type: str | None, what: str) -> str | Image:
    if media_type in _PICTURES:
        return Image(f"data:{media_type};base64,{data}")
    return f"[{what}: {len(data.rstrip('=')) * 3 // 4:,} bytes of {media_type or 'binary data'}, not shown]"


def _for_providers(schema: Schema) -> Schema:
    """A plain object with `properties`, whose arrays have `items`. It may allow more than the original.

    A schema that a provider refuses would fail every request.
    """
    plain = {key: value for key, value in schema.items() if key not in _COMBINING}
    if plain != schema:
        with contextlib.suppress(Exception):  # A server's schema can be anything.
            plain |= _any_of(forms_of(schema, schema))
    return dict(_with_items(plain | {"type": "object", "properties": plain.get("properties") or {}}))


def _any_of(forms: list[Schema]) -> Schema:
    options: dict[str, list[Any]] = {}
    for form in forms:
        for name, schema in form.get("properties", {}).items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    return {
        "properties": {name: {"anyOf": each} if each[1:] else each[0] for name, each in options.items()},
        "required": [name for name in options if all(name in form.get("required", ()) for form in forms)],
    }


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: _with_items(schema[key]) for key in _INNER if key in schema}
    for key in _BY_NAME:
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _with_items(each) for name, each in schema[key].items()}
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        schema.setdefault("items", {})
    return schema
