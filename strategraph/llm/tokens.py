"""A quick estimate of tokens, by script and by kind of character. It needs no tokenizer."""

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

MESSAGE_TOKENS = 4
CALL_TOKENS = 12
_LONG_LINE = 300
IMAGE_TOKENS = 1_200  # Providers scale a picture down, so its bytes say nothing.
PAGE_TOKENS = 1_500  # Of a PDF, which is read as text and as a picture of each page.


def _kind(byte: int) -> str:
    if byte >= 0x80:
        return "c" if byte < 0xC0 else "2" if byte < 0xE0 else "3" if byte < 0xF0 else "4"
    character = chr(byte)
    if character.isalnum():
        return "0" if character.isdigit() else "A" if character.isupper() else "a"
    return " " if character in " \t\r" else "\n" if character == "\n" else "."


_KINDS = "".join(map(_kind, range(256))).encode()
# Tokens for each occurrence, beyond 0.1 a byte. A least-squares fit to the cl100k tokenizer on
# source code, prose, JSON, logs, numbers, base64 and five other languages.
_ASCII_WEIGHTS = (
    (b"0", 0.56),
    (b".", 0.72),
    (b" ", 0.33),
    (b"\n", 2.2),
    (b"aA", 2.66),
    (b"0a", 0.62),
    (b"..", -1.16),
    (b"  ", -0.8),
)
_ALL_WEIGHTS = (*_ASCII_WEIGHTS, (b"2", 0.35), (b"3", 0.7), (b"4", 2.0))


@functools.lru_cache(maxsize=32)  # A result is measured on its way to the history, and again inside it.
def text_tokens(text: str) -> int:
    """An estimate of the text's size, in the unit of `Message.tokens` and of a compressor's target."""
    if not text:
        return 0
    kinds = text.encode(errors="replace").translate(_KINDS)
    tokens = 0.1 * len(kinds)
    for pattern, weight in _ASCII_WEIGHTS if text.isascii() else _ALL_WEIGHTS:
        tokens += weight * kinds.count(pattern)
    return math.ceil(min(max(tokens, len(kinds) / 5), len(kinds)))


def schema_tokens(tools: Sequence[dict[str, Any]]) -> int:
    return text_tokens(json.dumps(list(tools), ensure_ascii=False)) if tools else 0


def whole_lines_within(text: str, tokens: int) -> int:
    """As `characters_within`, but up to the end of a line if one is near. A cut would garble its number."""
    most = characters_within(text, tokens)
    end = text.rfind("\n", max(most - _LONG_LINE, most // 2), most) + 1
    return end if end and most < len(text) else most


def characters_within(text: str, tokens: int) -> int:
    """How long a start of `text` can be and stay within `tokens`."""
    length = min(len(text), max(tokens, 0) * 5)
    while length and (size := text_tokens(text[:length])) > tokens:
        length = min(length - 1, length * tokens // size)
    return length
