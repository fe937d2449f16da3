"""pi's sessions: JSON Lines that form a tree by `parentId`."""

from collections import Counter
from typing import Any

from strategraph.transcripts import anthropic
from strategraph.transcripts.parsing import (
    ERROR_DROPPED,
    INJECTED,
    ITEM_DROPPED,
    REWOUND,
    SUMMARY_DROPPED,
    Entry,
    Json,
    RawRun,
    at,
    expect,
    identifier,
    optional,
    peek,
    required,
)
from strategraph.transcripts.trees import Link, live_branch

# Lines of these types stand for messages with these roles.
_ROLES = {"custom_message": "custom", "branch_summary": "branchSummary", "compaction": "compactionSummary"}
_BRANCH_SUMMARY = (
    "The following is a summary of a branch that this conversation came back from:\n\n<summary>\n{}</summary>"
)


def is_line(value: Any) -> bool:
    if peek(value, "type") == "session":
        return all(key in value for key in ("id", "cwd", "timestamp"))
    return peek(value, "type") == "message" and "parentId" in value and peek(value, "message", "role") is not None


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("pi")
    links = []
    for place, value in entries:
        with at(place):
            line = expect(value, dict, "a line")
            parent = line.get("parentId", "")  # The first version is a plain list.
            is_reply = peek(line, "message", "role") == "assistant"
            links.append(Link(identifier(line, "id"), None if parent is None else str(parent), is_reply))
    live = live_branch(links)
    for position, (place, line) in enumerate(entries):
        with at(place):
            # A line of an unknown type still counts if it holds a message, so that no turn is lost unnoticed.
            kind = "message" if peek(line, "message", "role") else required(line, "type", str)
            if kind != "message" and kind not in _ROLES:
                continue
            message = required(line, "message", dict) if kind == "message" else {**line, "role": _ROLES[kind]}
            if position not in live:
                run.repairs[REWOUND] += 1
            elif record := _as_sent(message, run.repairs):
                run.messages += anthropic.read_messages(record, run.repairs)
    return run


def _as_sent(message: Json, repairs: Counter[str]) -> Json | None:
    content = message.get("content")
    match role := required(message, "role", str):
        case "assistant" if message.get("stopReason") in ("error", "aborted"):  # pi never sends it back.
            repairs[ERROR_DROPPED if message["stopReason"] == "error" else "aborted reply dropped"] += 1
        case "system" | "user" | "assistant":
            return {"role": role, "content": list(map(_block, content)) if isinstance(content, list) else content}
        case "toolResult":
            failed = message.get("isError")
            return {"role": "tool", "tool_call_id": message.get("toolCallId"), "content": content, "is_error": failed}
        case "custom" | "hookMessage":
            return _injected(content)
        case "branchSummary":  # It tells of another branch, so it replaces nothing on this one.
            summary = optional(message, "summary", str)
            return _injected(_BRANCH_SUMMARY.format(summary)) if summary else None
        case "bashExecution":
            return None if message.get("excludeFromContext") else _injected(_shell_report(message))
        case "compactionSummary":
            repairs[SUMMARY_DROPPED] += 1
        case _:
            repairs[ITEM_DROPPED] += 1
    return None


def _injected(content: object) -> Json:
    return {"role": "user", "content": content, "origin": INJECTED}


def _shell_report(message: Json) -> str:
    """A command that the user ran. pi makes the text when it sends it, and does not log it."""
    output = optional(message, "output", str)
    paragraphs = [f"Ran `{optional(message, 'command', str)}`\n" + (f"```\n{output}\n```" if output else "(no output)")]
    if message.get("cancelled"):
        paragraphs.append("(command cancelled)")
    elif code := message.get("exitCode"):
        paragraphs.append(f"Command exited with code {code}")
    if message.get("truncated") and (path := message.get("fullOutputPath")):
        paragraphs.append(f"[Output truncated. Full output: {path}]")
    return "\n\n".join(paragraphs)


def _block(block: Any) -> Any:
    match peek(block, "type"):
        case "toolCall":
            return anthropic.call(block.get("id"), block.get("name"), block.get("arguments"))
        case "thinking":
            return anthropic.reasoning(block.get("thinking"))
    return block
