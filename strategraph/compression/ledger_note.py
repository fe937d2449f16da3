"""Writing a Book out as a note that stays within a size."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from strategraph.compression.exchange import message_text
from strategraph.compression.ledger_book import TITLE, Book, Entry
from strategraph.llm.tokens import characters_within, text_tokens
from strategraph.runtime.references import may_hold_a_name

DECISIONS = "## Decisions"
_NAMES = "## Names in play, each after a message that has it"
_LINE_TOKENS = 6
_NAME_SHARE = 0.3  # The least that the names get. They also get what the other sections leave.


@dataclass
class _Section:
    """Takes entries, the most valuable first, and shows them in the order in which they happened."""

    heading: str
    share: float
    waiting: list[Entry]
    inline: bool = False
    counts_rest: bool = False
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
        if self.counts_rest and (rest := [entry.id for entry in self.waiting]):
            lines.append(f"- Others, from m{min(rest)} to m{max(rest)}, are not shown. Search for them with recall.")
        return [self.heading, *lines] if lines else []


def write_note(book: Book, tokens: int, shown_ids: Collection[int], shown_text: str, decisions: str = "") -> str:
    """What is still in view, by `shown_ids` and `shown_text`, is not repeated."""
    budget = tokens
    while True:
        note = _draft(book, budget, shown_ids, shown_text, decisions)
        excess = text_tokens(note) - tokens  # The parts' estimates need not add up exactly.
        if excess <= 0 or budget <= 0:
            return note
        budget -= excess + 10


def _draft(book: Book, tokens: int, shown_ids: Collection[int], shown_text: str, decisions: str) -> str:
    lines = [TITLE]
    if book.summary:
        lines += [f"## An earlier summary ({book.summary.handle})", _start(message_text(book.summary), tokens // 3)]
    if decisions:
        lines += [DECISIONS, _start(decisions, tokens // 4)]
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
    return "\n".join([*lines, *(line for section in sections for line in section.lines()), *names])


def _sections(book: Book, shown_ids: Collection[int]) -> list[_Section]:
    def latest(entries: Iterable[Entry]) -> list[Entry]:
        distinct = {entry.text: entry for entry in entries}.values()
        return sorted((entry for entry in distinct if entry.id not in shown_ids), key=lambda entry: -entry.id)

    def files(paths: dict[str, int], skip: Collection[str] = ()) -> list[Entry]:
        return [Entry(message_id, path) for path, message_id in reversed(paths.items()) if path not in skip]

    conclusions = latest(book.conclusions)
    by_worth = sorted(enumerate(conclusions), key=lambda aged: -aged[1].weight / (aged[0] + 4) ** 0.3)
    requests = latest(book.requests)
    # The first requests set the terms, and the last say what is going on.
    from_both_ends = [entry for pair in zip(reversed(requests), requests, strict=True) for entry in pair]
    errors = latest(book.open_errors.values())[:5]
    return [
        _Section("## Earlier requests", 0.3, from_both_ends[: len(requests)], counts_rest=True),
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
