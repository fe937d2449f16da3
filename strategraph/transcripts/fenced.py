"""Runs without native calls: a reply holds its command in a fence, and the output comes back as the user."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from strategraph.llm.messages import Message, ToolCall
from strategraph.transcripts import openai_chat
from strategraph.transcripts.parsing import Entry, Json, RawRun, as_text, at, expect, optional

_SHELLS = ("bash", "sh", "shell", "mswea_bash_command")
_FENCE_LINE = re.compile(r"(?<!`)(`{3,}+)([\w+#-]*+)[ \t\r]*+$", re.MULTILINE)
_OUTPUT = re.compile(
    r"\s*(<(returncode|output|observation|stdout)>|(observation|execution result)\b[^\n]{0,40}:"
    r"|\{\s*\"returncode\"|(exit|return)[ _]?code\s*[:=]?\s*-?\d)",
    re.IGNORECASE,
)
_ONE_COMMAND = re.compile(r"\b(one|single)\s+(\w+\s+){0,2}(code block|command)\b", re.IGNORECASE)
_IS_RUN = re.compile(r"\b(executed|(will|to) be run|(see|get|receive) (the|its) (output|result))", re.IGNORECASE)


class _Fence(NamedTuple):
    language: str
    body: str
    start: int
    end: int


def convert(run: RawRun, declared: bool) -> None:
    """Give the run native calls, if it is of this kind. `declared`: the file names an agent that works so."""
    messages = run.messages
    if any(message.tool_calls or message.role == "tool" for message in messages):
        return
    replies = {n: _commands(message.content) for n, message in enumerate(messages) if message.role == "assistant"}
    answers = {n: messages[n + 1] for n in replies if n + 1 < len(messages) and messages[n + 1].role == "user"}
    outputs = {n for n, answer in answers.items() if replies[n] and _OUTPUT.match(answer.content)}
    fenced = [n for n in answers if replies[n]]
    # Code in a reply proves nothing. Something must show that a program ran it.
    ran = len(outputs) * 2 >= len(fenced) or _asks_for_commands(messages[0])
    if not (any(replies.values()) if declared else fenced and len(fenced) * 2 >= len(answers) and ran):
        return
    run.format = "fenced-commands"
    for n, fences in replies.items():
        # Most agents refuse a reply with several commands, and say so in place of the output.
        if len(fences) == 1 or n in outputs:
            reply = replace(messages[n], content=_without(messages[n].content, fences))
            messages[n] = _as_call(reply, "\n".join(fence.body for fence in fences), n)
            if n in answers:
                messages[n + 1] = _as_result(answers[n], messages[n])


def is_swe_agent_entry(value: Any) -> bool:
    return openai_chat.is_message(value) and ("tool_call_ids" in value or ("agent" in value and "action" in value))


def read_swe_agent(entries: list[Entry], holder: Json) -> RawRun:
    """A .traj file: chat under `history`, with its own keys for commands and call ids."""
    run = openai_chat.start("swe-agent", holder)
    commanded = None
    for place, value in entries:
        with at(place):
            record = expect(value, dict, "a message")
            if record.get("is_demo"):
                # It was in the prompt, but none of its commands ran.
                record = {"role": "user", "content": record.get("content")}
            if ids := optional(record, "tool_call_ids", list):
                record = {**record, "tool_call_id": ids[0]}
            message = openai_chat.read_message(record, run.repairs)
            if commanded and message.role == "user":
                message = _as_result(message, commanded)
            commanded = None
            action = optional(record, "action", str).strip()
            if message.role == "assistant" and action and not message.tool_calls:
                message = replace(message, content=_without_command(message.content, action))
                message = commanded = _as_call(message, action, len(run.messages))
            run.messages.append(message)
    return run


def _as_call(reply: Message, command: str, position: int) -> Message:
    return replace(reply, tool_calls=(ToolCall(f"call_{position}", "bash", as_text({"command": command})),))


def _as_result(answer: Message, reply: Message) -> Message:
    return Message("tool", answer.content, tool_call_id=reply.tool_calls[0].id, images=answer.images)


def _without_command(text: str, command: str) -> str:
    return _without(text, [fence for fence in _fences(text) if fence.body.strip() == command][-1:])


def _asks_for_commands(prompt: Message) -> bool:
    return prompt.role == "system" and bool(_ONE_COMMAND.search(prompt.content) and _IS_RUN.search(prompt.content))


def _commands(text: str) -> list[_Fence]:
    return [fence for fence in _fences(text) if fence.language in _SHELLS and fence.body]


def _fences(text: str) -> list[_Fence]:
    fences = []
    opened: re.Match[str] | None = None
    inner = 0
    for line in _FENCE_LINE.finditer(text):
        language = line[2].lower()
        if opened is None or (language in _SHELLS and opened[2].lower() not in _SHELLS):
            # The second case is an earlier block that the model forgot to close.
            opened, inner = line, 0
        elif len(line[1]) < len(opened[1]):
            continue
        elif language:
            inner += 1  # A command that writes Markdown holds fences of its own.
        elif inner:
            inner -= 1
        else:
            body = text[opened.end() : line.start()].strip()
            fences.append(_Fence(opened[2].lower(), body, opened.start(), line.end()))
            opened = None
    return fences


def _without(text: str, fences: list[_Fence]) -> str:
    edges = [0, *(edge for fence in fences for edge in (fence.start, fence.end)), len(text)]
    pieces = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return "\n\n".join(filter(None, pieces))
