"""Recognising an error in text, and telling whether two are the same kind of trouble."""

import re

from strategraph.memory.words import content_words

_NAMED = re.compile(
    r"\b([A-Z][A-Za-z0-9]{0,60}(?:Error|Exception)|E(?:NOENT|ACCES|PERM|EXIST|PIPE|[A-Z]{2,8}(?:USE|REFUSED|RESET|OUT))"
    r"|(?<=error\[)E\d{4}|(?<=error )(?:TS|CS)\d{4})\b\]?:?([^\n]{0,300})"
)
_UNNAMED = re.compile(r"(?i)\b(?:error|fatal|panic)\s?:([^\n]{1,300})")
_PARTICULARS = re.compile(r"\S*[/\\]\S*|\b0x[0-9a-f]+\b|\b\d+\b")
_GENERAL = "general"
_SCANNED = 8_000
_SIMILAR = 0.6


def errors_in(text: str) -> list[str]:
    """A key such as "error:TypeError:..." for each error that the text reports."""
    ends = text if len(text) <= 2 * _SCANNED else f"{text[:_SCANNED]}\n{text[-_SCANNED:]}"
    found = _NAMED.findall(ends) or [(_GENERAL, detail) for detail in _UNNAMED.findall(ends)]
    return list(dict.fromkeys(_key(category, detail) for category, detail in found))[-20:]


def error_key(text: str) -> str:
    """For text that is known to be about an error."""
    return next(iter(errors_in(text)), None) or _key(_GENERAL, text[:300])


def are_similar(one: str, other: str) -> bool:
    """The same category, and most of the shorter message's words. Paths and numbers do not count."""
    (_, category, detail), (_, other_category, other_detail) = one.split(":", 2), other.split(":", 2)
    if category != other_category:
        return False
    words, other_words = content_words(detail), content_words(other_detail)
    if not words or not other_words:
        return words == other_words and category != _GENERAL
    return len(words & other_words) >= _SIMILAR * min(len(words), len(other_words))


def _key(category: str, detail: str) -> str:
    return f"error:{category}:{' '.join(_PARTICULARS.sub(' ', detail).split())[:120]}"
