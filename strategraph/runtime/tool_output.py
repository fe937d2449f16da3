"""What a tool returned, as the result that a model reads."""

import dataclasses
from typing import Any

from strategraph.llm.messages import Image, ToolCall
from strategraph.runtime.plain_data import bytes_text, json_text
from strategraph.runtime.values import Items, ToolResult, item_block

_MOST_GAPS_LISTED = 5


def as_result(call: ToolCall, output: Any) -> ToolResult:
    if isinstance(output, str):
        return ToolResult(call, output)
    if isinstance(output, ToolResult):
        return dataclasses.replace(output, call=call)
    if isinstance(output, Items):
        items = {str(name): _as_text(text) for name, text in output.items()}
        return ToolResult(call, "\n\n".join(map(item_block, items, items.values())), _about={"items": items})
    parts = output if isinstance(output, list | tuple) else [output]
    images = tuple(part for part in parts if isinstance(part, Image))
    if images:
        text = "\n".join(_as_text(part) for part in parts if not isinstance(part, Image))
        return ToolResult(call, text, images=images)
    return ToolResult(call, _as_text(output))


def _as_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    if output is None or isinstance(output, bytes):
        return bytes_text(output or b"")
    text, missing = json_text(output)
    if not missing:
        return text
    # First, so that an excerpt has it. It is no error, or the model would run the tool again.
    gaps = " ".join(missing[:_MOST_GAPS_LISTED]) + (" And more." if len(missing) > _MOST_GAPS_LISTED else "")
    return f"[The tool ran, but its result cannot be given whole. What is missing: {gaps}]\n{text}"
