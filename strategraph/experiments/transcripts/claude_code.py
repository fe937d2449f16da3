"""Claude Code's JSON Lines: Anthropic messages, one block a line, among lines of bookkeeping."""

from typing import Any

from strategraph.experiments.transcripts import anthropic
from strategraph.experiments.transcripts.fields import Entry, Json, expect, identifier, peek, required
from strategraph.experiments.transcripts.problems import at
from strategraph.experiments.transcripts.raw_run import RawRun, joined
from strategraph.llm.messages import Message

_SPEAKERS = ("user", "assistant")


def is_line(value: Any) -> bool:
    return peek(value, "type") in _SPEAKERS and isinstance(value.get("message"), dict)


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("claude-code")
    # A sub-agent's own file has nothing else, and is then the run.
    has_main = any(is_line(value) and not _is_sidechain(value) for _, value in entries)
    turns: list[list[Message]] = []
    reply: list[Message] = []
    reply_id, seen = "", set()
    for place, value in entries:
        with at(place):
            line = expect(value, dict, "a line")
            # A line of an unknown type still counts if it holds a message, so that no turn is lost unnoticed.
            speaks = required(line, "type", str) in _SPEAKERS or peek(line, "message", "role") in _SPEAKERS
            if not speaks or (has_main and _is_sidechain(line)):
                continue
            uuid = identifier(line, "uuid")
            if reason := _reason_to_drop(line, uuid in seen):
                run.repairs[reason] += 1
                continue
            if uuid:
                seen.add(uuid)
            body = {"role": line["type"], **required(line, "message", dict)}
            message_id = identifier(body, "id")
            for message in anthropic.read_messages(body, run.repairs):
                if message.role != "assistant":
                    turns.append([message])
                elif message_id and message_id == reply_id:
                    # Results may come between a reply's lines: tools start while it is still being written.
                    reply.append(message)
                else:
                    reply, reply_id = [message], message_id
                    turns.append(reply)
    run.messages = [joined(parts) for parts in turns]
    return run


def _is_sidechain(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _reason_to_drop(line: Json, seen: bool) -> str | None:
    if seen:
        return "repeated line dropped"
    if line.get("isCompactSummary"):
        return "compaction summary dropped"
    return "API error dropped" if line.get("isApiErrorMessage") else None
