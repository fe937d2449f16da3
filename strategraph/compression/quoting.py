"""Quoting the user's words in a note: whole while they fit, and else cut where it hurts least."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from strategraph.llm.attachments import listed
from strategraph.llm.messages import Message
from strategraph.llm.tokens import text_tokens
from strategraph.log.excerpts import even_cap, excerpt, what_fits

_LINE_TOKENS = 4
_REST_TOKENS = 35
_SHORTEST_CUT = 200  # Sooner than cut every request to less, some are left out.


@dataclass(frozen=True, slots=True)
class Quote:
    """A message as a note gives it."""

    message: Message
    text: str
    """With its handle."""
    tokens: int


def quoted(message: Message, tokens: int | None = None) -> Quote:
    """Whole, or its head and tail if it has more than about `tokens`."""
    words, pictures = message.content, ""
    if message.images:
        pictures = f'[{listed(message.images)}. To see: recall(handle="{message.handle}")]'
    if tokens is not None:
        alone = Message("user", words, id=message.id)
        if shown := what_fits(alone, tokens - text_tokens(pictures) - 3 * _LINE_TOKENS):
            words = excerpt(alone, shown).content
    if "\n" in words:  # Or its lines would pass for the note's own.
        words = f"<message>\n{words}\n</message>"
    text = " ".join(filter(None, (message.handle, words, pictures)))
    return Quote(message, text, text_tokens(text) + _LINE_TOKENS)


def tokens_for(heading: str, requests: Sequence[Quote]) -> int:
    """What it takes to give them all whole."""
    return text_tokens(heading) + sum(request.tokens for request in requests) if requests else 0


def write_requests(heading: str, requests: Sequence[Quote], tokens: int) -> list[str]:
    """The lines of a section. If it cannot be whole, the longest are cut first, and then the middle ones go."""
    if tokens_for(heading, requests) <= tokens or not requests:
        return [heading, *(f"- {request.text}" for request in requests)] if requests else []
    left = tokens - text_tokens(heading) - _REST_TOKENS
    cap = max(even_cap([request.tokens for request in requests], left), min(_SHORTEST_CUT, left // 2))
    # The first requests set the terms, and the last say what is going on.
    from_both_ends = [request for pair in zip(requests, reversed(requests), strict=True) for request in pair]
    taken: dict[int, str] = {}
    for request in from_both_ends[: len(requests)]:
        fitted = request if request.tokens <= cap else quoted(request.message, cap)
        if (left := left - fitted.tokens) < 0:
            break
        taken[request.message.id] = fitted.text
    lines = [heading, *(f"- {text}" for _, text in sorted(taken.items()))]
    if rest := [request.message.handle for request in requests if request.message.id not in taken]:
        which = f"{rest[0]} is" if len(rest) == 1 else f"Others, from {rest[0]} to {rest[-1]}, are"
        lines.append(f"- {which} not shown. Search for {'it' if len(rest) == 1 else 'them'} with recall.")
    return lines


def out_of_view(requests: Iterable[Quote], shown_ids: Collection[int]) -> list[Quote]:
    """In order. Of those that say the same, the latest stands for all."""
    distinct = {(request.message.content, request.message.images): request for request in requests}.values()
    return sorted((each for each in distinct if each.message.id not in shown_ids), key=lambda each: each.message.id)
