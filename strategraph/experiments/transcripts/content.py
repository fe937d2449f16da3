"""The text and pictures of a message, in the block types of every format."""

from collections import Counter

from strategraph.experiments.transcripts.fields import Json, as_text, optional, peek, required
from strategraph.experiments.transcripts.problems import Problem
from strategraph.llm.messages import Image

STRUCTURAL_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
"""Blocks that are not text. The Anthropic reader takes them."""
Content = tuple[str, tuple[Image, ...]]


def read_content(content: object, repairs: Counter[str]) -> Content:
    if content is None or isinstance(content, str):
        return content or "", ()
    if not isinstance(content, list | dict):
        raise Problem(f"the content must be text or a list of blocks, not {as_text(content)[:40]}")
    texts, images = [], []
    for block in content if isinstance(content, list) else [content]:
        if not isinstance(block, dict):
            texts.append(as_text(block))
        elif image := _image(block):
            images.append(image)
        elif block.get("type") not in STRUCTURAL_BLOCKS:
            texts.append(_text(block, repairs))
    return "\n".join(filter(None, texts)), tuple(images)


def read_output(content: object, repairs: Counter[str]) -> Content:
    """A tool's result, which is often the tool's own JSON in place of blocks."""
    if isinstance(content, list) and any(_is_block(block) for block in content):
        return read_content(content, repairs)
    return as_text(content), ()


def _is_block(block: object) -> bool:
    kind = peek(block, "type")
    if kind in ("text", "input_text", "output_text"):
        return peek(block, "text") is not None
    return kind in ("image", "image_url", "input_image", "document", "tool_reference")


def _image(block: Json) -> Image | None:
    if block.get("type") not in ("image", "image_url", "input_image"):
        return None
    source = optional(block, "source", dict) or block
    if data := optional(source, "data", str):
        media_type = optional(source, "media_type", str) or optional(source, "mediaType", str) or "image/png"
        return Image(f"data:{media_type};base64,{data}")
    url = peek(block, "image_url", "url") or block.get("image_url") or source.get("url")
    return Image(url) if url and isinstance(url, str) else None


def _text(block: Json, repairs: Counter[str]) -> str:
    kind = optional(block, "type", str)
    if kind in ("text", "input_text", "output_text") or isinstance(block.get("text"), str):
        return required(block, "text", str)
    if kind == "refusal":
        return optional(block, "refusal", str)
    if kind == "file" and isinstance(block.get("content"), str):
        return "\n".join(filter(None, [optional(block, "path", str), block["content"]]))
    if kind == "document" and peek(block, "source", "type") == "text":
        return required(block["source"], "data", str)
    if not kind:
        return as_text(block)
    repairs["unreadable block replaced"] += 1
    return f"[{kind}]"
