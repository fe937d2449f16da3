"""The line of a text that shows why a search found it."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from strategraph._text import well_formed
from strategraph.stores.words import Term, is_unspaced, plain

_WIDTH, _LEAD = 200, 50
_BLOCK = 32
_MOST_TERMS, _MOST_PLACES_A_TERM = 6, 20


def snippet(text: str, terms: Sequence[Term]) -> str:
    """About 200 characters, from where the most telling terms stand together."""
    line = " ".join(text.split())
    start = max(0, min(_best_place(line, terms) - _LEAD, len(line) - _WIDTH)) if len(line) > _WIDTH else 0
    if start and (space := line.find(" ", start - 1, start + _LEAD // 2)) >= 0:
        start = space + 1
    end = start + _WIDTH
    return well_formed(("…" if start else "") + line[start:end] + ("…" if end < len(line) else ""))


def _best_place(line: str, terms: Sequence[Term]) -> int:
    cased = plain(line)
    folded = cased.casefold()
    places: list[tuple[int, int]] = []
    weights: list[float] = []
    for term in sorted(terms, key=_length, reverse=True):
        if found := list(itertools.islice(_places(term, cased, folded), _MOST_PLACES_A_TERM)):
            places += ((place, len(weights)) for place in found)
            weights.append(_length(term) / len(found))  # A long word that the text has once says more than "the".
            if len(weights) == _MOST_TERMS:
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
        if (length := len(plain(line[start : start + _BLOCK]))) > place:
            return start + place * _BLOCK // length
        place -= length
    return len(line)


def _length(term: Term) -> int:
    return sum(map(len, term.spellings[0]))


def _places(term: Term, cased: str, folded: str) -> Iterator[int]:
    for found in re.finditer(r"[\W_]*".join(map(re.escape, term.spellings[0])), folded):
        if _is_edge(cased, found.start()) and _is_edge(cased, found.end()):
            yield found.start()


def _is_edge(text: str, place: int) -> bool:
    pair = text[max(place - 1, 0) : place + 1]
    return len(pair) < 2 or not pair.isalnum() or pair[1].isupper() or any(map(is_unspaced, pair))
