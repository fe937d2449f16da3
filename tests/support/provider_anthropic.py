"""The fake provider's side of the Anthropic Messages protocol."""

import hashlib
import json
import re

from tests.support.provider_types import PDF_START, Fail, calls_with_ids, from_json, pieces, reply_tokens

NAME = "anthropic"
MAX_CACHE_MARKS = 4
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
CONTAINER = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def api_key(headers):
    return headers.get("x-api-key")


def wrong_key():
    return Fail(401, "invalid x-api-key")


def overflow(tokens, window):
    return Fail(400, f"prompt is too long: {tokens} tokens > {window} maximum")


def error(fail):
    usual = ERROR_TYPES.get(fail.status, "api_error" if fail.status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": fail.code or usual, "message": fail.message}}


def signature(thinking, body):
    """It holds only with the same tools and system prompt."""
    tools = [(tool["name"], tool.get("description"), tool.get("input_schema")) for tool in body.get("tools") or []]
    system = [block["text"] for block in _blocks(body.get("system") or [])]
    return hashlib.sha256(json.dumps([thinking, tools, system]).encode()).hexdigest()


def read(body, history):
    tools, system = body.get("tools") or [], _blocks(body.get("system") or [])
    for tool in tools:
        history.add_tool(tool["name"], tool.get("description"), tool.get("input_schema"))
    for block in system:
        history.add("system", _text([block], history))
    blocks = []
    roles = [None, *(message["role"] for message in body["messages"]), "assistant"]
    for position, message in enumerate(body["messages"]):
        history.allow_keys(message, {"role", "content"})
        role, content = message["role"], _blocks(message["content"])
        if role == "system" and "opus-5" in body["model"]:  # The placement rule is as litellm's source gives it.
            history.require(roles[position : position + 3 : 2] == ["user", "assistant"], "a misplaced system message")
            history.add("system", _text(content, history))
            continue
        history.require(role in {"user", "assistant"}, f"unknown role {role}")
        history.require(content, "a message has empty content")
        (_read_assistant if role == "assistant" else _read_user)(content, history)
        for block in (block for block in content if block["type"] == "thinking"):
            signed = block.get("signature") == signature(block["thinking"], body)
            history.require(signed, "Invalid `signature` in `thinking` block")
        blocks += content

    _check_server_tools(body, history)
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    history.require(len(set(ids)) == len(ids), "tool_use ids must be unique")
    for call_id in ids:
        history.require(re.fullmatch(r"[a-zA-Z0-9_-]+", call_id), f"ill-formed tool_use id {call_id!r}")
    nested = [
        inner for block in blocks if block["type"] == "tool_result" for inner in _blocks(block.get("content") or [])
    ]
    marks = sum(bool(item.get("cache_control")) for item in [body, *tools, *system, *blocks, *nested])
    history.require(
        marks <= MAX_CACHE_MARKS,
        f"A maximum of {MAX_CACHE_MARKS} blocks with cache_control may be provided. Found {marks}.",
    )


def _check_server_tools(body, history):
    """A call may wait for its result only across a message of nothing but results, or at the end of a paused turn."""
    offered, waiting = {tool["name"] for tool in body.get("tools") or []}, set()
    for message in body["messages"]:
        for block in _blocks(message["content"]):
            if block["type"] == "server_tool_use":
                history.require(block["name"] in offered, f"no `{block['name']}` tool was provided")
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                history.require(
                    block["tool_use_id"] in waiting, "a result must have a `server_tool_use` block before it"
                )
                waiting.discard(block["tool_use_id"])
                history.found.append(block["content"])
            elif block["type"] == "tool_result":
                history.require(not block["tool_use_id"].startswith("srvtoolu_"), "a result for the server's own call")
            elif message["role"] == "user":
                history.require(not waiting, f"tool use with id {waiting} was found without a corresponding result")
    replies = [_blocks(message["content"]) for message in body["messages"] if message["role"] == "assistant"]
    latest = {block["id"] for reply in replies[-1:] for block in reply if block["type"] == "server_tool_use"}
    history.require(waiting <= latest, f"tool use with id {waiting} was found without a corresponding result")
    history.resumes = bool(latest)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks, history):
    history.images += sum(block["type"] == "image" for block in blocks)
    for block in (block for block in blocks if block["type"] in ("image", "document")):
        source = block["source"]
        if source["type"] == "base64":
            is_pdf = source["media_type"] == "application/pdf" and source["data"].startswith(PDF_START)
            history.require(is_pdf == (block["type"] == "document"), f"{block['type']}.source.base64: wrong media_type")
        history.require(source["type"] in ("base64", "url"), "no such upload")
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    history.require(all(text.strip() for text in texts), "text content blocks must be non-empty")
    return "\n".join(texts)


def _read_assistant(blocks, history):
    calls = [(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"]
    history.add_assistant(_text(blocks, history), calls)


def _read_user(blocks, history):
    for index, block in enumerate(blocks):
        if block["type"] == "tool_result":
            content = block.get("content") or []
            text = content if isinstance(content, str) else _text(content, history)
            history.add("tool", text, block["tool_use_id"])
            continue
        text = _text([block], history)
        # An image belongs to the text beside it, and has an entry only where it would otherwise be missed.
        later = {other["type"] for other in blocks[index + 1 :]}
        alone = not later and not any(other["type"] == "text" for other in blocks)
        if block["type"] == "text" or alone or "tool_result" in later:
            history.add("user", text)


def reply(say, seen, number):
    content = []
    if say.thinking is not None:
        content.append({"type": "thinking", "thinking": say.thinking, "signature": signature(say.thinking, seen.body)})
    content += say.blocks
    if say.text:
        content.append({"type": "text", "text": say.text})
    for name, arguments, call_id in calls_with_ids(say, f"toolu_{number}"):
        # Only a stream can carry invalid JSON; here it goes as a string, which is still not an object.
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": from_json(arguments)})
    finish = say.finish or ("tool_calls" if say.calls else "stop")
    cached = min(say.cached_tokens, seen.tokens)
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": seen.body.get("model"),
        "content": content,
        "stop_reason": STOP_REASONS.get(finish, finish),
        "stop_sequence": None,
        **({"container": CONTAINER} if any("code" in block.get("name", "") for block in say.blocks) else {}),
        "usage": {
            "input_tokens": seen.tokens - cached,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": reply_tokens(say),
        },
    }


def events(say, seen, number):
    whole = reply(say, seen, number)
    raw_arguments = (arguments for _, arguments, _ in calls_with_ids(say, ""))
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    stream = [_event("message_start", message=start), _event("ping")]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
            if block.get("citations"):
                empty["citations"] = []
                deltas += [{"type": "citations_delta", "citation": each} for each in block["citations"]]
        elif block["type"].endswith("_tool_result"):
            empty, deltas = {}, []
        elif block["type"] == "server_tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(next(raw_arguments))]
        stream.append(_event("content_block_start", index=index, content_block=block | empty))
        stream += [_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        stream.append(_event("content_block_stop", index=index))
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None, "container": whole.get("container")}
    return [*stream, _event("message_delta", delta=stop, usage=whole["usage"]), _event("message_stop")]


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
