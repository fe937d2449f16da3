"""Converting a folder of safetensors to Q8_0 GGUF, and refusing all but llama models with the SmolLM tokenizer."""

import json
import math
import struct
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from strategraph.errors import ModelError

_Q8_0 = gguf.GGMLQuantizationType.Q8_0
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


def convert(folder: Path, target: Path, name: str) -> None:
    """Write the checkpoint in `folder` to `target`, one tensor in memory at a time."""
    description = describe(folder, name)
    config = description.config
    with _reading(name, "the checkpoint"), closing(gguf.GGUFWriter(target, "llama")) as writer:
        weights = _renamed(_tensors(folder, name), config, name)
        _add_architecture(writer, config)
        _add_tokenizer(writer, description)
        for key, tensor in weights.items():
            kind = _storage(tensor)
            block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            size = math.prod(tensor.shape) // block * block_bytes
            writer.add_tensor_info(key, tensor.shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        try:
            writer.write_kv_data_to_file()
        except struct.error as error:
            raise ValueError(f"a number in config.json is invalid: {error}") from error
        writer.write_ti_data_to_file()
        print(f"Converting {name} to GGUF", file=sys.stderr)
        with ProgressBar(weights.items(), unit=" tensors") as bar:
            for key, tensor in bar:
                values = tensor.load()
                if key.endswith("attn_q.weight"):
                    values = _pair_rotary_rows(values, config["num_attention_heads"])
                elif key.endswith("attn_k.weight"):
                    values = _pair_rotary_rows(values, _kv_heads(config))
                writer.write_tensor_data(gguf.quantize(values, _storage(tensor)))


def describe(folder: Path, name: str) -> Description:
    """Read and check the configuration and the tokenizer. `name` is for messages."""
    config = _json(folder / "config.json", name)
    with _reading(name, "config.json"):
        if config.get("model_type") != "llama":
            raise _unsupported(name, f"the architecture {config.get('model_type')!r}")
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if rope.get("rope_type", rope.get("type", "default")) != "default":
            raise _unsupported(name, "scaled rotary embedding")
        if config.get("hidden_act", "silu") != "silu":
            raise _unsupported(name, f"the activation {config['hidden_act']!r}")
    tokenizer = _json(folder / "tokenizer.json", name)
    with _reading(name, "tokenizer.json"):
        if not _is_smollm(tokenizer):
            raise _unsupported(name, "its tokenizer")
    return Description(config, tokenizer, _chat_template(folder, name))


def _pair_rotary_rows(matrix: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Interleave the halves of each head: transformers rotates row i with i + half, llama.cpp with i + 1."""
    halves = np.arange(len(matrix)).reshape(heads, 2, -1)
    return matrix[halves.transpose(0, 2, 1).ravel()]


def _storage(tensor: Tensor) -> gguf.GGMLQuantizationType:
    fits_blocks = len(tensor.shape) == 2 and tensor.shape[1] % gguf.GGML_QUANT_SIZES[_Q8_0][0] == 0
    return _Q8_0 if fits_blocks else gguf.GGMLQuantizationType.F32


def _kv_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _renamed(found: dict[str, Tensor], config: dict[str, Any], name: str) -> dict[str, Tensor]:
    layers = config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    weights = {}
    for key, tensor in found.items():
        # Older checkpoints store this table, which llama.cpp computes.
        if key.endswith("rotary_emb.inv_freq"):
            continue
        renamed = names.get_name(key, try_suffixes=(".weight",))
        if renamed is None:
            raise _unsupported(name, f"the tensor {key}")
        weights[renamed] = tensor
    # Nine tensors a layer, the embedding and the last norm. The output may be tied to the embedding.
    if len(weights.keys() - {"output.weight"}) != 9 * layers + 2:
        raise ValueError(f"{len(weights)} tensors do not make {layers} layers")
    return weights


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    rope = config.get("rope_parameters") or config
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_kv_heads(config))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope.get("rope_theta", 10_000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, description: Description) -> None:
    config, tokenizer = description.config, description.tokenizer
    # The embedding may have more rows than the tokenizer has tokens.
    entries = [(f"[unused {index}]", gguf.TokenType.UNUSED) for index in range(config["vocab_size"])]
    for text, index in tokenizer["model"]["vocab"].items():
        entries[index] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([kind for _, kind in entries])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_add_bos_token(False)
    if config.get("bos_token_id") is not None:
        writer.add_bos_token_id(config["bos_token_id"])
    end = config["eos_token_id"]
    writer.add_eos_token_id(end[0] if isinstance(end, list) else end)
    if description.chat_template:
        writer.add_chat_template(description.chat_template)


class ProgressBar(tqdm):  # type: ignore[misc]
    """It also shows in a log file, where the hub's own bars are hidden."""

    hidden = False

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)
        options.update(file=sys.stderr, disable=self.hidden, mininterval=0.2 if sys.stderr.isatty() else 10)
        super().__init__(*args, **options)


def _unsupported(name: str, what: str) -> ModelError:
    """Return the error for a sound checkpoint that cannot be converted."""
    return ModelError(
        f"Cannot convert {name}: {what} is not supported, only plain llama models with the SmolLM "
        "tokenizer are; name a GGUF build of the model instead."
    )


@contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    """Turn whatever malformed contents cause into a `ModelError`."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise _damaged(name, what, f"{type(error).__name__}: {error}") from error


def _tensors(folder: Path, name: str) -> dict[str, Tensor]:
    """List the tensors of every safetensors file in `folder`, without loading them."""
    found: dict[str, Tensor] = {}
    for file in sorted(folder.glob("*.safetensors")):
        try:
            with _reading(name, file.name):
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
            raise _unsupported(name, f"the number format {entry['dtype']}")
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
        with _reading(name, file.name):
            return dict(json.loads(file.read_bytes()))
    except OSError as error:
        raise _damaged(name, file.name, error.strerror) from error


def _damaged(name: str, what: str, reason: str | None) -> ModelError:
    return ModelError(f"Cannot read {what} of {name} ({reason}): get a complete copy of the model.")
