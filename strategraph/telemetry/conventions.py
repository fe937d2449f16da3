"""The log's records as attributes of the GenAI semantic conventions."""

import json
from typing import Any

from strategraph.runtime.events import Data

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""litellm's names, where the conventions have another."""
_UNPREFIXED = {"gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai", "claude": "anthropic"}


def model_attributes(name: str) -> Data:
    provider, model = _split(name)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def chat_attributes(call: Data) -> Data:
    provider, model = _split(call["model"])
    attributes = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": _split(call.get("asked") or call["model"])[1],
        "gen_ai.response.model": model,
        "gen_ai.usage.input_tokens": call["input_tokens"],
        "gen_ai.usage.output_tokens": call["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": call["cached_tokens"] or None,
        "strategraph.usage.estimated": call.get("estimated_usage"),
        "strategraph.usage.cost": call["cost"],
    }
    return {key: value for key, value in attributes.items() if value is not None}


def tool_attributes(call: Data) -> Data:
    return {"gen_ai.tool.name": call["name"], "gen_ai.tool.call.id": call["call_id"], "gen_ai.tool.type": "function"}


def compression_attributes(compression: Data) -> Data:
    return {
        "strategraph.compression.reason": compression["reason"],
        "strategraph.compression.fell_back": compression["fell_back"],
        "strategraph.compression.tokens_before": compression["before"]["tokens"],
        "strategraph.compression.tokens_after": compression["after"]["tokens"],
    }


def input_messages(messages: list[Data]) -> str:
    return _json([{"role": message["role"], "parts": _parts(message)} for message in messages])


def output_messages(message: Data) -> str:
    reason = "tool_call" if message.get("tool_calls") else "stop"
    return _json([{"role": "assistant", "parts": _parts(message), "finish_reason": reason}])


def _parts(message: Data) -> list[Data]:
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    parts: list[Data] = [{"type": "text", "content": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls", ()):
        try:
            arguments = json.loads(call["arguments"])
        except (ValueError, RecursionError):
            arguments = call["arguments"]
        parts.append({"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": arguments})
    return parts


def _split(name: str) -> tuple[str, str]:
    provider, slash, model = name.partition("/")
    if slash and provider:
        return _PROVIDERS.get(provider, provider), model
    return _UNPREFIXED.get(name.partition("-")[0], "unknown"), name


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
