"""The Ledger's raw material: what a session's log says happened, gathered one message at a time."""

import heapq
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from strategraph._text import counted, one_line
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.tokens import text_tokens
from strategraph.log.excerpts import even_cap, excerpt, what_fits
from strategraph.log.exchanges import NOTE_HEADING
from strategraph.tools.references import argument_text, command_of, files_touched, names_in, outline_of

_LINE_TOKENS = 4
_REST_TOKENS = 35
_SHORTEST_CUT = 200  # Sooner than cut every request to less, some are left out.


@dataclass(frozen=True, slots=True)
class Request:
    message: Message
    text: str
    """With its handle."""
    tokens: int


def quoted(message: Message, tokens: int | None = None) -> Request:
    """Whole, or its head and tail if it has more than about `tokens`."""
    words, pictures = message.content, ""
    if message.images:
        pictures = f'[{counted(len(message.images), "picture")}. To see: recall(handle="{message.handle}")]'
    if tokens is not None:
        alone = Message("user", words, id=message.id)
        if shown := what_fits(alone, tokens - text_tokens(pictures) - 3 * _LINE_TOKENS):
            words = excerpt(alone, shown).content
    if "\n" in words:  # Or its lines would pass for the note's own.
        words = f"<message>\n{words}\n</message>"
    text = " ".join(filter(None, (message.handle, words, pictures)))
    return Request(message, text, text_tokens(text) + _LINE_TOKENS)


def tokens_for(heading: str, requests: Sequence[Request]) -> int:
    """What it takes to give them all whole."""
    return text_tokens(heading) + sum(request.tokens for request in requests) if requests else 0


def write_requests(heading: str, requests: Sequence[Request], tokens: int) -> list[str]:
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


T = TypeVar("T")
TITLE = "# Ledger"
HAND_OVER_TITLE = "# Hand-over"
_FROM_THE_LOG = (NOTE_HEADING + TITLE, NOTE_HEADING + HAND_OVER_TITLE)
_MOST_ENTRIES = 300
_MOST_NAMES = 20_000
_SCANNED = 20_000  # Characters at each end of a message.
# How much a mention says about whether the agent will need the name again.
_USED, _SAID, _SEEN = 1.0, 0.5, 0.25

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_ANNOUNCEMENT = re.compile(
    r"(?i)^\W*((now|next|first|then|also|so|but|actually|finally)\W+)*"
    r"(let me|let's|i'll|i will|i need to|i should|i'm going to|we need to)\b"
)
_MUSING = re.compile(r"(?i).*[?？]\s*$|\W*(actually\W+)?(wait|hmm+|interesting|great|good|perfect|ok|i see)\W*$")
_VERDICT = re.compile(
    r"(?i)\b(cause[sd]?|because|(issue|problem|bug|fix|solution|answer) (is|was)|found|decid\w+|confirm\w+|must)\b"
)
_EXIT_CODE = re.compile(r"(?i)(?:return_?code|exit[ _](?:code|status)|exited with(?: code)?)\W{1,4}?(-?\d+)")
_STARTS_AS_ERROR = re.compile(r"""(?i)\s{0,3}((error|fatal|failed)\b *:|<tool_use_error>|\{\s*"error":\s*["{])""")
_ERROR_LINE = re.compile(
    r"(?m)^(?:E +)?(?:[\w.]*(?:Error|Exception)\b|(?i:error|fatal|panic)\b|FAIL).*"
    r"|^.{0,200}(?:: (?i:error)\b|No such file|not found|Permission denied).*"
)
_MARKUP_LINE = re.compile(r"</?\w+>(-?\d+</\w+>)?|[\W_]*")


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the ledger, and the id of the message that it comes from."""

    id: int
    text: str
    weight: float = 1.0


@dataclass(slots=True)
class Mention:
    weight: float
    turn: int
    ids: list[int]
    """The latest few messages that have it."""


class Book:
    def __init__(self) -> None:
        self.entered: list[Message] = []
        self.turn = 0
        self.requests: list[Request] = []
        self.from_nodes: deque[Request] = deque(maxlen=_MOST_ENTRIES)
        """What the program said in the user's role."""
        self.conclusions: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.calls: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.open_errors: dict[str, Entry] = {}
        self.read: dict[str, int] = {}
        self.changed: dict[str, int] = {}
        self.names: dict[str, Mention] = {}
        self.summary: Message | None = None
        """The latest note that another compressor wrote."""
        self._asked: Message | None = None

    def enter(self, message: Message) -> None:
        self.entered.append(message)
        if message.lifetime == "next_request" or message.key is not None:  # It must not outlive itself in a note.
            return
        text = message.content
        if len(text) > 2 * _SCANNED:
            text = f"{text[:_SCANNED]}\n{text[-_SCANNED:]}"
        if message.origin == "summary":
            if message.role != "tool" and not text.startswith(_FROM_THE_LOG):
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
                    self._enter_call(call, self._asked.id, message, text)

    def ranked_names(self, count: int) -> list[str]:
        """Often used and lately used come first, and a short name before a long one that is as likely."""

        def worth(name: str) -> float:
            mention = self.names[name]
            return float(mention.weight / (self.turn - mention.turn + 10) / (len(name) + 8))

        return heapq.nlargest(count, self.names, key=worth)

    def _enter_reply(self, message: Message, text: str) -> None:
        self.turn += 1
        self._asked = message
        self._mention(text, _SAID, message.id)
        for call in message.tool_calls:
            self._mention(argument_text(call)[: 2 * _SCANNED], _USED, message.id)
        prose = re.sub(r"(?s)```.*?(```|\Z)", " ", text)
        sentences = [s for s in _SENTENCE_END.split(prose) if s.strip() and not _ANNOUNCEMENT.match(s)]
        if message.tool_calls:
            sentences = [sentence for sentence in sentences if not _MUSING.match(sentence)]
        finding = one_line(" ".join(sentences), 320)
        # Detail, a verdict and being an answer to the user each add weight. Only the verdict needs English.
        weight = min(len(finding.encode()), 240) / 80 + min(len(names_in(finding)), 2) + 3 * (not message.tool_calls)
        weight += 3 * bool(_VERDICT.search(finding))
        if finding and weight >= 0.6:
            self.conclusions.append(Entry(message.id, finding, weight))

    def _enter_call(self, call: ToolCall, asked_id: int, result: Message, text: str) -> None:
        command = command_of(call)
        action = _ends(outline_of(command) if command else f"{call.name} {call.arguments_json}", 110)
        read, changed = ([], []) if result.origin == "memory" else files_touched(call)
        lines = [line for line in text.splitlines() if not _MARKUP_LINE.fullmatch(line.strip())]
        code = (_EXIT_CODE.search(text[:200]) or _EXIT_CODE.search(text[-200:])) if command else None
        failed = result.is_error or (code[1] != "0" if code else bool(_STARTS_AS_ERROR.match(text)))
        # A pipe or a tool can hide a command's exit code, but a file that is read may hold any words.
        evidence = text if failed else "\n".join(lines[-3:]) if command and not read else ""
        errors = _ERROR_LINE.findall(evidence)
        if failed:  # What came before the failing part of a command has still happened.
            read, changed = [], changed if command and re.search(r"&&|;", outline_of(command)) else []
        ending = f"exit {code[1]}" if code else "failed" if failed else "returned"
        if errors or (lines and not read):
            ending += f": {one_line(errors[-1] if errors else lines[-1 if command else 0], 140 if errors else 70)}"
        entry = Entry(result.id, f"`{action}` -> {ending}")
        attempt = re.split(r"; |&& ", action)[-1] if command else action  # What a retry would repeat.
        self.open_errors.pop(attempt, None)
        if errors or (failed and lines):  # A search that finds nothing fails without a word.
            _put_last(self.open_errors, attempt, entry)
        if command or not (read or changed):
            self.calls.append(entry)
        for path in read:
            _put_last(self.read, path, result.id)
        for path in changed:
            _put_last(self.changed, path, asked_id)

    def _mention(self, text: str, weight: float, message_id: int) -> None:
        for name in names_in(text):
            mention = self.names.setdefault(name, Mention(0.0, self.turn, []))
            mention.weight += weight
            mention.turn, mention.ids = self.turn, [message_id, *mention.ids[:5]]
        if len(self.names) > _MOST_NAMES:
            self.names = {name: self.names[name] for name in self.ranked_names(_MOST_NAMES // 2)}


def _put_last(entries: dict[str, T], key: str, value: T) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > _MOST_ENTRIES:
        del entries[next(iter(entries))]


def _ends(text: str, limit: int) -> str:
    """One line with the start and the end, since a script often saves its point for last."""
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit * 2 // 3]} … {line[-limit // 3 :]}"
