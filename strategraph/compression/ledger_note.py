"""Writing a Book out as a note: which entries get the room."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from strategraph.compression.ledger_book import TITLE, Book, Entry
from strategraph.compression.quoting import out_of_view, tokens_for, write_requests
from strategraph.llm.messages import Message
from strategraph.llm.tokens import characters_within, text_tokens
from strategraph.log.exchanges import message_text

DECISIONS = "## Decisions"
REQUESTS = "## Earlier requests"
_FROM_NODES = "## Earlier messages from the program"
_NAMES = "## Names in play, each after a message that has it"
_LINE_TOKENS = 6
_LEAST_FOR_NAMES, _MOST_FOR_NAMES = 0.1, 0.25  # They get more only where the other sections leave it.
_OUTPUT_SHARE = 0.3
_LONGEST_REMARK = 200  # A node's message of more tokens is taken for a program's output.
REQUEST_SHARE = 0.6  # The least that the requests get, where they cannot all be whole.
_LEAST_NEW = 0.4  # Of a conclusion's words, or it waits until the others have had their turn.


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


@dataclass(frozen=True)
class Contents:
    """What a note is written from. What is still in view, by `shown_ids` and `shown_text`, is not repeated."""

    book: Book
    shown_ids: Collection[int]
    whole_ids: Collection[int]
    """Of those, the messages that are in view just as the log has them."""
    shown_text: str
    summaries: Sequence[Message]
    """Other notes to carry on."""
    decisions: str = ""
    only_exact: bool = False
    """Whether to leave out what a model would tell better: conclusions, what was read, and names."""


def write_note(contents: Contents, tokens: int, cap: int) -> str:
    """The user's requests have first call on `tokens`, and all else stays within `cap`."""
    requests, shown_text = out_of_view(contents.book.requests, contents.shown_ids), contents.shown_text
    needed, room = tokens_for(REQUESTS, requests), tokens - text_tokens(TITLE) - 2
    if needed <= room:
        budget = min(cap, tokens - needed)
        shown_text = "\n".join([shown_text, *(request.text for request in requests)])
    else:
        budget = min(cap, int(tokens * (1 - REQUEST_SHARE)))
    limit = budget
    while True:
        opening, rest = _draft(contents, budget, shown_text)
        spent = text_tokens("\n".join([*opening, *rest]))  # The parts' estimates need not add up exactly.
        if spent <= limit or budget <= 0:
            break
        budget -= spent - limit + 10
    return "\n".join(
        [*opening, *write_requests(REQUESTS, requests, needed if needed <= room else tokens - spent), *rest]
    )


def _draft(contents: Contents, tokens: int, shown_text: str) -> tuple[list[str], list[str]]:
    """The lines before the requests, and those after them."""
    book, opening = contents.book, [TITLE]
    for summary in contents.summaries:
        share = tokens // 2 // len(contents.summaries)
        opening += [f"## An earlier summary ({summary.handle})", _start(message_text(summary), share)]
    if contents.decisions:
        opening += [DECISIONS, _start(contents.decisions, tokens // 4)]
    from_nodes = out_of_view(book.from_nodes, contents.shown_ids)
    # The short ones are instructions, or a user's words that a node has brought.
    remarks = tokens_for(_FROM_NODES, [each for each in from_nodes if each.tokens <= _LONGEST_REMARK])
    rest = write_requests(_FROM_NODES, from_nodes, int(min(tokens * _OUTPUT_SHARE + remarks, tokens * REQUEST_SHARE)))
    has_names = bool(book.names) and not contents.only_exact
    room = tokens - text_tokens("\n".join([*opening, *rest, *[_NAMES] * has_names]))
    for_names = int(room * _LEAST_FOR_NAMES) * has_names
    sections, left = _sections(contents, room), room - for_names
    for section in sections:
        left -= section.take(min(section.share * room, left), first_may_cost=left)
    for _ in range(2):  # What is left goes to those that have more, by their shares.
        spare, shares = left, sum(section.share for section in sections if section.waiting)
        for section in (section for section in sections if section.waiting):
            left -= section.take(spare * section.share / shares)
    for section in sections:
        left -= section.take(left)
    rest += (line for section in sections for line in section.lines())
    if has_names:
        written = "\n".join([shown_text, *opening, *rest])
        rest += _names(contents, min(for_names + left, int(room * _MOST_FOR_NAMES)), written)
    return opening, rest


def _sections(contents: Contents, room: int) -> list[_Section]:
    book = contents.book

    def ranked(entries: Iterable[Entry], decay: float = 0.3) -> list[Entry]:
        distinct = {entry.text: entry for entry in entries}.values()
        latest = sorted((each for each in distinct if each.id not in contents.shown_ids), key=lambda each: -each.id)
        return [
            each for _, each in sorted(enumerate(latest), key=lambda aged: -aged[1].weight / (aged[0] + 4) ** decay)
        ]

    def files(paths: dict[str, int], skip: Collection[str] = ()) -> list[Entry]:
        return [Entry(message_id, path) for path, message_id in reversed(paths.items()) if path not in skip]

    failures = (Entry(each.entry.id, each.entry.text, 1 + each.is_open) for each in book.failures.values())
    exact = [
        _Section(
            "## Sub-tasks that the agent closed",
            0.3,
            [Entry(e.id, _start(e.text, room // 2)) for e in ranked(book.folds)],
        ),
        _Section("## Installed", 0.06, ranked(book.installed)),
        _Section("## Changes", 0.16, ranked(book.changes, 0.5)),
        _Section("## Files changed", 0.05, files(book.changed), inline=True),
        _Section("## What failed", 0.14, ranked(failures)),
    ]
    if contents.only_exact:
        return exact
    return [
        _Section("## What the agent concluded", 0.36, list(_new_first(ranked(book.conclusions, 0.15)))),
        *exact,
        _Section("## Files read", 0.03, files(book.read, skip=book.changed), inline=True),
        _Section("## Other commands and calls", 0.1, ranked(book.calls, 0.5)),
    ]


def _new_first(entries: list[Entry]) -> Iterator[Entry]:
    """An agent that is stuck says the same thing many times."""
    said: list[frozenset[str]] = []
    repeats = []
    for entry in entries:
        if any(len(entry.words - earlier) < _LEAST_NEW * len(entry.words) for earlier in said):
            repeats.append(entry)
        else:
            said.append(entry.words)
            yield entry
    yield from repeats


def _names(contents: Contents, tokens: int, written: str) -> list[str]:
    book = contents.book
    chosen: dict[str, int] = {}
    handles: set[int] = set()
    spent, listed = 0, ""
    written = " ".join(set(written.split()))  # This is far less to search.
    for name in book.ranked_names(max(tokens, 0)):
        ids = book.names[name].ids
        if ids[0] in contents.whole_ids or name in listed or name in written:
            continue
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
    return [_NAMES, *lines] if lines else []


def _parts(name: str) -> set[str]:
    """The shorter names inside a dotted name or a path."""
    cuts = [-1, *(found.start() for found in re.finditer("[./]", name)), len(name)]
    return {name[start + 1 : end] for start, end in itertools.combinations(cuts, 2)}


def _start(text: str, tokens: int) -> str:
    """Headings are demoted, so that the ledger's own stay apart."""
    length = characters_within(text, tokens)
    return f"\n{text[:length]}".replace("\n#", "\n###")[1:] + ("" if length == len(text) else " …")
