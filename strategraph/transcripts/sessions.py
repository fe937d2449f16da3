"""Our own log: the messages as they were first written, whatever compression did to the view."""

import bisect
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, get_args

from strategraph.llm.messages import Message, Origin, Role
from strategraph.log.events import FORMAT_VERSION, EventType, history_of
from strategraph.log.records import read_message
from strategraph.transcripts.parsing import (
    REASONING_KEYS,
    Entry,
    Json,
    Problem,
    RawRun,
    at,
    expect,
    optional,
    peek,
    quoted,
    required,
)


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and {"session", "seq", "type", "data"} <= value.keys()


def by_session(entries: list[Entry]) -> dict[str, list[Entry]]:
    sessions: dict[str, list[Entry]] = {}
    for place, value in entries:
        with at(place):
            sessions.setdefault(required(expect(value, dict, "an event"), "session", str), []).append((place, value))
    return sessions


def read(entries: list[Entry]) -> RawRun:
    run = RawRun("strategraph")
    prompts: list[tuple[int, Message]] = []
    sent: list[Message] = []
    seqs: list[int] = []
    for place, event in entries:
        with at(place):
            if optional(event, "version", int) > FORMAT_VERSION:
                raise Problem("the session is in a newer format. Upgrade strategraph to open it")
            kind = required(event, "type", str)
            if history_of(optional(event, "scope", str)):
                continue
            if kind == EventType.SNAPSHOT:
                raise Problem("the session's older events were trimmed away. Use a session that is whole")
            if kind == EventType.TOOLS:
                run.add_tools(peek(event, "data", "tools"))
            elif kind == EventType.ROLLED_BACK:
                kept = bisect.bisect_right(seqs, required(required(event, "data", dict), "to_seq", int))
                del run.messages[kept:], seqs[kept:]
            elif kind == EventType.MESSAGE:
                message = _message(data := required(event, "data", dict))
                number = optional(data, "id", int)
                if message.role == "assistant":
                    # By id, since a reply that a node may still change is logged after the next prompt.
                    sent += islice((prompt for n, prompt in reversed(prompts) if n <= number), 1)
                if message.origin == "prompt":
                    prompts.append((number, message))
                elif message.origin != "summary":
                    run.messages.append(message)
                    seqs.append(optional(event, "seq", int))
    # Not every prompt reaches a model: between its specialists' turns, a session has the outer agent's.
    sent = sent or [prompt for _, prompt in prompts[:1]]
    if changes := sum(old.content != new.content for old, new in pairwise(sent)):
        run.repairs["changed system prompt dropped"] += changes
    if sent and sent[0].content:
        run.messages.insert(0, sent[0])
    return run


def _message(record: Json) -> Message:
    """`read_message` trusts its record, and a file may have been edited."""
    for key, known in (("role", get_args(Role)), ("origin", get_args(Origin))):
        if required(record, key, str) not in known:
            raise Problem(f"the {key} is {quoted(record[key])}, not one of {', '.join(known)}")
    checked: Json = {"id": 0, "role": record["role"], "origin": record["origin"]}
    checked["content"] = required(record, "content", str)
    checked["images"] = [expect(url, str, "an image") for url in optional(record, "images", list) if url]
    if record["role"] == "tool":
        checked["tool_call_id"] = optional(record, "tool_call_id", str)
        checked["is_error"] = optional(record, "is_error", bool)
    if record["role"] != "assistant":
        return read_message(checked)
    checked["tool_calls"] = optional(record, "tool_calls", list)
    for call in checked["tool_calls"]:
        for key in ("id", "name", "arguments"):
            required(expect(call, dict, "a call"), key, str)
        optional(call, "provider_fields", dict)
    fields = optional(record, "provider_fields", dict)
    kept = {key: fields[key] for key, kind in REASONING_KEYS.items() if optional(fields, key, kind)}
    message = read_message(checked)
    if kept or any(call.provider_fields for call in message.tool_calls):
        return replace(message, provider=required(record, "provider", str), provider_fields=kept or None)
    return message
