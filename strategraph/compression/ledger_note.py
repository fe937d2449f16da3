"""Writing a Book out as a note that stays within a size."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from strategraph.compression.ledger_book import TITLE, Book, Entry
from strategraph.compression.ledger_requests import Request, tokens_for, write_requests
from strategraph.llm.tokens import characters_within, text_tokens
from strategraph.log.exchanges import message_text
from strategraph.tools.references import may_hold_a_name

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
