"""Reading a folder of safetensors, and refusing what the conversion would get wrong."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strategraph.errors import ModelError

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")

# numpy has no bfloat16, so that is read as its bits.
_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Description:
    """All of a checkpoint but its weights."""

    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str | None


@dataclass(frozen=True)
class Tensor:
    """Where one tensor lies in a safetensors file."""

    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def load(self) -> NDArray[np.float32]:
        """Read it as 32-bit floats."""
        raw = np.fromfile(self.file, _DTYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            raw = np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)
        return raw.astype(np.float32, copy=False).reshape(self.shape)


def unsupported(name: str, what: str) -> ModelError:
    """Return the error for a sound checkpoint that cannot be converted."""
    return ModelError(
        f"Cannot convert {name}: {what} is not supported, only plain llama models with the SmolLM "
        "tokenizer are; name a GGUF build of the model instead."
    )


@contextmanager
def reading(name: str, what: str) -> Iterator[None]:
    """Turn whatever malformed contents cause into a `ModelError`."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise _damaged(name, what, f"{type(error).__name__}: {error}") from error


def describe(folder: Path, name: str) -> Description:
    """Read and check the configuration and the tokenizer. `name` is for messages."""
    config = _json(folder / "config.json", name)
    with reading(name, "config.json"):
        if config.get("model_type") != "llama":
            raise unsupported(name, f"the architecture {config.get('model_type')!r}")
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if rope.get("rope_type", rope.get("type", "default")) != "default":
            raise unsupported(name, "scaled rotary embedding")
        if config.get("hidden_act", "silu") != "silu":
            raise unsupported(name, f"the activation {config['hidden_act']!r}")
    tokenizer = _json(folder / "tokenizer.json", name)
    with reading(name, "tokenizer.json"):
        if not _is_smollm(tokenizer):
            raise unsupported(name, "its tokenizer")
    return Description(config, tokenizer, _chat_template(folder, name))


def tensors(folder: Path, name: str) -> dict[str, Tensor]:
    """List the tensors of every safetensors file in `folder`, without loading them."""
    found: dict[str, Tensor] = {}
    for file in sorted(folder.glob("*.safetensors")):
        try:
            with reading(name, file.name):
                found.update(_tensors_of(file, name))
        except OSError as error:
            raise _damaged(name, file.name, error.strerror) from error
    return found


def _tensors_of(file: Path, name: str) -> Iterator[tuple[str, Tensor]]:
    size = file.stat().st_size
    with file.open("rb") as stream:
        start = 8 + int.from_bytes(stream.read(8), "little")
        if start > size:
            raise _damaged(name, file.name, "it is truncated, or not safetensors")
        header = json.loads(stream.read(start - 8))
    header.pop("__metadata__", None)
    for key, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise unsupported(name, f"the number format {entry['dtype']}")
        begin, end = entry["data_offsets"]
        if start + end > size:
            raise _damaged(name, file.name, "it is truncated")
        yield key, Tensor(file, start + begin, entry["dtype"], tuple(entry["shape"]))


def _is_smollm(tokenizer: dict[str, Any]) -> bool:
    # llama.cpp has each way of splitting text built in. A wrong one loads, and then reads text badly.
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        tokenizer["model"].get("type") == "BPE"
        and not tokenizer.get("normalizer")
        and [step["type"] for step in steps] == ["Digits", "ByteLevel"]
        and bool(steps[0].get("individual_digits"))
    )


def _chat_template(folder: Path, name: str) -> str | None:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8", errors="replace")
    if (file := folder / "tokenizer_config.json").is_file():
        template = _json(file, name).get("chat_template")
        return template if isinstance(template, str) else None
    return None


def _json(file: Path, name: str) -> dict[str, Any]:
    try:
        with reading(name, file.name):
            return dict(json.loads(file.read_bytes()))
    except OSError as error:
        raise _damaged(name, file.name, error.strerror) from error


def _damaged(name: str, what: str, reason: str | None) -> ModelError:
    return ModelError(f"Cannot read {what} of {name} ({reason}): get a complete copy of the model.")
