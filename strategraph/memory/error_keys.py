"""Recognising an error in text, and telling whether two are the same kind of trouble."""

import re

from strategraph._text import head_and_tail
from strategraph.llm.messages import ToolCall
from strategraph.memory.words import content_words
from strategraph.tools.references import command_of, files_touched

_NAMED = re.compile(
    r"(?<!raise )(?<!except )(?<!import )(?<!class )"
    r"\b([A-Z][A-Za-z0-9]{0,60}(?:Error|Exception)|E(?:NOENT|ACCES|PERM|EXIST|PIPE|[A-Z]{2,8}(?:USE|REFUSED|RESET|OUT))"
    r"|(?<=error\[)E\d{4}|(?<=error )(?:TS|CS)\d{4})\b(?![(),])\]?:?([^\n]{0,300})"
)
_UNNAMED = re.compile(r"(?i)\b(?:error|fatal|panic)\s?:([^\n]{1,300})")
_TROUBLE = re.compile(r"(?i)\berr\b|fault|fail|not found|denied|no such|cannot|can't|refused|does ?not ?exist|killed")
_PARTICULARS = re.compile(r"\S*[/\\]\S*|\b0x[0-9a-f]+\b|\b\d+\b")
_QUOTED = re.compile(r"""['"`]([^'"`\s]{1,80})['"`]""")
_GENERAL = "general"
_SCANNED = 8_000
_SIMILAR = 0.6


def errors_in(text: str) -> list[str]:
    """A key such as "error:TypeError:..." for each error that the text reports."""
    ends = head_and_tail(text, _SCANNED)
    found = _NAMED.findall(ends) or [(_GENERAL, detail) for detail in _UNNAMED.findall(ends)]
    return list(dict.fromkeys(_key(category, detail) for category, detail in found))[-20:]


def errors_of(call: ToolCall, output: str, failed: bool) -> list[str]:
    """Those of a tool's result. A file that was read may hold any words, and a command's last may name no category."""
    if not failed and files_touched(call)[0]:
        return []
    last_lines = [line for line in output[-1_000:].splitlines() if line.strip()][-3:]
    unnamed = [_key(_GENERAL, line) for line in last_lines if failed or _TROUBLE.search(line)]
    return [*unnamed, *errors_in(output)] if failed or command_of(call) else errors_in(output)


def error_key(text: str) -> str:
    """For text that is known to be about an error."""
    return next(iter(errors_in(text)), None) or _key(_GENERAL, text[:300])


def are_similar(known: str, seen: str) -> bool:
    """The same category, a quoted name in common if both have any, and most words. Paths and numbers do not count."""
    (_, category, detail), (_, seen_category, seen_detail) = known.split(":", 2), seen.split(":", 2)
    names, seen_names = set(_QUOTED.findall(detail)), set(_QUOTED.findall(seen_detail))
    if category not in (seen_category, _GENERAL) or (names and seen_names and names.isdisjoint(seen_names)):
        return False
    words, seen_words = content_words(detail), content_words(seen_detail)
    if not words or not seen_words:
        return words == seen_words and category != _GENERAL
    # With no category to go by, a word or two in common proves nothing.
    needed = min(len(words), max(len(seen_words), 3 if category == _GENERAL else 0))
    return len(words & seen_words) >= _SIMILAR * needed


def _key(category: str, detail: str) -> str:
    return f"error:{category}:{' '.join(_PARTICULARS.sub(' ', detail).split())[:120]}"
