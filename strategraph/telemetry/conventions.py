"""The log's records as attributes of the GenAI semantic conventions."""

import json
from typing import Any

from strategraph.llm.provider_names import provider_and_model
from strategraph.log.events import Data

_FINISH_REASONS = {"tool_calls": "tool_call", "empty": "stop"}
"""Ours, where the conventions have another."""


def model_attributes(name: str) -> Data:
    provider, model = provider_and_model(name)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def chat_attributes(call: Data) -> Data:
    provider, model = provider_and_model(call["model"])
    attributes = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": provider_and_model(call.get("asked") or call["model"])[1],
        "gen_ai.response.model": model,
        "gen_ai.response.finish_reasons": [reason] if (reason := finish_reason(call)) else None,
        "gen_ai.usage.input_tokens": call["input_tokens"],
        "gen_ai.usage.output_tokens": call["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": call["cached_tokens"] or None,
        "gen_ai.usage.cache_write.input_tokens": call.get("cache_write_tokens"),
        "strategraph.usage.estimated": call.get("estimated_usage"),
        "strategraph.usage.cost": call["cost"],
    }
    return {key: value for key, value in attributes.items() if value is not None}


def finish_reason(call: Data) -> str:
    """Empty for a call that was logged without one."""
    reason: str = call.get("finish_reason", "")
    return _FINISH_REASONS.get(reason, reason)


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


def output_messages(message: Data, reason: str) -> str:
    """The conventions have deprecated the reason here, but readers of their earlier versions require it."""
    reason = reason or ("tool_call" if message.get("tool_calls") else "stop")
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


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
