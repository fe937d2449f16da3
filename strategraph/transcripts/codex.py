"""Codex CLI's rollouts: OpenAI Responses items, one a line, among events that mostly repeat them for the screen."""

import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from strategraph.llm.messages import Message
from strategraph.transcripts import responses
from strategraph.transcripts.parsing import (
    INJECTED,
    ITEM_DROPPED,
    REWOUND,
    SUMMARY_DROPPED,
    Entry,
    Json,
    RawRun,
    UnknownFormat,
    at,
    blocks_in,
    expect,
    optional,
    peek,
    quoted,
    required,
)

_INJECTED_TEXT = re.compile(
    r"\s*(# AGENTS\.md instructions"
    r"|<(environment_context|user_instructions|user_shell_command|user_action|skill|turn_aborted|hook_prompt"
    r"|subagent_notification|recommended_plugins|goal_context|codex_internal_context|external_\w+)[ >]"
    r"|Warning: (apply_patch was requested|The maximum number of unified exec|Your account was flagged))",
    re.IGNORECASE,
)
_BYTES_PER_UNIT = {"bytes": 1, "tokens": 4}
_ALLOWANCE = 1.2  # Codex lets a result go this far over its limit.


def is_line(value: Any) -> bool:
    return (peek(value, "type") in ("session_meta", "response_item") and "payload" in value) or _is_early_state(value)


def _is_early_state(value: Any) -> bool:
    """Early rollouts have bare items, and these lines among them."""
    if not isinstance(value, dict) or "type" in value:
        return False
    is_header = value.keys() - {"git"} == {"id", "timestamp", "instructions"}
    return is_header or value.get("record_type") == "state"


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("codex")
    items: list[Message] = []
    limit: object = None
    for place, value in entries:
        if _is_early_state(value):
            continue
        with at(place):
            line = expect(value, dict, "a line")
            match required(line, "type", str) if "payload" in line else None:
                case None:
                    items += _item(line, run.repairs)
                case "response_item":
                    found = _item(required(line, "payload", dict), run.repairs)
                    items += (_as_sent(item, limit, run.repairs) for item in found)
                case "turn_context":
                    limit = peek(line, "payload", "truncation_policy")
                case "session_meta" if not run.messages:
                    if prompt := peek(line, "payload", "base_instructions", "text"):
                        run.messages.append(Message("system", expect(prompt, str, "the base instructions")))
                case "compacted" if not any(item.role == "assistant" for item in items):
                    items = _carried_over(required(line, "payload", dict), items, run.repairs)
                case "compacted":
                    _drop_summary(items, optional(required(line, "payload", dict), "message", str))
                    run.repairs[SUMMARY_DROPPED] += 1
                case "event_msg" if peek(line, "payload", "type") == "thread_rolled_back":
                    _roll_back(items, required(line["payload"], "num_turns", int), run.repairs)
                case "inter_agent_communication":
                    run.repairs[ITEM_DROPPED] += 1
                case kind if kind != "event_msg" and responses.is_item(line["payload"]):
                    raise UnknownFormat(f"a message is on a line of the type {quoted(kind)}")
    run.messages += responses.with_whole_replies(items)
    return run


def _item(item: Json, repairs: Counter[str]) -> list[Message]:
    match item.get("type"):
        case "ghost_snapshot":  # A commit for undo, which is never sent.
            return []
        case "compaction" | "compaction_summary" | "context_compaction":
            repairs[SUMMARY_DROPPED] += 1
            return []
        case "agent_message":  # From another agent.
            item = {"role": "user", "content": item.get("content"), "origin": INJECTED}
    if (message := responses.read_item(item, repairs)) is None:
        return []
    texts = (str(peek(block, "text")) for block in blocks_in(item.get("content")))
    if message.role == "user" and any(map(_INJECTED_TEXT.match, texts)):
        return [replace(message, origin=INJECTED)]
    return [message]


def _as_sent(item: Message, limit: object, repairs: Counter[str]) -> Message:
    """A result is logged whole, but the model gets only the two ends of a long one."""
    unit, count = str(peek(limit, "mode")), peek(limit, "limit")
    if item.role != "tool" or unit not in _BYTES_PER_UNIT or not isinstance(count, int):
        return item
    data = item.content.encode(errors="replace")
    if not 0 < count < len(data) or len(data) <= (room := math.ceil(count * _ALLOWANCE) * _BYTES_PER_UNIT[unit]):
        return item
    head, tail = (end.decode(errors="ignore") for end in (data[: room // 2], data[room // 2 - room :]))
    if unit == "tokens":
        gap = f"{math.ceil((len(data) - room) / _BYTES_PER_UNIT[unit])} tokens"
    else:
        gap = f"{len(item.content) - len(head) - len(tail)} chars"
    repairs["long result cut as it was sent"] += 1
    return replace(item, content=f"{head}…{gap} truncated…{tail}")


def _carried_over(compaction: Json, before: list[Message], repairs: Counter[str]) -> list[Message]:
    """The turns that it replaced are not in this file, so what the compaction left is where the run starts."""
    if history := optional(compaction, "replacement_history", list):
        return [message for item in history for message in _item(expect(item, dict, "an item"), repairs)]
    return [*before, Message("user", optional(compaction, "message", str), origin=INJECTED)]


def _drop_summary(items: list[Message], summary: str) -> None:
    """A summary that the model wrote is also logged as a reply, just before the compaction."""
    if items and items[-1].role == "assistant" and items[-1].content and summary.endswith(items[-1].content):
        items.pop()
        while items and items[-1].role == "assistant" and not (items[-1].content or items[-1].tool_calls):
            items.pop()  # Its reasoning.


def _roll_back(items: list[Message], turns: int, repairs: Counter[str]) -> None:
    starts = [position for position, item in enumerate(items) if item.origin == "user"]
    if turns <= 0 or not starts:
        return
    end = starts[-turns:][0]
    # The context that was added for a turn goes with it, but the session's first context stays.
    while end > starts[0] and items[end - 1].origin == INJECTED:
        end -= 1
    repairs[REWOUND] += len(responses.with_whole_replies(items[end:]))
    del items[end:]
