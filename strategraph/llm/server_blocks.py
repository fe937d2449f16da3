"""Claude's replies in which it ran tools of its own, kept block by block.

litellm sorts the blocks by kind and rebuilds them in another order. It also loses a result that comes one reply
after its call, and Claude then refuses every later request. Sources: `anthropic_messages_pt` in litellm, and
"Server tools" in Anthropic's documentation. This does not import litellm.
"""

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

Block = dict[str, Any]
BLOCKS, CONTAINER = "server_blocks", "server_container"
"""Our own keys among a reply's `provider_fields`."""
_CALL, _START = "server_tool_use", "content_block_start"
_THINKING = ("thinking", "redacted_thinking")


def note_reply(arguments: dict[str, Any], events: list[dict[str, Any]]) -> None:
    """Have the blocks of a reply that is not streamed added as a stream's events. Only a logger is shown them."""
    users_own = arguments.get("logger_fn")

    def logger(details: dict[str, Any]) -> None:
        with contextlib.suppress(KeyError, TypeError, ValueError):  # It is also called before there is a reply.
            blocks = json.loads(details["original_response"])["content"]
            events[:] = [{"type": _START, "index": n, "content_block": block} for n, block in enumerate(blocks)]
        if users_own:
            users_own(details)

    arguments["logger_fn"] = logger


def from_events(events: Iterable[Mapping[str, Any]]) -> list[Block]:
    """The reply's content."""
    blocks: dict[int, Block] = {}
    inputs: dict[int, str] = {}
    for event in events:
        if event.get("type") == _START:
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta" and (block := blocks.get(event["index"])):
            delta = event["delta"]
            for key in delta.keys() & {"text", "thinking", "signature"}:
                block[key] = (block.get(key) or "") + delta[key]
            if "citation" in delta:
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            inputs[event["index"]] = inputs.get(event["index"], "") + delta.get("partial_json", "")
    for index, text in inputs.items():
        try:
            blocks[index] |= {"input": json.loads(text)} if text else {}
        except ValueError:  # The output limit cut the call off.
            del blocks[index]
    return list(blocks.values())


def to_keep(blocks: list[Block]) -> list[Block]:
    """Calls to our tools are the message's `tool_calls`, and litellm passes on no citation."""
    kept = [block for block in blocks if block["type"] in ("text", *_THINKING) or is_server_block(block)]
    return [{"type": "text", "text": block["text"]} if block["type"] == "text" else block for block in kept]


def is_server_block(block: Block) -> bool:
    return bool(block["type"] == _CALL or block["type"].endswith("_tool_result"))


def estimate_tokens(fields: Mapping[str, Any]) -> int:
    """Results are mostly encrypted text in base64, which Claude counts as the text."""
    return sum(len(str(block)) for block in fields.get(BLOCKS, ()) if is_server_block(block)) // 5


def restore(arguments: dict[str, Any], with_tools: bool) -> None:
    """Put the blocks in place of each reply's text, but never a call or a result without the other.

    The one exception is a call that Claude has yet to run: its reply was paused, or called a tool of ours too.
    """
    sent = arguments["messages"]
    replies: list[tuple[dict[str, Any], list[Block]]] = []
    last = next((wire for wire in reversed(sent) if wire["role"] != "tool"), None)
    waiting: set[str] = set()
    for wire in sent:
        if BLOCKS not in wire:
            continue
        blocks, container = wire.pop(BLOCKS), wire.pop(CONTAINER, None)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        # A node or a compressor may have changed the text, and the blocks would bring the old back.
        if with_tools and (wire["content"] == text if text.strip() else wire["content"] in (None, "(empty)")):
            replies.append((wire, blocks))
            if wire is last:
                waiting = {block["id"] for block in blocks if block["type"] == _CALL}
                if container:
                    arguments.setdefault("container", container)
    every = [block for _, blocks in replies for block in blocks]
    calls = {block["id"] for block in every if block["type"] == _CALL}
    whole = waiting | (calls & {block.get("tool_use_id") for block in every})
    for wire, blocks in replies:
        signed = bool(wire.pop("thinking_blocks", None))
        if content := [block for block in blocks if _may_go(block, whole, signed)]:
            wire["content"] = content


def _may_go(block: Block, whole: set[str], signed: bool) -> bool:
    if block["type"] == "text":
        return bool(block["text"].strip())
    return signed if block["type"] in _THINKING else block.get("tool_use_id", block.get("id")) in whole
