"""Ledger: old exchanges become one readable record, with no model needed."""

import itertools
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from strategraph._checks import check_count
from strategraph.compression.ledger_book import TITLE, Book, Entry, Request, tokens_for, write_requests
from strategraph.compression.recalling import trimmed_through
from strategraph.errors import CompressionError, ModelError
from strategraph.llm.tokens import MESSAGE_TOKENS, characters_within, text_tokens
from strategraph.log.exchanges import NOTE_HEADING, Exchange, message_text, size_of, split_tail
from strategraph.runtime.compression import CompressionContext
from strategraph.tools.references import may_hold_a_name

_AIM = 0.9  # Of the target: all that is kept is paid for again, uncached, after each compression.
_NOTE_SHARE = 0.85  # Of the aim, unless `max_tokens` is less. The latest exchanges get the rest.
_SMALLEST_NOTE = 150  # Below this it would be headings alone.
_DECISIONS_QUESTION = (
    "List the decisions made in this transcript and the reason for each, in a few short lines. "
    "Keep those from any earlier notes that still hold."
)


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """Keeps the latest exchanges, and folds the rest into a note that a colleague could take over from.

    The note is written from the log each time, not from the last note, so it does not decay.

    Args:
        max_tokens: The cap on the note, apart from the user's own words, which stay whole while there is room.
        decisions: Whether the retrieval model adds a short summary of the decisions made.
    """

    max_tokens: int = 6_000
    decisions: bool = False

    def __post_init__(self) -> None:
        check_count(100, max_tokens=self.max_tokens)

    @property
    def needs_model(self) -> bool:
        """Whether it calls the retrieval model."""
        return self.decisions

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
        return await self.within(ctx, exchanges, ctx.target)

    async def within(
        self, ctx: CompressionContext, exchanges: list[Exchange], target: int, quoted_ids: Collection[int] = ()
    ) -> list[Exchange | str]:
        """The same for a smaller target. `quoted_ids` are the requests that another note has whole."""
        book, aim = _book(ctx), int(target * _AIM)
        kept = [message for exchange in ctx.kept for message in exchange.messages]
        words = tokens_for(REQUESTS, out_of_view(book.requests, {*quoted_ids, *(message.id for message in kept)}))
        if words and words + _SMALLEST_NOTE <= target:
            aim = max(aim, words + _SMALLEST_NOTE)
            for_note = max(min(self.max_tokens + words, int(aim * _NOTE_SHARE)), words + _SMALLEST_NOTE)
        else:
            for_note = min(self.max_tokens + min(words, int(aim * REQUEST_SHARE)), int(aim * _NOTE_SHARE))
        older, tail = split_tail(exchanges, aim - for_note)
        if not size_of(older):
            return list(exchanges)
        heading = text_tokens(NOTE_HEADING) + MESSAGE_TOKENS
        least = min(_SMALLEST_NOTE, ctx.room or _SMALLEST_NOTE)
        tokens, cap = min(max(aim - size_of(tail), least), size_of(older)) - heading, self.max_tokens - heading
        shown = [*kept, *(message for exchange in tail for message in exchange.messages)]
        decisions = await _decisions(ctx, older, min(tokens, cap) // 4) if self.decisions else ""
        shown_ids, text = {*quoted_ids, *(message.id for message in shown)}, "\n".join(map(message_text, shown))
        return [write_note(book, tokens, cap, shown_ids, text, decisions), *tail]


def _book(ctx: CompressionContext) -> Book:
    """Cached, so that a long session is not read again from its start at each compression."""
    originals, book = ctx.originals, ctx.context.cache.get(Book)
    if book is None or len(book.entered) > len(originals) or not all(map(operator.is_, book.entered, originals)):
        book = ctx.context.cache[Book] = Book()  # Some were taken back or rewritten.
    trimmed = trimmed_through(ctx.context)
    for message in originals[len(book.entered) :]:
        book.enter(message)
        if message.origin == "summary" and message.role == "user" and message.id <= trimmed:
            book.summary = message  # All that is left of what it was written from.
    return book


async def _decisions(ctx: CompressionContext, older: list[Exchange], tokens: int) -> str:
    try:
        return await ctx.summarize(older, _DECISIONS_QUESTION, max(tokens, 150))
    except (CompressionError, ModelError) as error:
        ctx.report(f"The summary of decisions could not be brought up to date: {error}")
    notes = (e.messages[0].content for e in older if e.messages[0].content.startswith(NOTE_HEADING + TITLE))
    opening = next(notes, "").partition(f"\n{REQUESTS}\n")[0]  # A user's words may have any heading in them.
    return opening.partition(f"\n{DECISIONS}\n")[2].partition("\n## ")[0]


DECISIONS = "## Decisions"
REQUESTS = "## Earlier requests"
_FROM_NODES = "## Earlier messages from the program"
_NAMES = "## Names in play, each after a message that has it"
_LINE_TOKENS = 6
_NAME_SHARE = 0.3  # The least that the names get. They also get what the other sections leave.
_NODE_SHARE = 0.3
REQUEST_SHARE = 0.6  # The least that the requests get, where they cannot all be whole.


@dataclass
class _Section:
    """Takes entries, the most valuable first, and shows them in the order in which they happened."""

    heading: str
    share: float
    waiting: list[Entry]
    inline: bool = False
    taken: list[Entry] = field(default_factory=list)

    def take(self, tokens: float, first_may_cost: float = 0) -> int:
        spent = 0
        while self.waiting:
            cost = text_tokens(self.waiting[0].text) + _LINE_TOKENS
            cost += 0 if self.taken else text_tokens(self.heading) + 2
            if spent + cost > (tokens if self.taken else max(tokens, first_may_cost)):
                break
            spent += cost
            self.taken.append(self.waiting.pop(0))
        return spent

    def lines(self) -> list[str]:
        entries = sorted(self.taken, key=lambda entry: entry.id)
        if self.inline and entries:
            return [self.heading, ", ".join(f"{entry.text} (m{entry.id})" for entry in entries)]
        lines = [f"- m{entry.id} {entry.text}" for entry in entries]
        return [self.heading, *lines] if lines else []


def write_note(
    book: Book, tokens: int, cap: int, shown_ids: Collection[int], shown_text: str, decisions: str = ""
) -> str:
    """The user's requests have first call on `tokens`, and all else stays within `cap`.

    What is still in view, by `shown_ids` and `shown_text`, is not repeated.
    """
    requests = out_of_view(book.requests, shown_ids)
    needed, room = tokens_for(REQUESTS, requests), tokens - text_tokens(TITLE) - 2
    if needed <= room:
        budget = min(cap, tokens - needed)
        shown_text = "\n".join([shown_text, *(request.text for request in requests)])
    else:
        budget = min(cap, int(tokens * (1 - REQUEST_SHARE)))
    limit = budget
    while True:
        opening, rest = _draft(book, budget, shown_ids, shown_text, decisions)
        spent = text_tokens("\n".join([*opening, *rest]))  # The parts' estimates need not add up exactly.
        if spent <= limit or budget <= 0:
            break
        budget -= spent - limit + 10
    return "\n".join(
        [*opening, *write_requests(REQUESTS, requests, needed if needed <= room else tokens - spent), *rest]
    )


def out_of_view(requests: Iterable[Request], shown_ids: Collection[int]) -> list[Request]:
    """In order. Of those that say the same, the latest stands for all."""
    distinct = {(request.message.content, request.message.images): request for request in requests}.values()
    return sorted((each for each in distinct if each.message.id not in shown_ids), key=lambda each: each.message.id)


def _draft(
    book: Book, tokens: int, shown_ids: Collection[int], shown_text: str, decisions: str
) -> tuple[list[str], list[str]]:
    """The lines before the requests, and those after them."""
    opening = [TITLE]
    if book.summary:
        opening += [f"## An earlier summary ({book.summary.handle})", _start(message_text(book.summary), tokens // 3)]
    if decisions:
        opening += [DECISIONS, _start(decisions, tokens // 4)]
    from_nodes = write_requests(_FROM_NODES, out_of_view(book.from_nodes, shown_ids), int(tokens * _NODE_SHARE))
    lines = [*opening, *from_nodes]
    room = left = tokens - text_tokens("\n".join([*lines, _NAMES] if book.names else lines))
    sections = _sections(book, shown_ids)
    for section in sections:
        spare = left - _NAME_SHARE * room if book.names else left
        left -= section.take(min(section.share * room, spare), first_may_cost=spare)
    written = "\n".join([shown_text, *lines, *(line for section in sections for line in section.lines())])
    names, spent = _names(book, left, written)
    left -= spent
    for section in sections:
        left -= section.take(left)
    return opening, [*from_nodes, *(line for section in sections for line in section.lines()), *names]


def _sections(book: Book, shown_ids: Collection[int]) -> list[_Section]:
    def latest(entries: Iterable[Entry]) -> list[Entry]:
        distinct = {entry.text: entry for entry in entries}.values()
        return sorted((entry for entry in distinct if entry.id not in shown_ids), key=lambda entry: -entry.id)

    def files(paths: dict[str, int], skip: Collection[str] = ()) -> list[Entry]:
        return [Entry(message_id, path) for path, message_id in reversed(paths.items()) if path not in skip]

    conclusions = latest(book.conclusions)
    by_worth = sorted(enumerate(conclusions), key=lambda aged: -aged[1].weight / (aged[0] + 4) ** 0.3)
    errors = latest(book.open_errors.values())[:5]
    return [
        _Section("## What the agent concluded", 0.14, [entry for _, entry in by_worth]),
        _Section("## Files changed", 0.08, files(book.changed), inline=True),
        _Section("## Files read", 0.07, files(book.read, skip=book.changed), inline=True),
        _Section("## Errors not seen to be fixed", 0.07, errors),
        _Section("## Latest commands and calls", 0.08, [entry for entry in latest(book.calls) if entry not in errors]),
    ]


def _names(book: Book, tokens: int, written: str) -> tuple[list[str], int]:
    chosen: dict[str, int] = {}
    handles: set[int] = set()
    spent, listed = 0, ""
    written = " ".join(filter(may_hold_a_name, set(written.split())))  # This is far less to search.
    for name in book.ranked_names(max(tokens, 0)):
        if name in listed or name in written:
            continue
        ids = book.names[name].ids
        message_id = next((each for each in ids if each in handles), ids[0])  # A handle already listed is free.
        covered = chosen.keys() & _parts(name)
        cost = text_tokens(f" {name}") + (0 if message_id in handles else _LINE_TOKENS)
        cost -= sum(text_tokens(f" {other}") for other in covered)
        if spent + cost > tokens:
            break
        for other in covered:
            del chosen[other]
        chosen[name] = message_id
        handles.add(message_id)
        spent, listed = spent + cost, f"{listed} {name}"
    groups: dict[int, list[str]] = {}
    for name, message_id in chosen.items():
        groups.setdefault(message_id, []).append(name)
    lines = [f"m{message_id}: {' '.join(names)}" for message_id, names in sorted(groups.items())]
    return ([_NAMES, *lines] if lines else []), spent


def _parts(name: str) -> set[str]:
    """The shorter names inside a dotted name or a path."""
    cuts = [-1, *(found.start() for found in re.finditer("[./]", name)), len(name)]
    return {name[start + 1 : end] for start, end in itertools.combinations(cuts, 2)}


def _start(text: str, tokens: int) -> str:
    """Headings are demoted, so that the ledger's own stay apart."""
    length = characters_within(text, tokens)
    return f"\n{text[:length]}".replace("\n#", "\n###")[1:] + ("" if length == len(text) else " …")
