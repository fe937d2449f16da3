"""What a word is, for search. Stores index these tokens as they are, so a database's own tokeniser plays no part.

A change to the tokens needs a migration that has stored indexes rebuilt.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

MOST_TERMS = 32
_MOST_QUERY_CHARACTERS = 2_000
_MOST_TOKENS_A_TERM = 16
_LONGEST_TOKEN = 64
_HIRAGANA, _KATAKANA, _SOUTH_EAST_ASIAN = (
    "\u3041-\u309f",
    "\u30a1-\u30fa\u30fc-\u30ff",
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff",
)
_HAN_AND_HANGUL = "\u3005-\u3007\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
# Each character of these is a token, so a phrase finds any stretch of them, however short.
_UNSPACED = _HIRAGANA + _KATAKANA + _SOUTH_EAST_ASIAN + _HAN_AND_HANGUL
is_unspaced = re.compile(f"[{_UNSPACED}]").match
_TERM = re.compile(rf"[{_UNSPACED}]+|[^\s{_UNSPACED}]+")
# Likely words of a sentence without spaces. Hiragana is mostly grammar.
_PIECE = re.compile(
    f"(?=((?<![{_KATAKANA}])[{_KATAKANA}]{{2,}}|[{_HAN_AND_HANGUL}]{{2}}|[{_SOUTH_EAST_ASIAN}]{{4}}))",
)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINERS = "_./\\-:@'\u2019"


@dataclass(frozen=True)
class Term:
    """One word of a query. A text has it if it has the tokens of any spelling, in a row."""

    spellings: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Query:
    """`terms` are the words to find together; `loose` are those to find singly if no text has them all."""

    terms: tuple[Term, ...]
    loose: tuple[Term, ...]


class _Table(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = replacement = self._rule(chr(code))
        return replacement


def _plain(character: str) -> str:
    if "\u0300" <= character <= "\u036f" or "\ufe00" <= character <= "\ufe0f":  # Accents and variation selectors.
        return ""
    return character if len(character.casefold()) == 1 else character.casefold()


def _in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


_PLAIN = _Table(_plain)
_TOKENS = _Table(lambda c: " " if not _in_word(c) else f" {c} " if is_unspaced(c) else c)
_TERMS = _Table(lambda c: c if _in_word(c) or c in _JOINERS else " ")


def plain(text: str) -> str:
    """Without accents, ligatures and width variants. Case is kept, and folding it will not change the length."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_PLAIN))


def tokens(text: str) -> list[str]:
    """What to index: the words in order with camelCase taken apart, then each camelCase name whole."""
    parts, wholes = _split(plain(text))
    return parts + wholes


def _split(text: str) -> tuple[list[str], list[str]]:
    parts: list[str] = []
    wholes: list[str] = []
    for word in text.translate(_TOKENS).split():
        if len(word) > _LONGEST_TOKEN:
            parts.append(word[:_LONGEST_TOKEN].casefold())
        elif word.islower() or len(humps := _HUMP.split(word)) == 1:
            parts.append(word.casefold())
        else:
            parts += map(str.casefold, humps)
            wholes.append(word.casefold())
    return parts, wholes


def parse(text: str) -> Query:
    """Any text as plain words. A path or a name such as `pve-01` is one word."""
    words = _TERM.findall(plain(text.lstrip()[:_MOST_QUERY_CHARACTERS]).translate(_TERMS))
    pieces = [piece for word in words for piece in _PIECE.findall(word)]
    return Query(_terms(words), _terms(words + pieces))


def _terms(words: list[str]) -> tuple[Term, ...]:
    terms = []
    for word in words:
        unsplit = [token[:_LONGEST_TOKEN] for token in word.translate(_TOKENS).casefold().split()]
        if unsplit:
            spellings = (tuple(spelling[:_MOST_TOKENS_A_TERM]) for spelling in (_split(word)[0], unsplit))
            terms.append(Term(tuple(dict.fromkeys(spellings))))
    return tuple(dict.fromkeys(terms))[:MOST_TERMS]
