"""Converting a llama checkpoint with the SmolLM tokenizer to Q8_0 GGUF."""

import math
import struct
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from strategraph.llm.local.checkpoint import Description, Tensor, describe, reading, tensors, unsupported
from strategraph.llm.local.progress import bar_class, say

_Q8_0 = gguf.GGMLQuantizationType.Q8_0


def convert(folder: Path, target: Path, name: str) -> None:
    """Write the checkpoint in `folder` to `target`, one tensor in memory at a time."""
    description = describe(folder, name)
    config = description.config
    with reading(name, "the checkpoint"), closing(gguf.GGUFWriter(target, "llama")) as writer:
        weights = _renamed(tensors(folder, name), config, name)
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
        say(f"Converting {name} to GGUF")
        with bar_class()(weights.items(), unit=" tensors") as bar:
            for key, tensor in bar:
                values = tensor.load()
                if key.endswith("attn_q.weight"):
                    values = pair_rotary_rows(values, config["num_attention_heads"])
                elif key.endswith("attn_k.weight"):
                    values = pair_rotary_rows(values, _kv_heads(config))
                writer.write_tensor_data(gguf.quantize(values, _storage(tensor)))


def pair_rotary_rows(matrix: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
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
            raise unsupported(name, f"the tensor {key}")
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
