"""What a call did and how it ended, judged with no model from its name, its arguments and its result."""

import itertools
import re
from dataclasses import dataclass

from strategraph._callables import snake_case
from strategraph._text import one_line
from strategraph.llm.messages import Message, ToolCall
from strategraph.tools.references import argument_text, command_of, files_touched, outline_of

_EXIT_CODE = re.compile(r"(?i)(?:return_?code|exit[ _](?:code|status)|exited with(?: code)?)\W{1,4}?(-?\d+)")
_STARTS_AS_ERROR = re.compile(r"""(?i)\s{0,3}((error|fatal|failed)\b *:|<tool_use_error>|\{\s*"error":\s*["{])""")
_ERROR_LINE = re.compile(
    r"(?m)^(?:E +)?(?:[\w.]*(?:Error|Exception)\b|(?i:error|fatal|panic)\b|FAIL).*"
    r"|^.{0,200}(?:: (?i:error)\b|No such file|No module named|not found|Permission denied).*"
)
_MARKUP_LINE = re.compile(r"</?\w+>(-?\d+</\w+>)?|[\W_]*")
_CLOSING_TAG = re.compile(r"</\w+>$")
_LOOKS_AROUND = re.compile(r"(find|ls|grep|rg|tree|cat|head|tail|nl|wc|pwd|sed -n)\b(?!.*<<)")
_INSTALLS = re.compile(
    r"\b(?:pip[\dx]?|uv|poetry|conda|(?:micro)?mamba|npm|pnpm|yarn|bun|apt(?:-get)?|apk|dnf|yum|brew|cargo|gem|go|composer)"
    r"(?: pip| -\S+)* (?:install|uninstall|add|remove|get|require|i)\b(?:(?! \d?>)[^;|&])*"
)
_INSTALLED = re.compile(r"(?m)^(?:Successfully (?:un)?installed|added \d+ packages?) .*")
_CHANGES_THE_TREE = re.compile(
    r"\bgit (?:checkout|restore|stash|reset|revert|apply|commit|merge|push)\b|(?:^|[;&] )patch "
)
_ACTS = re.compile(
    r"(?:^|[_-])(add|apply|approve|assign|book|buy|cancel|charge|close|create|delete|deploy|edit|exchange|modify|move|pay"
    r"|place|post|publish|refund|remove|rename|reserve|restart|return|save|schedule|send|set|submit|transfer|update|write)"
    r"(?:$|[_-])"
)
_LOOKS = re.compile(r"(?:^|[_-])(get|list|read|search|find|look|lookup|view|show|fetch|check|query)(?:$|[_-])")
_OLD, _NEW = (re.compile(rf"(?i)({words})[_-]?(str|string|text|content)?") for words in ("old|search", "new|replace"))
_DIFF_LINE = re.compile(r"(?m)^[-+](?![-+]{2})[ \t]*\w.*")
_LONGEST_CHANGE = 220
_FIRST_LINES, _LAST_LINES = 12, 3


@dataclass(frozen=True, slots=True)
class Outcome:
    """`text` is the call and its ending, on one line. `attempt` is the part that a retry would repeat."""

    text: str
    attempt: str
    error: str | None
    read: list[str]
    changed: list[str]
    change: str | None
    """How it changed something. It is empty for a file that was written whole."""
    installed: str | None
    worth: float
    """How much `text` tells beyond those: nothing for a file read, and most for something tried or asked."""


def exit_code(text: str) -> str | None:
    """As a command's result states it, at its start or its end."""
    found = _EXIT_CODE.search(text[:200]) or _EXIT_CODE.search(text[-200:])
    return found[1] if found else None


def outcome_of(call: ToolCall, result: Message, text: str) -> Outcome:
    command = command_of(call)
    outline = outline_of(command) if command else f"{call.name} {call.arguments_json}"
    read, changed = ([], []) if result.origin == "memory" else files_touched(call)
    lines = _first_and_last(text.splitlines())
    code = exit_code(text) if command else None
    failed = result.is_error or (code != "0" if code else bool(_STARTS_AS_ERROR.match(text)))
    # A pipe or a tool can hide a command's exit code, but a file that is read may hold any words.
    errors = _ERROR_LINE.findall(text if failed else "\n".join(lines[-_LAST_LINES:]) if command and not read else "")
    if failed:  # What came before the failing part of a command has still happened.
        read, changed = [], changed if command and re.search(r"&&|;", outline) else []
    ending, said = f"exit {code}" if code else "failed" if failed else "returned", ""
    if errors or (lines and not read):
        said = one_line(_CLOSING_TAG.sub("", errors[-1]), 140) if errors else _upshot(lines, bool(command))
    ending += said and f": {said}"
    error = said if errors or (failed and lines) else None  # A search that finds nothing fails without a word.

    change = None
    if changed:
        edit = "" if changed[0].endswith((".patch", ".diff")) else _edit_in(call)
        change = edit or (f"`{ends(outline, _LONGEST_CHANGE)}`" if command and "…" not in outline else "")
    elif not failed and result.origin != "memory" and (_CHANGES_THE_TREE.search(outline) if command else _acts(call)):
        change = f"`{ends(outline, _LONGEST_CHANGE)}` -> {ending}"
    action = ends(outline, 110)
    attempt = re.split(r"; |&& ", action)[-1] if command else action
    installed = _installed(outline, text) if command and not failed and not error else None
    is_told = error or installed or change or ((read or changed) and not (command and said))
    worth = 0 if is_told else 1 if command and _LOOKS_AROUND.match(outline) else 3
    return Outcome(f"`{action}` -> {ending}", attempt, error, read, changed, change, installed, worth)


def ends(text: str, limit: int) -> str:
    """One line with the start and the end, since a script often saves its point for last."""
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit * 2 // 3]} … {line[-limit // 3 :]}"


def _first_and_last(lines: list[str]) -> list[str]:
    """Of the lines that say something, the few at each end, which are all that is quoted."""
    rest = iter(lines)
    first = list(itertools.islice(filter(_says_something, rest), _FIRST_LINES))
    last = list(itertools.islice(filter(_says_something, reversed(list(rest))), _LAST_LINES))
    return first + last[::-1]


def _says_something(line: str) -> bool:
    return not _MARKUP_LINE.fullmatch(line.strip())


def _upshot(lines: list[str], is_command: bool) -> str:
    """A command saves its point for last. Other results open with theirs, and JSON says as much without quotes."""
    if not is_command:
        return one_line(
            " ".join(lines[:_FIRST_LINES]).replace('"', "") if lines[0].lstrip()[0] in '{["' else lines[0], 180
        )
    last = [line.strip(" =-") for line in lines[-_LAST_LINES:]]
    while len(last) > 1 and sum(map(len, last)) > 130:
        del last[0]
    return one_line(_CLOSING_TAG.sub("", " | ".join(last)), 140)


def _acts(call: ToolCall) -> bool:
    name = snake_case(call.name)
    return bool(_ACTS.search(name)) and not _LOOKS.search(name)


def _edit_in(call: ToolCall) -> str:
    """The lines that a replacement or a patch takes out and puts in."""
    old, new = (next((str(v) for k, v in call.arguments.items() if key.fullmatch(k)), None) for key in (_OLD, _NEW))
    if old is not None and new is not None:
        before, after = (dict.fromkeys(filter(None, map(str.strip, each.split("\n")))) for each in (old, new))
        lines = [*(f"-{line}" for line in before if line not in after), *(f"+{x}" for x in after if x not in before)]
    else:
        lines = _DIFF_LINE.findall(text) if "\n@@" in (text := argument_text(call)) else []
    return ends(" ".join(f"{line[0]}`{line[1:].strip()}`" for line in lines), _LONGEST_CHANGE)


def _installed(outline: str, output: str) -> str | None:
    if not (commands := _INSTALLS.findall(outline)):
        return None
    confirmed = _INSTALLED.findall(output)
    return f"`{one_line('; '.join(commands), 140)}`" + (f" -> {one_line(confirmed[-1], 120)}" if confirmed else "")
