"""The few facts in a GGUF header that starting a server needs.

The `gguf` package's reader takes seconds over a vocabulary, and this runs at every start.
"""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strategraph.errors import ModelError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN = 3


@dataclass(frozen=True)
class Header:
    """What a GGUF file says about itself."""

    context_window: int | None
    chat_template: str
    special_tokens: tuple[str, ...]


def read_header(path: Path) -> Header:
    """Read the header of `path`, or raise `ModelError`."""
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{path} is not a GGUF file: name a .gguf model, or a folder of safetensors.")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                fields = _fields(data)
        tokens = zip(fields.get("tokenizer.ggml.tokens", ()), fields.get("tokenizer.ggml.token_type", ()), strict=False)
        return Header(
            context_window=int(fields.get(f"{fields.get('general.architecture')}.context_length", 0)) or None,
            chat_template=str(fields.get("tokenizer.chat_template", "")),
            special_tokens=tuple(str(text) for text, kind in tokens if kind == _CONTROL_TOKEN),
        )
    except OSError as error:
        raise ModelError(f"Cannot read {path} ({error.strerror}): check the path and its permissions.") from error
    except (struct.error, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is truncated or damaged: delete it and get it again.") from error


def _fields(data: mmap.mmap) -> dict[str, Any]:
    _, _version, _tensors, count = struct.unpack("<4sIQQ", data.read(24))
    fields = {}
    for _ in range(count):
        key = _value(data, _STRING)
        (kind,) = struct.unpack("<I", data.read(4))
        fields[key] = _value(data, kind)
    return fields


def _value(data: mmap.mmap, kind: int) -> Any:
    if kind == _STRING:
        (size,) = struct.unpack("<Q", data.read(8))
        if data.tell() + size > len(data):
            raise ValueError("a string runs past the end of the file")
        return data.read(size).decode(errors="replace")
    if kind == _ARRAY:
        item, count = struct.unpack("<IQ", data.read(12))
        if data.tell() + count > len(data):
            raise ValueError("an array runs past the end of the file")
        return [_value(data, item) for _ in range(count)]
    layout = "<" + _NUMBERS[kind]
    return struct.unpack(layout, data.read(struct.calcsize(layout)))[0]
