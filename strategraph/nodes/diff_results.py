"""DiffResults."""

import difflib
import hashlib
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from strategraph import Context, Message, Spec, ToolCall, ToolResult, ToolResults
from strategraph.memory import files_touched

Marks = dict[str, Any]
_OR_AGAIN = ". If that is no longer above, call again]"  # A later compression may keep this and not that.
_WORTH_IT = 160  # Characters. Below this, the notice would be as long as the text.
_LARGEST_DIFF = 0.6  # Of the whole.
_MOST_CHANGED_LINES = 4_000  # Diffing is quadratic at worst.
_NUMBER = re.compile(r" *(\d{1,9})\t")
_HUNK_START = re.compile(r"(?<=[-+])\d+")


class DiffResults:
    """Has what the model can still see sent as "unchanged" or as a diff. Insert it before `SendToolResult`.

    A diff is against the last whole copy in view. A line whose number alone has changed does not count as changed.
    """

    def spec(self) -> Spec:
        """For pictures."""
        return Spec("memory", ["sends only what changed"])

    def __call__(self, ctx: Context, value: list[ToolResult]) -> ToolResults:
        in_view = _InView(ctx)
        return ToolResults(each if each.is_error or each.images else in_view.shorten(each) for each in value)


class _InView:
    """The results that the view holds as they were shown. Each has `marks` that say what it was."""

    def __init__(self, ctx: Context) -> None:
        self._whole: dict[str, Message] = {}
        self._items: dict[str, tuple[str, Message]] = {}
        self._readings: dict[str, list[Message]] = {}
        """By what was read, the latest whole copy and the diffs against it."""
        for message in ctx.history.messages:
            marks, original = message.metadata or {}, ctx.originals.get(message.id)
            if message.role != "tool" or "hash" not in marks or original is None:
                continue
            if message.content == original.content or marks.get("shown") == _digest(message.content):
                self._enter(message, marks)

    def _enter(self, message: Message, marks: Marks) -> None:
        for name, seen in marks.get("items", {}).items():
            self._items[name] = seen, message
        if "base" not in marks:
            self._whole[marks["hash"]] = message
        if reading := marks.get("reading"):
            if "base" not in marks:
                self._readings[reading] = [message]
            elif reading in self._readings and self._readings[reading][0].id == marks["base"]:
                self._readings[reading].append(message)

    def shorten(self, result: ToolResult) -> ToolResult:
        marks: Marks = {"hash": _digest(result.content)}
        shown = result.content
        if "items" in result.metadata:
            shown = self._without_items_in_view(shown, result.metadata["items"], marks)
        else:
            marks |= {"reading": reading} if (reading := _reading(result.call)) else {}
            base, brief = self._against_view(shown, marks) if len(shown) >= _WORTH_IT else (None, "")
            if base:
                shown, marks["base"] = brief, base.id
        if shown != result.content:
            marks["shown"] = _digest(shown)
        elif (earlier := result.metadata.get("shown")) and "hash" not in earlier["metadata"]:
            return result  # Another node has a short form of it.
        return result.shown_as(shown, notice=False, metadata=marks)

    def _against_view(self, content: str, marks: Marks) -> tuple[Message | None, str]:
        copies = self._readings.get(marks.get("reading", ""), [])
        hashes = [(message.metadata or {})["hash"] for message in copies]
        if copies and hashes[-1] == marks["hash"]:
            since = copies[next(n for n in range(len(copies)) if set(hashes[n:]) == {marks["hash"]})]
            return copies[0], f"[unchanged since you last read it ({since.handle}){_OR_AGAIN}"
        if copies:
            full_read = f"your last full read ({copies[0].handle}){_OR_AGAIN}"
            if hashes[0] == marks["hash"]:
                return copies[0], f"[changed back: it is again exactly as in {full_read}"
            if diff := _diff(copies[0].content, content):
                return copies[0], f"[changed; a unified diff against {full_read}\n{diff}"
        if same := self._whole.get(marks["hash"]):
            opening = json.dumps(" ".join(same.content[:200].split())[:40], ensure_ascii=False)
            return same, f"[unchanged: the same as the result that begins {opening} ({same.handle}){_OR_AGAIN}"
        return None, ""

    def _without_items_in_view(self, content: str, items: dict[str, str], marks: Marks) -> str:
        brief, sent = content, {}
        for name, text in items.items():
            block = f"## {name}\n{text}"
            if block not in brief:
                continue  # A node has changed it.
            seen, earlier = self._items.get(name, (None, None))
            notice = f"[unchanged: shown in {earlier.handle}{_OR_AGAIN}" if earlier and seen == _digest(text) else text
            if len(notice) < len(text):
                brief = brief.replace(block, f"## {name}\n{notice}", 1)
            else:
                sent[name] = _digest(text)
        marks |= {"items": sent} | ({"base": 0} if brief != content else {})
        return brief


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def _reading(call: ToolCall) -> str | None:
    """The same for two calls that read the same part of one file."""
    read, changed = files_touched(call)
    if len(read) != 1 or changed:
        return None
    arguments = {key: posixpath.normpath(value) if value == read[0] else value for key, value in call.arguments.items()}
    return _digest(json.dumps([call.name, arguments], sort_keys=True))


def _diff(old: str, new: str) -> str | None:
    """None where the whole would be the better thing to send."""
    shown = old.split("\n"), new.split("\n")
    first = _first_number(shown[0])
    numbered = first is not None and first == _first_number(shown[1])
    # One new line changes the number of every line below it.
    before, after = ([_without_number(line) for line in lines] for lines in shown) if numbered else shown
    if len(set(before) ^ set(after)) > _MOST_CHANGED_LINES or len(before) + len(after) > 20 * _MOST_CHANGED_LINES:
        return None
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
    diff = "\n".join(_with_numbers(lines, *shown, first or 0) if numbered else lines)
    return diff if len(diff) + _WORTH_IT < len(new) * _LARGEST_DIFF else None


def _first_number(lines: list[str]) -> int | None:
    """That of the first line, if the lines are numbered in a row. The last two may be a tool's remarks."""
    numbers = [int(match[1]) if (match := _NUMBER.match(line)) else -1 for line in lines[:-2]]
    return (
        numbers[0]
        if numbers and numbers[0] > 0 and numbers == [*range(numbers[0], numbers[0] + len(numbers))]
        else None
    )


def _without_number(line: str) -> str:
    return line[match.end() :] if (match := _NUMBER.match(line)) else line


def _with_numbers(diff: list[str], before: list[str], after: list[str], first: int) -> Iterator[str]:
    """A removed line gets its old number back, and any other its new one."""
    old = new = 0
    for line in diff:
        if line.startswith("@@"):
            old, new = (int(start) - 1 for start in _HUNK_START.findall(line))
            yield _HUNK_START.sub(lambda start: str(int(start[0]) + first - 1), line)
        else:
            yield line[0] + (before[old] if line[0] == "-" else after[new])
            old, new = old + (line[0] != "+"), new + (line[0] != "-")
    if len(before) != len(after):
        yield "[The lines below a change have new numbers.]"
