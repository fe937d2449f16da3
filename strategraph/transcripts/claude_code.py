"""Claude Code's sessions: JSON Lines of Anthropic messages, one block a line, among lines of bookkeeping."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from strategraph.llm.messages import Message
from strategraph.transcripts import anthropic
from strategraph.transcripts.parsing import (
    ERROR_DROPPED,
    INJECTED,
    REWOUND,
    SUMMARY_DROPPED,
    Entry,
    Json,
    RawRun,
    at,
    blocks_in,
    expect,
    identifier,
    joined,
    peek,
    required,
)
from strategraph.transcripts.trees import Link, live_branch

_SPEAKERS = ("user", "assistant")
_BOOKKEEPING = (
    "summary",
    "file-history-snapshot",
    "queue-operation",
    "permission-mode",
    "last-prompt",
    "custom-title",
    "ai-title",
)
_INJECTED_TEXT = re.compile(
    r"\s*(<(system-reminder|task-notification|local-command-\w+|bash-std(out|err)|ide_\w+)>"
    r"|\[Request interrupted by user)"
)


def is_line(value: Any) -> bool:
    return peek(value, "type") in _SPEAKERS and peek(value, "message", "content") is not None


def is_unused_session(values: list[Any]) -> bool:
    """A session that was opened and closed again has only bookkeeping."""
    has_ids = any(peek(value, key) for value in values for key in ("sessionId", "leafUuid", "messageId"))
    kept_books = any(peek(value, "type") in _BOOKKEEPING or peek(value, "isSidechain") is not None for value in values)
    return has_ids and kept_books and not any(peek(value, "message") for value in values)


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("claude-code")
    lines = _own_lines(entries, run.repairs)
    live = _live(lines)
    turns: list[list[Message]] = []
    reply: list[Message] = []
    reply_id = ""
    for position, (place, line) in enumerate(lines):
        with at(place):
            if (body := _body(line)) is None:
                continue
            if reason := _reason_to_drop(line, position in live, bool(reply)):
                run.repairs[reason] += 1
                continue
            message_id = identifier(body, "id")
            for message in (m for part in _by_origin(body, line) for m in anthropic.read_messages(part, run.repairs)):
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


def _own_lines(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """Each line once, without the sub-agents'. A sub-agent's own file has nothing else, and is then the run."""
    has_main = any(is_line(value) and not _is_sidechain(value) for _, value in entries)
    lines, seen = [], set()
    for place, value in entries:
        with at(place):
            line = expect(value, dict, "a line")
            required(line, "type", str)
            if has_main and _is_sidechain(line):
                continue
            if (uuid := identifier(line, "uuid")) and uuid in seen:
                repairs.update(["repeated line dropped"] if _body(line) else [])
                continue
            seen.add(uuid)
            lines.append((place, line))
    return lines


def _is_sidechain(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _live(entries: list[Entry]) -> set[int]:
    """The positions of the lines that were not rewound."""
    lines = [line for _, line in entries]
    if not any(line.get("parentUuid") for line in lines):
        return set(range(len(lines)))
    links = list(_links(lines))
    live = live_branch(links)
    replies = {str(peek(lines[position], "message", "id")) for position in live} - {"None"}
    answered = {call for position in live for call in _ids(lines[position], "tool_result", "tool_use_id")}
    waiting: set[str] = set()
    beside: set[str] = set()
    # Calls that ran side by side fork the tree too: each result hangs from the line of its own call.
    for position, (line, link) in enumerate(zip(lines, links, strict=True)):
        if link.is_reply:
            belongs = str(peek(line, "message", "id")) in replies
        elif results := _ids(line, "tool_result", "tool_use_id"):
            belongs = bool(results & waiting)
        else:
            belongs = link.parent in beside and not _is_prompt(line)
        if belongs and position not in live:
            live.add(position)
            beside.update([link.id] if link.id else [])
        if position in live:
            waiting |= _ids(line, "tool_use", "id") - answered
    return live


def _ids(line: Json, kind: str, key: str) -> set[str]:
    return {str(block.get(key)) for block in blocks_in(peek(line, "message", "content")) if peek(block, "type") == kind}


def _links(lines: list[Json]) -> Iterator[Link]:
    session = None
    for line in lines:
        parent = line.get("parentUuid", "")
        # A compaction starts a new root, and so does another session in the same file. Neither undoes anything.
        compacted = line.get("subtype") == "compact_boundary" or line.get("isCompactSummary")
        if parent is None and (compacted or line.get("sessionId") != session):
            parent = line.get("logicalParentUuid") or ""
        session = line.get("sessionId") if "parentUuid" in line else session
        is_reply = line["type"] == "assistant" and not line.get("isApiErrorMessage")
        yield Link(identifier(line, "uuid"), None if parent is None else str(parent), is_reply)


def _is_prompt(line: Json) -> bool:
    return line["type"] == "user" and not line.get("isMeta")


def _body(line: Json) -> Json | None:
    # A line of an unknown type still counts if it holds a message, so that no turn is lost unnoticed.
    if line["type"] in _SPEAKERS or peek(line, "message", "role") in _SPEAKERS:
        return {"role": line["type"], **required(line, "message", dict)}
    if peek(line, "attachment", "type") == "queued_command":  # It was typed while the model worked.
        return {"role": "user", "content": line["attachment"].get("prompt")}
    return None


def _reason_to_drop(line: Json, is_live: bool, after_reply: bool) -> str | None:
    if line.get("isCompactSummary") and after_reply:  # Otherwise it is all that the file has of those turns.
        return SUMMARY_DROPPED
    if line.get("isApiErrorMessage"):
        return ERROR_DROPPED
    return None if is_live else REWOUND


def _by_origin(body: Json, line: Json) -> list[Json]:
    """The message, cut where it passes between the user's words and Claude Code's."""
    if body["role"] != "user" or not body.get("content"):
        return [body]
    marks = (line, line.get("attachment"))
    is_meta = bool(line.get("isCompactSummary")) or any(
        peek(mark, "isMeta") or peek(mark, "origin", "kind") not in (None, "human") for mark in marks
    )

    def is_injected(block: object) -> bool:
        text = peek(block, "text") or block
        return is_meta or (isinstance(text, str) and _INJECTED_TEXT.match(text) is not None)

    groups = groupby(blocks_in(body["content"]) or [body["content"]], is_injected)
    return [{**body, "content": list(blocks), "origin": INJECTED if injected else None} for injected, blocks in groups]
