"""The Ledger's raw material: what a session's log says happened, gathered one message at a time."""

import asyncio
import dataclasses
import operator
import re
from collections import deque
from dataclasses import dataclass
from typing import TypeVar

from strategraph._text import head_and_tail, one_line
from strategraph._words import FUNCTION_WORDS, WORD
from strategraph.compression.outcomes import Outcome, outcome_of
from strategraph.compression.quoting import Quote, quoted
from strategraph.compression.recalling import trimmed_through
from strategraph.llm.messages import Message
from strategraph.log.exchanges import NOTE_HEADING
from strategraph.runtime.compression import CompressionContext
from strategraph.tools.references import argument_text, names_in

T = TypeVar("T")
TITLE = "# Ledger"
HAND_OVER_TITLE = "# Hand-over"
_FROM_THE_LOG = (NOTE_HEADING + TITLE, NOTE_HEADING + HAND_OVER_TITLE)
_MOST_ENTRIES = 300
_MOST_NAMES = 8_000
_MESSAGES_BETWEEN_YIELDS = 32
_SCANNED = 20_000  # Characters at each end of a message.
_LONGEST_CONCLUSION = 300
# How much a mention says about whether the agent will need the name again.
_USED, _SAID, _SEEN = 1.0, 0.5, 0.25

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\d\.)\s+|(?<=[。！？])|\n(?![ \t]*(?:[-*]|\d+\.) )")  # A list is one.
_ANNOUNCEMENT = re.compile(
    r"(?i)^\W*((now|next|first|then|also|so|but|actually|finally|wait)\W+)*"
    r"(let me|let's|i'll|i will|i need to|i should|i'm going to|we need to)\b( also| try| to| now)* *"
)
_MUSING = re.compile(r"(?i).*[?？]\s*$|\W*(actually\W+)?(wait|hmm+|interesting|great|good|perfect|ok|i see)\W*$")
_VERDICT = re.compile(
    r"(?i)\b(cause[sd]?|because|(issue|problem|bug|fix|solution|answer) (is|was)|found|decid\w+|confirm\w+|must"
    r"|fail\w*|pass(es|ed)?|works?|unrelated|instead|\w+n't|not|never|already|still)\b"
)
_EXPLAINS = re.compile(r"(?i)\b(error|fail\w*|wrong|missing|needs?|because|issue|problem|not|\w+n't)\b")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#|//) +(\w.*)")


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the ledger, and the id of the message that it comes from."""

    id: int
    text: str
    weight: float = 1.0
    words: frozenset[str] = frozenset()
    """What it is about, so that one which adds nothing can be passed over."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A call that failed. It is open until the same `attempt` has worked."""

    entry: Entry
    attempt: str
    is_open: bool = True


@dataclass(slots=True)
class Mention:
    """How much a path or a symbol has been used, and at which turn last."""

    weight: float
    turn: int
    ids: tuple[int, ...]
    """The latest few messages that have it."""


async def book_of(ctx: CompressionContext) -> "Book":
    """Cached, so that a long session is not read again from its start at each compression."""
    # It is out of the cache meanwhile, since a compression in the background may want it too.
    originals, book = ctx.originals, ctx.context.cache.pop(Book, None)
    if book is None or len(book.entered) > len(originals) or not all(map(operator.is_, book.entered, originals)):
        book = Book()  # Some were taken back or rewritten.
    trimmed = trimmed_through(ctx.context)
    for count, message in enumerate(originals[len(book.entered) :], 1):
        book.enter(message)
        if message.origin == "summary" and message.role == "user" and message.id <= trimmed:
            book.inherited.append(message)
        if count % _MESSAGES_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # Other agents share the event loop.
    ctx.context.cache[Book] = book
    return book  # type: ignore[no-any-return]


class Book:
    """All that a ledger could say of a session. `ledger_note` chooses what gets the room."""

    def __init__(self) -> None:
        self.entered: list[Message] = []
        self.turn = 0
        self.requests: list[Quote] = []
        self.from_nodes: list[Quote] = []
        """What the program said in the user's role."""
        self.folds: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.conclusions: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.calls: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.changes: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.installed: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.failures: dict[str, Failure] = {}
        """By what the error said."""
        self.read: dict[str, int] = {}
        self.changed: dict[str, int] = {}
        self.names: dict[str, Mention] = {}
        self.summary: Message | None = None
        """The latest note that another compressor wrote."""
        self.inherited: list[Message] = []
        """Notes that are all that is left of messages which were trimmed from the log."""
        self._asked: Message | None = None
        self._purpose = ""
        self._just_failed: str | None = None

    def enter(self, message: Message) -> None:
        self.entered.append(message)
        if message.lifetime == "next_request" or message.key is not None:  # It must not outlive itself in a note.
            return
        text = head_and_tail(message.content, _SCANNED)
        if message.origin == "summary":
            if message.metadata and "folded" in message.metadata:
                self.folds.append(Entry(message.id, one_line(text, 2 * _SCANNED)))
            elif message.role != "tool" and not text.startswith(_FROM_THE_LOG):
                self.summary = message
        elif message.role == "user" and message.origin != "memory":
            (self.from_nodes if message.origin == "node" else self.requests).append(quoted(message))
            self._mention(text, _USED, message.id)
        elif message.role == "assistant":
            self._enter_reply(message, text)
        elif message.role == "tool" and self._asked:
            self._mention(text, _SEEN, message.id)
            for call in self._asked.tool_calls:
                if call.id == message.tool_call_id:
                    outcome = outcome_of(call, message, text)
                    comment = _COMMENT.search(argument_text(call)) if outcome.change == "" else None
                    self._enter_call(
                        outcome, self._asked.id, message.id, self._purpose or (comment[1] if comment else "")
                    )

    def ranked_names(self, count: int) -> list[str]:
        """Often used and lately used come first, and a short name before a long one that is as likely."""
        now = self.turn + 10
        worth = {name: each.weight / (now - each.turn) / (len(name) + 8) for name, each in self.names.items()}
        return sorted(worth, key=worth.__getitem__, reverse=True)[:count]

    def _enter_reply(self, message: Message, text: str) -> None:
        self.turn += 1
        self._asked = message
        self._mention(text, _SAID, message.id)
        for call in message.tool_calls:
            self._mention(argument_text(call)[: 2 * _SCANNED], _USED, message.id)
        prose = re.sub(r"(?s)```.*?(```|\Z)", " ", text)
        sentences = [sentence.strip() for sentence in _SENTENCE_END.split(prose) if sentence.strip()]
        self._purpose = _ANNOUNCEMENT.sub("", sentences[-1]).rstrip(":") if sentences else ""
        said = [s for s in sentences if not _ANNOUNCEMENT.match(s) and not (message.tool_calls and _MUSING.match(s))]
        if self._just_failed and (why := next(filter(_EXPLAINS.search, said), None)):
            self._restate(
                self._just_failed, f'{self.failures[self._just_failed].entry.text}. Then: "{one_line(why, 140)}"'
            )
        self._just_failed = None
        finding = _gist(said)
        # Detail, a verdict and being an answer to the user each add weight. Only the verdict needs English.
        weight = min(len(finding.encode()), 240) / 80 + min(len(names_in(finding)), 2) + 3 * (not message.tool_calls)
        weight += 3 * bool(_VERDICT.search(finding))
        if finding and weight >= 0.6:
            words = frozenset(WORD.findall(finding.casefold())) - FUNCTION_WORDS
            self.conclusions.append(Entry(message.id, finding, weight, words))

    def _enter_call(self, outcome: Outcome, asked_id: int, result_id: int, purpose: str) -> None:
        if outcome.error:
            _put_last(self.failures, outcome.error, Failure(Entry(result_id, outcome.text), outcome.attempt))
            self._just_failed = outcome.error
        else:
            for error, failure in self.failures.items():
                if failure.is_open and failure.attempt == outcome.attempt:
                    self._restate(error, f"{failure.entry.text} (it worked at m{result_id})", is_open=False)
        if outcome.installed:
            self.installed.append(Entry(result_id, outcome.installed))
        if outcome.change is not None:
            paths = ", ".join(path for path in outcome.changed if path not in outcome.change)
            how = outcome.change or one_line(purpose, 90)
            # A file that was looked at first is the work itself. The rest are mostly scripts to try things with.
            is_the_work = not outcome.changed or any(map(self._was_read, outcome.changed))
            if how:
                weight = (3 if is_the_work else 1) * (2 if outcome.change else 1)
                self.changes.append(Entry(asked_id, f"{paths}: {how}" if paths else how, weight))
        if outcome.worth:
            self.calls.append(Entry(result_id, outcome.text, outcome.worth))
        for path in outcome.read:
            _put_last(self.read, path, result_id)
        for path in outcome.changed:
            _put_last(self.changed, path, asked_id)

    def _was_read(self, path: str) -> bool:
        return any(each.endswith(path) or path.endswith(each) for each in self.read)

    def _restate(self, error: str, text: str, is_open: bool = True) -> None:
        failure = self.failures[error]
        self.failures[error] = Failure(dataclasses.replace(failure.entry, text=text), failure.attempt, is_open)

    def _mention(self, text: str, weight: float, message_id: int) -> None:
        for name in names_in(text):
            if mention := self.names.get(name):
                mention.weight += weight
                mention.turn, mention.ids = self.turn, (message_id, *mention.ids[:5])
            else:
                self.names[name] = Mention(weight, self.turn, (message_id,))
        if len(self.names) > _MOST_NAMES:
            self.names = {name: self.names[name] for name in self.ranked_names(_MOST_NAMES // 2)}


def _gist(sentences: list[str]) -> str:
    """Of a long remark, its opening and then the sentences that give a verdict."""
    taken, length = [], 0
    for place in sorted(range(len(sentences)), key=lambda n: bool(n) and not _VERDICT.search(sentences[n])):
        if length < _LONGEST_CONCLUSION * 0.75:
            taken.append(place)
            length += len(sentences[place])
    return one_line(" ".join(sentences[place] for place in sorted(taken)), _LONGEST_CONCLUSION)


def _put_last(entries: dict[str, T], key: str, value: T) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > _MOST_ENTRIES:
        del entries[next(iter(entries))]
