"""Searching one history by passage, in an index that keeps up with it. It has the stores' tokens and ranking."""

import itertools
import json
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from strategraph._text import one_line
from strategraph._threads import in_thread
from strategraph._words import FUNCTION_WORDS
from strategraph.llm.attachments import mention
from strategraph.llm.messages import Message, ToolCall
from strategraph.log.exchanges import NOTE_HEADING
from strategraph.log.history import Conversation
from strategraph.stores import fts
from strategraph.stores.search import MOST_RANKED, Term, parse_query, tokens

_LENGTH = 500
_SHORTEST_PART, _MOST_SCANNED = 3, 5_000
_LONGEST_PHRASE = _LONGEST_QUESTION = 120
_BREAKS = ("\n\n", "\n", ". ", "。", ", ", " ")
_ENDING = re.compile(r"(?<=[a-z]{3})(ations?|ings?|ied|ies|ed|es|ly|s|e|y)$")
_ENDINGS = ("", "s", "es", "e", "ed", "ing", "ings", "y", "ies", "ied", "ly", "ation", "ations")


@dataclass(frozen=True, slots=True)
class Passage:
    """Up to 500 characters of a message.

    Attributes:
        message: The whole.
        source: Its role, or for a result the call that gave it.
        offset: Where the passage starts, as `recall` counts.
        text: The passage itself.
    """

    message: Message
    source: str
    offset: int
    text: str

    def __str__(self) -> str:
        """Under its handle."""
        return f"[{self.message.handle}, {self.source}{f', offset {self.offset}' if self.offset else ''}]\n{self.text}"


async def search(
    conversation: Conversation, query: str, within: Message | None, limit: int, loose: bool
) -> list[Passage]:
    """The best passages of one message, or else of all that is out of view."""
    if not (loose or _terms(query)):
        return []
    if within:
        alone = _Index({})
        return await in_thread(lambda: alone.search([within], query, {}, limit, loose))
    index = conversation.cache.get(_Index)
    if index is None or not index.is_of(conversation.originals):
        index = conversation.cache[_Index] = _Index(conversation.originals)
    end, last = conversation.draft.id if conversation.draft else conversation.last_id + 1, index.last_id
    newest_first = itertools.takewhile(lambda message: message.id > last, reversed(conversation.originals.values()))
    new = [message for message in newest_first if message.id < end][::-1]
    shown = {message.id: message for message in conversation.messages}
    return await in_thread(lambda: index.search(new, query, shown, limit, loose))


def readable(message: Message) -> str:
    """Its text and its calls, with their arguments unescaped."""
    calls = (f"Called {call.name} with {_arguments(call)}" for call in message.tool_calls)
    parts = message.content.removeprefix(NOTE_HEADING), *calls, *map(mention, message.images)
    return "\n".join(filter(None, parts))


def source_of(message: Message, call: ToolCall | None) -> str:
    return f"result of {one_line(f'{call.name} {call.arguments_json}', 80)}" if call else message.role


def _arguments(call: ToolCall) -> str:
    if call.problem or "\\" not in call.arguments_json:
        return call.arguments_json
    values = (
        (key, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)) for key, v in call.arguments.items()
    )
    return "\n".join(f"{key}: {value}" for key, value in values)


class _Index:
    """The passages of one history, in FTS5."""

    def __init__(self, originals: Mapping[int, Message]) -> None:
        self._db = fts.in_memory(self)
        self._originals = originals
        self._last: Message | None = None
        self._calls: dict[str | None, ToolCall] = {}
        self._places: list[tuple[Message, str, int, int]] = []
        self._by_key: dict[str | None, Message] = {}
        self._lock = threading.Lock()

    @property
    def last_id(self) -> int:
        return self._last.id if self._last else 0

    def is_of(self, originals: Mapping[int, Message]) -> bool:
        """Erasing makes a new mapping, and a step that fails takes messages off the end."""
        last = self._last
        return originals is self._originals and (last is None or originals.get(last.id) is last)

    def search(
        self, new: Sequence[Message], query: str, shown: Mapping[int, Message], limit: int, loose: bool
    ) -> list[Passage]:
        with self._lock:
            for message in new:
                if message.id > self.last_id or not self._last:
                    self._add(message)
            terms = _terms(query) or (parse_query(query).loose if loose else ())
            found = self._out_of_view(self._ranked(terms), shown, limit)
            return found if found or not loose else self._out_of_view(self._containing(terms), shown, limit)

    def _out_of_view(self, numbers: list[int], shown: Mapping[int, Message], limit: int) -> list[Passage]:
        found: dict[str, Passage] = {}
        texts: dict[int, str] = {}
        for message, source, start, end in map(self._places.__getitem__, numbers):
            if (in_view := shown.get(message.id)) is message or self._by_key.get(message.key, message) is not message:
                continue
            text = (texts.get(message.id) or texts.setdefault(message.id, readable(message)))[start:end].rstrip()
            if not (in_view and text in readable(in_view)):
                found.setdefault(text, Passage(message, source, start, text))  # A file is often read twice.
            if len(found) == limit:
                break
        return list(found.values())

    def _add(self, message: Message) -> None:
        if message.role == "assistant":
            self._calls = {call.id: call for call in message.tool_calls}
        call = self._calls.get(message.tool_call_id)
        asks_back = {each.name for each in ([call] if call else message.tool_calls)} == {"recall"}
        # These only repeat other messages, or must not outlive themselves.
        is_passing = message.lifetime == "next_request" or (message.role, message.origin) == ("user", "memory")
        if message.key is not None:
            self._by_key[message.key] = message
        if not (asks_back or is_passing or message.origin in ("summary", "prompt")):
            text, source, start = readable(message), source_of(message, call), 0
            # A result is found by its call, and an answer such as "Biscuit." by its question.
            asked = (
                self._last.content[-_LONGEST_QUESTION:] if self._last and self._last.origin in ("user", "model") else ""
            )
            setting = source if call else asked if "?" in asked or "？" in asked else ""
            while start < len(text):
                end = _end_of_passage(text, start)
                fts.add(
                    self._db, len(self._places), "", "", f"{setting if call or not start else ''} {text[start:end]}"
                )
                self._places.append((message, source, start, end))
                start = end
        self._last = message

    def _ranked(self, terms: Sequence[Term]) -> list[int]:
        """Rarest first, so that in a long session the passages with a common word do not push out the others."""
        matcher, candidates = fts.Matcher(self._db, [""], None), set[int]()
        for term in (weighed := matcher.rarest_first(terms)):
            candidates.update(matcher.newest([term], MOST_RANKED - len(candidates)))
        scored = matcher.scores(weighed, candidates, has_all=False) if candidates else []
        return [number for _, number in sorted(scored, reverse=True)]

    def _containing(self, terms: Sequence[Term]) -> list[int]:
        """For compounds, and words that are written together with a prefix. No index serves this."""
        parts = [part for term in terms if len(part := " ".join(term[0])) >= _SHORTEST_PART]
        rows = self._db.execute("SELECT rowid, tokens FROM search ORDER BY rowid DESC LIMIT ?", (_MOST_SCANNED,))
        scored = ((sum(part in text.partition("§")[0] for part in parts), number) for number, text in rows)
        return [number for count, number in sorted(scored, reverse=True) if count]


def _end_of_passage(text: str, start: int) -> int:
    if len(text) - start <= _LENGTH:
        return len(text)
    ends = (text.rfind(mark, start + _LENGTH // 2, start + _LENGTH) + len(mark) for mark in _BREAKS)
    return next((end for end in ends if end > start + _LENGTH // 2), start + _LENGTH)


def _terms(query: str) -> list[Term]:
    """Its telling words, and itself as a phrase. A question rarely has a word in the form that was used."""
    terms: list[Term] = []
    for term in parse_query(query).loose:
        word, *rest = term[0]
        if rest not in ([], ["s"]):
            terms.append(term)
        elif word not in FUNCTION_WORDS:
            terms.append(_forms(word))
    phrase = tuple(tokens(query)) if terms and len(query) <= _LONGEST_PHRASE else ()
    return [*terms, (phrase,)] if len(phrase) > 1 else terms


def _forms(word: str) -> Term:
    stem = _ENDING.sub("", word)
    if len(stem) < 3:
        return ((word,),)
    single = stem[:-1] if stem[-1] == stem[-2] and stem != word else stem  # As in "stopped".
    forms = [
        word,
        *(each + end for each in (stem, single) for end in _ENDINGS),
        f"{stem}{stem[-1]}ed",
        f"{stem}{stem[-1]}ing",
    ]
    return tuple((form,) for form in dict.fromkeys(forms))
