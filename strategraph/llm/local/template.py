"""A ChatML template with tools, for models whose own template ignores them."""

import json
import re

from strategraph.llm.local.header import Header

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


def chat_template(header: Header) -> str | None:
    """Return the template to serve a model with, or None if its own handles tools."""
    # Only code counts: a template's prose may speak of tools too.
    if any(re.search(r"\btools\b", code) for code in re.findall(r"(?s)\{[%{].*?[%}]\}", header.chat_template)):
        return None
    # The server finds special tokens anywhere in a prompt. A zero-width space inside one hides it.
    special = sorted({"<|im_start|>", "<|im_end|>", *header.special_tokens})
    escapes = [[token, f"{token[0]}\u200b{token[1:]}"] for token in special if len(token) > 1]
    return f"{{%- set escapes = {json.dumps(escapes, ensure_ascii=False)} -%}}{_CHATML}"
