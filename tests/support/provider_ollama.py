"""The fake provider's side of Ollama's chat protocol, as Ollama 0.24 was seen to behave."""

import json

from tests.support.provider_openai import api_key, wrong_key
from tests.support.provider_types import Fail, calls_with_ids, from_json, pieces, reply_tokens

__all__ = ["api_key", "wrong_key"]

NAME = "ollama"
MODEL = {
    "template": "{{ .Tools }}",
    "capabilities": ["completion", "tools"],
    "model_info": {"a.context_length": 40_960},
}


def window(body):
    return body.get("options", {}).get("num_ctx", 4_096)


def cut(body):
    """The request less its oldest message, which Ollama drops in silence unless it is told not to."""
    droppable = [message for message in body["messages"][:-1] if message["role"] != "system"]
    if body.get("truncate") is False or not droppable:
        return None
    return body | {"messages": [message for message in body["messages"] if message is not droppable[0]]}


def overflow(tokens, window):
    return Fail(400, "the input length exceeds the context length")


def error(fail):
    return {"error": fail.message}


def read(body, history):
    for function in (tool["function"] for tool in body.get("tools") or []):
        history.add_tool(function["name"], function.get("description"), function.get("parameters"))
    unanswered = []
    for position, message in enumerate(body["messages"]):
        history.images += len(message.get("images") or [])
        if message["role"] == "assistant":
            functions = [call["function"] for call in message.get("tool_calls") or []]
            unanswered = [(position, index) for index in range(len(functions))]  # Results go by their order.
            calls = [(f["name"], f["arguments"], key) for f, key in zip(functions, unanswered, strict=True)]
            history.add_assistant(message.get("content") or "", calls)
        else:
            answers = unanswered.pop(0) if unanswered and message["role"] == "tool" else None
            history.add(message["role"], message.get("content") or "", answers)


def reply(say, seen, number):
    calls = [{"function": {"name": name, "arguments": from_json(text)}} for name, text, _ in calls_with_ids(say, "")]
    message = {"role": "assistant", "content": say.text, "thinking": say.thinking, "tool_calls": calls}
    return {
        "model": seen.body["model"],
        "message": {key: value for key, value in message.items() if value or key == "content"},
        "done": True,
        "done_reason": say.finish or "stop",
        "prompt_eval_count": seen.tokens,
        "eval_count": reply_tokens(say),
    }


def events(say, seen, number):
    whole = reply(say, seen, number)
    messages = [*({"content": piece} for piece in pieces(say.text)), whole["message"] | {"content": ""}]
    lines = [{"model": whole["model"], "message": {"role": "assistant"} | each, "done": False} for each in messages]
    return [json.dumps(line) + "\n" for line in [*lines, whole | {"message": {"role": "assistant", "content": ""}}]]
