"""Small text helpers shared by every layer."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no encoder, database or provider accepts."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot steer a terminal."""
    escaped = text.replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), well_formed(escaped))


def one_line(text: str, limit: int) -> str:
    """Collapse white space and shorten to `limit` characters."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 1] + "…"


def printable_line(text: str, limit: int = 600) -> str:
    return printable(one_line(text, limit))


def head_and_tail(text: str, length: int) -> str:
    """For scanning a text that may be huge: at most `length` characters of each end."""
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"


def first_few(names: Sequence[str], count: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(names[:count]) + (f" and {len(names) - count:,} more" if len(names) > count else "")


def shared_start(earlier: Sequence[object], later: Sequence[object]) -> int:
    """How many lines or messages at the start are the same."""
    if later[: len(earlier)] == earlier:
        return len(earlier)
    return next((n for n, (old, new) in enumerate(zip(earlier, later, strict=False)) if old != new), len(later))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closest(name: object, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` is most likely a slip for, if any is near."""
    by_folded = {option.lower(): option for option in known}
    close = difflib.get_close_matches(str(name).lower(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence naming the closest of `known`, or else all of them."""
    options = list(known)
    if meant := closest(name, options):
        return f"Did you mean {meant!r}?"
    return f"Choose from: {', '.join(options)}." if options else "There are none."
