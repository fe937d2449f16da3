"""What search means in every store: the text that is searched, its tokens, the best matches and their snippets.

Stores index these tokens as they are, so a database's own tokeniser plays no part. A change to the tokens needs
stored indexes rebuilt.
"""

import bisect
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from strategraph._text import well_formed
from strategraph._words import HAN, KATAKANA, SOUTHEAST_ASIAN, UNSPACED
from strategraph.log.events import Data, Event
from strategraph.log.store import Hit

Term = tuple[tuple[str, ...], ...]
"""One word of a query, as its spellings. A text has it if it has the tokens of any spelling, in a row."""


@dataclass(frozen=True)
class Query:
    """`terms` are the words to find together; `loose` are those to find singly if no text has them all."""

    terms: tuple[Term, ...]
    loose: tuple[Term, ...]


# What is searched

# These repeat other messages or memory entries, so a search would find copies, forgotten entries and itself.
_UNSEARCHED_ORIGINS = ("prompt", "memory", "summary", "repair")
_UNSEARCHED_TOOLS = ("memory_write", "memory_forget", "search_events", "recall")


def searched_text(message: Data) -> str:
    """What a search sees of a message event's data: the content, and each call's name and argument values."""
    if message.get("origin") in _UNSEARCHED_ORIGINS:
        return ""
    parts = [message.get("content")]
    for call in message.get("tool_calls") or ():
        if isinstance(call, dict) and call.get("name") not in _UNSEARCHED_TOOLS:
            parts += call.get("name"), _decoded(call.get("arguments"))
    return "\n".join(_values(parts))


def _decoded(arguments: Any) -> Any:
    try:
        return json.loads(arguments)
    except (TypeError, ValueError, RecursionError):  # A model's broken JSON is searched as it was written.
        return arguments


def _values(tree: Any) -> Iterator[str]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None and value != "":
            yield str(value)


# Tokens

_MOST_TERMS = 32
_MOST_QUERY_CHARACTERS = 2_000
_MOST_TOKENS_A_TERM = 16
_LONGEST_TOKEN = 64
_HANGUL = "\uac00-\ud7a3"  # Korean has spaces, but joins its particles to the word before.
# Each character of these is a token, so a phrase finds any stretch of them, however short.
_is_unspaced = re.compile(f"[{UNSPACED}{_HANGUL}]").match
_TERM = re.compile(rf"[{UNSPACED}{_HANGUL}]+|[^\s{UNSPACED}{_HANGUL}]+")
# Likely words of a sentence without spaces. Hiragana is mostly grammar.
_PIECE = re.compile(f"(?=((?<![{KATAKANA}])[{KATAKANA}]{{2,}}|[{HAN}{_HANGUL}]{{2}}|[{SOUTHEAST_ASIAN}]{{4}}))")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINERS = "_./\\-:@'\u2019"


class _Table(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = replacement = self._rule(chr(code))
        return replacement


def _plain_character(character: str) -> str:
    if "\u0300" <= character <= "\u036f" or "\ufe00" <= character <= "\ufe0f":  # Accents and variation selectors.
        return ""
    return character if len(character.casefold()) == 1 else character.casefold()


def _in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


_PLAIN = _Table(_plain_character)
_TOKENS = _Table(lambda c: " " if not _in_word(c) else f" {c} " if _is_unspaced(c) else c)
_TERMS = _Table(lambda c: c if _in_word(c) or c in _JOINERS else " ")


def _plain_text(text: str) -> str:
    """Without accents, ligatures and width variants. Case is kept, and folding it will not change the length."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_PLAIN))


def tokens(text: str) -> list[str]:
    """What to index: the words in order with camelCase taken apart, then each camelCase name whole."""
    parts, wholes = _split(_plain_text(text))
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


def parse_query(text: str) -> Query:
    """Any text as plain words. A path or a name such as `pve-01` is one word."""
    words = _TERM.findall(_plain_text(text.lstrip()[:_MOST_QUERY_CHARACTERS]).translate(_TERMS))
    pieces = [piece for word in words for piece in _PIECE.findall(word)]
    return Query(_terms(words), _terms(words + pieces))


def _terms(words: list[str]) -> tuple[Term, ...]:
    terms = []
    for word in words:
        unsplit = [token[:_LONGEST_TOKEN] for token in word.translate(_TOKENS).casefold().split()]
        if unsplit:
            spellings = (tuple(spelling[:_MOST_TOKENS_A_TERM]) for spelling in (_split(word)[0], unsplit))
            terms.append(tuple(dict.fromkeys(spellings)))
    return tuple(dict.fromkeys(terms))[:_MOST_TERMS]


# The best matches

# BM25 costs time for each text that it scores, and reads the whole list of texts of each word that it weighs.
MOST_RANKED = 1_000
_MOST_WEIGHED = 4


class Matcher(Protocol):
    """A database's index, narrowed to the texts that one search covers. A newer text has a higher number."""

    def newest(self, terms: Sequence[Term], count: int) -> list[int]:
        """The newest texts that have all the terms."""

    def rarest_first(self, terms: Sequence[Term]) -> list[Term]:
        """It may leave out those that no text has."""

    def scores(self, terms: Sequence[Term], numbers: Collection[int], has_all: bool) -> list[tuple[float, int]]:
        """Each text's BM25, with its number. `has_all` says that each of them has every term."""


def best(matcher: Matcher, query: Query, limit: int) -> list[int]:
    """The numbers of the best texts, the best first. Of equals, the newer comes first."""
    if not query.terms or limit <= 0:
        return []
    most = min(max(MOST_RANKED, limit), 2**31)
    candidates = set(matcher.newest(query.terms, most))
    if has_all := bool(candidates):
        few = len(query.terms) <= _MOST_WEIGHED
        weighed = list(query.terms) if few else matcher.rarest_first(query.terms)[:_MOST_WEIGHED]
    else:
        weighed = []
        # Rarest first, so that the many texts with a common word do not push out the few with a telling one.
        for term in matcher.rarest_first(query.loose):
            if len(weighed) >= _MOST_WEIGHED and len(candidates) >= limit:
                break
            if len(candidates) >= most:
                weighed.append(term)
            elif found := matcher.newest([term], most - len(candidates)):
                candidates.update(found)
                weighed.append(term)
    scored = matcher.scores(weighed, candidates, has_all) if candidates else []
    return [number for _, number in sorted(scored, reverse=True)[:limit]]


# Snippets

_WIDTH, _LEAD = 200, 50
_BLOCK = 32
_MOST_TERMS_A_SNIPPET, _MOST_PLACES_A_TERM = 6, 20


def hit(event: Event, query: Query) -> Hit:
    data = event.data
    line = _snippet(searched_text(data), query.loose)
    return Hit(event.session, event.seq, f"m{data.get('id', 0)}", data.get("role", ""), event.time, line)


def _snippet(text: str, terms: Sequence[Term]) -> str:
    """About 200 characters, from where the most telling terms stand together."""
    line = " ".join(text.split())
    start = max(0, min(_best_place(line, terms) - _LEAD, len(line) - _WIDTH)) if len(line) > _WIDTH else 0
    if start and (space := line.find(" ", start - 1, start + _LEAD // 2)) >= 0:
        start = space + 1
    end = start + _WIDTH
    return well_formed(("…" if start else "") + line[start:end] + ("…" if end < len(line) else ""))


def _best_place(line: str, terms: Sequence[Term]) -> int:
    cased = _plain_text(line)
    folded = cased.casefold()
    places: list[tuple[int, int]] = []
    weights: list[float] = []
    for term in sorted(terms, key=_length, reverse=True):
        if found := list(itertools.islice(_places(term, cased, folded), _MOST_PLACES_A_TERM)):
            places += ((place, len(weights)) for place in found)
            weights.append(_length(term) / len(found))  # A long word that the text has once says more than "the".
            if len(weights) == _MOST_TERMS_A_SNIPPET:
                break
    places.sort()

    def worth(first: int) -> float:
        end = bisect.bisect(places, (places[first][0] + _WIDTH // 2, 0))
        return sum(weights[n] for n in {n for _, n in places[first:end]})

    place = places[max(range(len(places)), key=worth)][0] if places else 0
    if len(cased) == len(line):
        return place
    # Dropping accents and spelling out ligatures has moved the text, so count back to the original.
    for start in range(0, len(line), _BLOCK):
        if (length := len(_plain_text(line[start : start + _BLOCK]))) > place:
            return start + place * _BLOCK // length
        place -= length
    return len(line)


def _length(term: Term) -> int:
    return sum(map(len, term[0]))


def _places(term: Term, cased: str, folded: str) -> Iterator[int]:
    for found in re.finditer(r"[\W_]*".join(map(re.escape, term[0])), folded):
        if _is_edge(cased, found.start()) and _is_edge(cased, found.end()):
            yield found.start()


def _is_edge(text: str, place: int) -> bool:
    pair = text[max(place - 1, 0) : place + 1]
    return len(pair) < 2 or not pair.isalnum() or pair[1].isupper() or any(map(_is_unspaced, pair))
