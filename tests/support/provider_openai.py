"""The fake provider's side of the OpenAI chat protocol."""

import itertools
import json

from tests.support.provider_types import PDF_START, Fail, calls_with_ids, from_json, pieces, reply_tokens

NAME = "openai"
MESSAGE_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "reasoning"}


def api_key(headers):
    return headers.get("authorization", "").removeprefix("Bearer ")


def wrong_key():
    return Fail(401, "Incorrect API key provided.", code="invalid_api_key")


def overflow(tokens, window):
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in "
        f"{tokens} tokens. Please reduce the length of the messages."
    )
    return Fail(400, message, code="context_length_exceeded")


def error(fail):
    kind = "server_error" if fail.status >= 500 else "invalid_request_error"
    if fail.status == 429:
        kind = "insufficient_quota" if fail.code == "insufficient_quota" else "tokens"
    return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}


def read(body, history):
    for tool in body.get("tools") or []:
        function = tool["function"]
        history.add_tool(function["name"], function.get("description"), function.get("parameters"))
    for message in body["messages"]:
        history.allow_keys(message, MESSAGE_KEYS)
        role = "system" if message["role"] == "developer" else message["role"]
        history.require(role in {"system", "user", "assistant", "tool"}, f"unknown role {role}")
        text = _text(message, history)
        if role == "assistant":
            calls = [
                (call["function"]["name"], from_json(call["function"]["arguments"]), call["id"])
                for call in message.get("tool_calls") or []
            ]
            history.add_assistant(text, calls)
        else:
            history.add(role, text, message["tool_call_id"] if role == "tool" else None)
    # As Gemma's and Mistral's chat templates demand.
    for pair in itertools.pairwise(message["role"] for message in body["messages"]):
        refused = pair in {("user", "user"), ("assistant", "assistant"), ("tool", "user")}
        history.require(not refused, "Unexpected role '{1}' after role '{0}'".format(*pair))


def _text(message, history):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    images = sum(part["type"] == "image_url" for part in content)
    history.images += images
    history.require(not images or message["role"] != "tool", "an image is not allowed in a tool message")
    for part in content:
        if part["type"] == "image_url":
            history.require(PDF_START not in part["image_url"]["url"][:60], "Invalid MIME type. Only image types")
        elif part["type"] == "file":
            file = part["file"]
            history.require(message["role"] == "user", "a file is allowed only in a user message")
            history.require(file.keys() == {"file_data", "filename"}, "a file needs file_data and a filename, no more")
            is_pdf = file.get("file_data", "").startswith(f"data:application/pdf;base64,{PDF_START}")
            history.require(is_pdf, "Invalid file data: 'file_data'. Expected a base64-encoded data URL of a PDF")
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def reply(say, seen, number):
    message = {"role": "assistant", "content": say.text or (None if say.calls else "")}
    if say.refusal:
        message |= {"content": None, "refusal": say.refusal}
    if say.thinking is not None:
        message["reasoning_content"] = say.thinking
    if say.calls:
        message["tool_calls"] = [_call(*call) for call in calls_with_ids(say, f"call_{number}")]
    choice = {"index": 0, "message": message, "finish_reason": _finish(say)}
    return _envelope("chat.completion", seen, number) | {"choices": [choice], "usage": _usage(say, seen)}


def events(say, seen, number):
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in pieces(say.thinking or "")]
    deltas += [{"content": piece} for piece in pieces(say.text)]
    deltas += [{"refusal": piece} for piece in pieces(say.refusal or "")]
    for index, (name, arguments, call_id) in enumerate(calls_with_ids(say, f"call_{number}")):
        parts = [_call(name, "", call_id), *({"function": {"arguments": p}} for p in pieces(arguments))]
        deltas += [{"tool_calls": [{"index": index} | part]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": _finish(say)}]})
    if (seen.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": _usage(say, seen)})
    envelope = _envelope("chat.completion.chunk", seen, number)
    return [*(f"data: {json.dumps(envelope | chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def _envelope(kind, seen, number):
    return {"id": f"chatcmpl-{number}", "object": kind, "created": 1, "model": seen.body.get("model")}


def _call(name, arguments, call_id):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish(say):
    return say.finish or ("tool_calls" if say.calls else "stop")


def _usage(say, seen):
    return {
        "prompt_tokens": seen.tokens,
        "completion_tokens": reply_tokens(say),
        "total_tokens": seen.tokens + reply_tokens(say),
        "prompt_tokens_details": {"cached_tokens": min(say.cached_tokens, seen.tokens)},
    }
