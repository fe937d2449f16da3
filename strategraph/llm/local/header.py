"""What starting a server needs from a GGUF header, and a ChatML template for models whose own ignores tools.

The `gguf` package's reader takes seconds over a vocabulary, and this runs at every start.
"""

import json
import mmap
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strategraph.errors import ModelError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN = 3
# llama.cpp works out how to parse tool calls from the way that this writes earlier ones.
# Without the sentence after a result, SmolLM2 keeps calling tools instead of answering.
_CHATML = r"""
{%- macro plain(text) -%}
    {%- set state = namespace(text=text) -%}
    {%- for pair in escapes -%}
        {%- set state.text = state.text.replace(pair[0], pair[1]) -%}
    {%- endfor -%}
    {{- state.text -}}
{%- endmacro -%}
{%- set has_system = messages and messages[0].role == 'system' -%}
{{- '<|im_start|>system\n' -}}
{%- if tools -%}
    {{- 'You have access to the following tools:\n<tools>[' -}}
    {%- for tool in tools -%}
        {{- plain(tool.function | tojson) -}}{{- '' if loop.last else ', ' -}}
    {%- endfor -%}
    {{- ']</tools>\nThe format of a tool call is:\n' -}}
    {{- '<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>\n\n' -}}
{%- endif -%}
{{- plain(messages[0].content or '') if has_system else 'You are a helpful assistant.' -}}
{{- '<|im_end|>\n' -}}
{%- for message in (messages[1:] if has_system else messages) -%}
    {%- if message.role == 'tool' -%}
        {{- '<|im_start|>user\nThe tool returned:\n' + plain(message.content or '') -}}
        {{- '\n\nIf that answers my question, tell me the answer in plain words.' -}}
    {%- else -%}
        {{- '<|im_start|>' + message.role + '\n' + plain(message.content or '') -}}
    {%- endif -%}
    {%- if message.tool_calls -%}
        {{- '<tool_call>[' -}}
        {%- for call in message.tool_calls -%}
            {%- set arguments = call.function.arguments -%}
            {{- '{"name": "' + plain(call.function.name) + '", "arguments": ' -}}
            {{- plain(arguments if arguments is string else arguments | tojson) -}}
            {{- '}' if loop.last else '}, ' -}}
        {%- endfor -%}
        {{- ']</tool_call>' -}}
    {%- endif -%}
    {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '<|im_start|>assistant\n' -}}
{%- endif -%}
"""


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


def chat_template(header: Header) -> str | None:
    """Return the template to serve a model with, or None if its own handles tools."""
    # Only code counts: a template's prose may speak of tools too.
    if any(re.search(r"\btools\b", code) for code in re.findall(r"(?s)\{[%{].*?[%}]\}", header.chat_template)):
        return None
    # The server finds special tokens anywhere in a prompt. A zero-width space inside one hides it.
    special = sorted({"<|im_start|>", "<|im_end|>", *header.special_tokens})
    escapes = [[token, f"{token[0]}\u200b{token[1:]}"] for token in special if len(token) > 1]
    return f"{{%- set escapes = {json.dumps(escapes, ensure_ascii=False)} -%}}{_CHATML}"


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
