"""Writing a Book out as a note that stays within a size."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from strategraph.compression.exchange import message_text
from strategraph.compression.ledger_book import TITLE, Book, Entry
from strategraph.llm.tokens import characters_within, text_tokens

DECISIONS = "## Decisions"
_INTRODUCTION = "Handles such as m12 can be read in full with the recall tool."
_NAMES = "## Names in play, by the message that last had them"
_LINE_TOKENS = 6
_NAME_SHARE = 0.3  # The least that the names get. They also get what the other sections leave.


@dataclass
class _Section:
    """Takes entries, the most valuable first, and shows them in the order in which they happened."""

    heading: str
    share: float
    waiting: list[Entry]
    inline: bool = False
    taken: list[Entry] = field(default_factory=list)

    def take(self, tokens: float) -> int:
        spent = 0
        while self.waiting:
            cost = text_tokens(self.waiting[0].text) + _LINE_TOKENS
            cost += 0 if self.taken else text_tokens(self.heading) + 2
            if spent + cost > tokens:
                break
            spent += cost
            self.taken.append(self.waiting.pop(0))
        return spent

    def lines(self) -> list[str]:
        entries = sorted(self.taken, key=lambda entry: entry.id)
        if self.inline and entries:
            return [self.heading, ", ".join(f"{entry.text} (m{entry.id})" for entry in entries)]
        return [self.heading, *(f"- m{entry.id} {entry.text}" for entry in entries)] if entries else []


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
    lines = [TITLE, _INTRODUCTION]
    if book.summary:
        lines += [f"## An earlier summary ({book.summary.handle})", _start(message_text(book.summary), tokens // 3)]
    if decisions:
        lines += [DECISIONS, _start(decisions, tokens // 4)]
    room = left = tokens - text_tokens("\n".join([*lines, _NAMES]))
    sections = _sections(book, shown_ids)
    for section in sections:
        left -= section.take(min(section.share * room, left - _NAME_SHARE * room))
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
    errors = latest(book.open_errors.values())[:5]
    return [
        _Section("## Earlier requests", 0.3, latest(book.requests)),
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
    for name in book.ranked_names(max(tokens, 0)):
        if name in listed or name in written:
            continue
        message_id = book.names[name].id
        covered = [other for other in chosen if other in name]
        cost = text_tokens(f" {name}") + (0 if message_id in handles else _LINE_TOKENS)
        cost -= sum(chosen[other] for other in covered)
        if spent + cost > tokens:
            break
        for other in covered:
            del chosen[other]
        chosen[name] = text_tokens(f" {name}")
        handles.add(message_id)
        spent, listed = spent + cost, f"{listed} {name}"
    groups: dict[int, list[str]] = {}
    for name in chosen:
        groups.setdefault(book.names[name].id, []).append(name)
    lines = [f"m{message_id}: {' '.join(names)}" for message_id, names in sorted(groups.items())]
    return ([_NAMES, *lines] if lines else []), spent


def _start(text: str, tokens: int) -> str:
    """Headings are demoted, so that the ledger's own stay apart."""
    length = characters_within(text, tokens)
    return f"\n{text[:length]}".replace("\n#", "\n###")[1:] + ("" if length == len(text) else " …")
