"""Gemini CLI's sessions: one document, or JSON Lines of records and of changes to them."""

import re
from collections import Counter
from typing import Any

from strategraph.transcripts import anthropic
from strategraph.transcripts.parsing import (
    INJECTED,
    REWOUND,
    SUMMARY_DROPPED,
    Entry,
    Json,
    RawRun,
    UnknownFormat,
    as_text,
    at,
    blocks_in,
    expect,
    identifier,
    numbered,
    optional,
    peek,
    quoted,
    required,
)

_INJECTED_TEXT = re.compile(r"\s*<(session_context|hook_context|state_snapshot|scratchpad)>")
_NOTICES = ("info", "warning", "error")
_ATTACHED_FILES = "--- Content from referenced files ---"
_SUMMARY = re.compile(r"\s*<(state_snapshot|scratchpad)>")


def is_session(value: Any) -> bool:
    return isinstance(value, dict) and {"sessionId", "projectHash"} <= value.keys()


def is_line(value: Any) -> bool:
    return (is_session(value) and "messages" not in value) or (peek(value, "type") == "gemini" and "content" in value)


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = RawRun("gemini-cli")
    log = _Log(run.repairs)
    for place, value in entries:
        with at(place):
            log.apply(place, expect(value, dict, "a line"))
    records = log.originals()
    answered: set[str] = set()
    for position, (place, record) in enumerate(records):
        before = records[position - 1][1] if position else {}
        after = records[position + 1][1] if position + 1 < len(records) else {}
        with at(place):
            # A summary stays only where the turns that it replaced are not in the file.
            if _is_summary(record) and run.has_reply:
                run.repairs[SUMMARY_DROPPED] += 1
                continue
            if record["type"] == "user":
                # A command such as /help is logged too, but gets no reply.
                is_command = _opening(record).startswith(("/", "?")) and after.get("type") != "gemini"
                messages = [] if is_command else _said(_parts(record.get("content")), answered)
            elif _is_summary(before) and not _is_reply(record):  # Thanks for the summary, in the model's name.
                continue
            else:
                calls = [expect(call, dict, "a call") for call in optional(record, "toolCalls", list)]
                answered = {identifier(call, "id") for call in calls if call.get("result")}
                messages = [_reply(record, calls), *(_result(call) for call in calls if call.get("result"))]
            run.messages += (new for message in messages for new in anthropic.read_messages(message, run.repairs))
    return run


class _Log:
    """The records of a session as they were said, whatever Gemini CLI later did to shorten its history."""

    def __init__(self, repairs: Counter[str]) -> None:
        self._repairs = repairs
        self._records: dict[str, Entry] = {}
        self._removed: set[str] = set()
        self._copies: set[str] = set()

    def originals(self) -> list[Entry]:
        return [entry for key, entry in self._records.items() if key not in self._copies]

    def apply(self, place: str, line: Json) -> None:
        if "$rewindTo" in line:
            self._rewind(required(line, "$rewindTo", str))
        elif "$patch" in line:  # Its changes to content only mask old results.
            self._remove(set(map(str, optional(required(line, "$patch", dict), "removeIds", list))))
        elif "$set" in line or is_session(line):
            listed = optional(optional(line, "$set", dict) or line, "messages", list)
            keys, known = set(), set(self._records if listed else ())
            has_begun = any(_is_reply(record) for _, record in self._records.values()) if listed else False
            for inner, value in numbered(listed, "message"):
                with at(inner):
                    keys.add(self._add(f"{place}, {inner}" if place else inner, value, is_update=False))
            if has_begun:  # What is new in a checkpoint restates what was said, as on resuming.
                added = self._records.keys() - known
                self._copies.update(key for key in added if not _is_summary(self._records[key][1]))
            if listed:
                self._remove(known - keys)
        else:
            self._add(place, line, is_update=True)  # A reply is written again as its calls finish.

    def _add(self, place: str, value: object, is_update: bool) -> str:
        record = expect(value, dict, "a message")
        key = identifier(record, "id") or place
        if (kind := required(record, "type", str)) in _NOTICES:
            return key
        if kind not in ("user", "gemini"):
            raise UnknownFormat(f"a message has the type {quoted(kind)}")
        if is_update or key not in self._records:
            self._records[key] = place, record
        return key

    def _remove(self, keys: set[str]) -> None:
        """Gemini CLI removes records to undo a cancelled turn, or after writing a shorter history anew."""
        standing = [key for key in self._records if key not in self._removed]
        removed = [key for key in standing if key in keys]
        if not removed:
            return
        if removed == standing[-len(removed) :]:
            self._rewind(removed[0])
            return
        self._removed.update(removed)
        later = standing[standing.index(removed[-1]) + 1 :]
        lost_replies = any(self._records[key][1]["type"] == "gemini" for key in removed)
        if lost_replies and not any(_is_reply(self._records[key][1]) for key in later):
            self._copies.update(key for key in later if not _is_summary(self._records[key][1]))

    def _rewind(self, key: str) -> None:
        order = list(self._records)
        if key in self._copies:
            text = _opening(self._records[key][1])
            twins = (k for k in reversed(order[: order.index(key)]) if _opening(self._records[k][1]) == text)
            key = next((twin for twin in twins if twin not in self._copies), key)
        for undone in order[order.index(key) :] if key in self._records else ():
            self._repairs.update([] if undone in self._copies else [REWOUND])
            self._copies.discard(undone)
            del self._records[undone]


def _is_reply(record: Json) -> bool:
    """What the model streamed is logged as text, and what Gemini CLI wrote in its name as parts."""
    return record["type"] == "gemini" and isinstance(record.get("content"), str)


def _is_summary(record: Json) -> bool:
    return record.get("type") == "user" and _SUMMARY.match(_opening(record)) is not None


def _opening(record: Json) -> str:
    return "".join(as_text(peek(part, "text")) for part in _parts(record.get("content"))[:1])


def _parts(content: object) -> list[Any]:
    parts = [content] if isinstance(content, str) else blocks_in(content)
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def _said(parts: list[Any], answered: set[str]) -> list[Json]:
    if responses := [part for part in parts if peek(part, "functionResponse")]:
        # Newer versions log each result a second time, as the user's.
        ids = [peek(part, "functionResponse", "id") for part in responses]
        unanswered = (call_id for call_id in ids if str(call_id) not in answered)
        return [_result({"id": call_id, "result": parts}) for call_id in unanswered]
    own: list[Any] = []
    injected: list[Any] = []
    messages, attached = [], False
    for part in parts:
        text = as_text(peek(part, "text"))
        attached = attached or text.strip() == _ATTACHED_FILES
        (injected if attached or _INJECTED_TEXT.match(text) else own).append(_block(part))
    for content, origin in (own, None), (injected, INJECTED):
        messages += [{"role": "user", "content": content, "origin": origin}] if content else []
    return messages


def _reply(record: Json, calls: list[Json]) -> Json:
    thoughts = (
        "\n".join(filter(None, (as_text(peek(thought, key)) for key in ("subject", "description"))))
        for thought in optional(record, "thoughts", list)
    )
    parts = [part for part in _parts(record.get("content")) if not (calls and peek(part, "functionCall"))]
    parts += ({"functionCall": call} for call in calls)
    return {"role": "assistant", "content": [*map(anthropic.reasoning, thoughts), *map(_block, parts)]}


def _result(call: Json) -> Json:
    """A call's `result` may hold the responses to the reply's other calls too. Pictures follow their own response."""
    parts = _parts(call["result"])
    has_own = any(peek(part, "functionResponse", "id") == call.get("id") for part in parts if call.get("id"))
    content: list[Any] = []
    is_own, failed = True, call.get("status") == "error"
    for part in parts:
        if answer := peek(part, "functionResponse"):
            if is_own := not has_own or peek(answer, "id") == call["id"]:
                response = peek(answer, "response")
                failed = failed or bool(peek(response, "error"))
                plain = isinstance(response, dict) and response.keys() in ({"output"}, {"error"})
                content.append({"type": "text", "text": as_text(next(iter(response.values())) if plain else response)})
                content += map(_block, _parts(peek(answer, "parts")))
        elif is_own:
            content.append(_block(part))
    return {"role": "tool", "tool_call_id": call.get("id"), "content": content, "is_error": failed}


def _block(part: Any) -> Any:
    if call := peek(part, "functionCall"):
        return anthropic.call(peek(call, "id"), peek(call, "name"), peek(call, "args"))
    if peek(part, "text") is not None:
        return anthropic.reasoning(part["text"]) if part.get("thought") else {"type": "text", "text": part["text"]}
    if media := peek(part, "inlineData") or peek(part, "fileData"):
        media_type = as_text(peek(media, "mimeType"))
        kind = "image" if media_type.startswith("image/") else media_type or "file"
        return {"type": kind, "data": peek(media, "data"), "url": peek(media, "fileUri"), "media_type": media_type}
    return part
