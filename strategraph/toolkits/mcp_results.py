"""What an MCP tool returned, as text and pictures for a model."""

import json

from mcp import types

from strategraph.llm.messages import Image, ToolCall
from strategraph.tools.results import ToolResult

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Providers refuse a whole request that holds another kind."""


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


def _is_repeated(result: types.CallToolResult) -> bool:
    """Most servers send the same data both ways, but some send only a caption as the text."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    data = result.structured_content
    if texts and isinstance(data, dict) and len(data) == 1:
        [value] = data.values()  # The Python SDK wraps a plain value in "result", and gives each item a block.
        items = _flat(value)
        if len(items) == len(texts) and all(map(_says, texts, items)):
            return True
        if any(_says(text, value) for text in texts):
            return True
    return any(_says(text, data) for text in texts)


def _flat(value: object) -> list[object]:
    return [item for each in value for item in _flat(each)] if isinstance(value, list) else [value]


def _says(text: str, value: object) -> bool:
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
        return _binary(resource.blob, resource.mime_type, f"Resource {resource.uri}")
    return _binary(block.data, block.mime_type, block.type.capitalize())


def _binary(data: str, media_type: str | None, what: str) -> str | Image:
    if media_type in _PICTURES:
        return Image(f"data:{media_type};base64,{data}")
    return f"[{what}: {len(data.rstrip('=')) * 3 // 4:,} bytes of {media_type or 'binary data'}, not shown]"
