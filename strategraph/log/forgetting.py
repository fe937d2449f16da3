"""Taking the text of a deleted memory entry out of a history, and so out of later notes and `recall`.

It is here and not in memory/ because it must hold whichever graph goes on with the session.
"""

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from strategraph._words import WORD
from strategraph.llm.messages import Message, ToolCall
from strategraph.log.events import EventType
from strategraph.log.journal import Journal
from strategraph.log.records import message_record
from strategraph.log.store import IndexedStore
from strategraph.tools.references import is_file_name, may_hold_a_name

FORGOTTEN = "[forgotten]"

_WRITE, _RECALL = "memory_write", "recall"
_SAVED = re.compile(r"Saved as ([0-9a-f]{8})\.")
_QUOTED = re.compile(r'^\{"id": "[0-9a-f]{8}".*', re.MULTILINE)
_TOKEN = re.compile(r"\w(?:[\w./@+-]*\w)?", re.ASCII)
_WORDS_OF_A_QUOTE = 4


async def erase_forgotten(journal: Journal) -> None:
    conversation = journal.scope.conversation
    owner, store = journal.session.owner, journal.session.store
    if not (owner and isinstance(store, IndexedStore) and (shown := entries_in(conversation.originals.values()))):
        return
    live = await store.read_entries(owner)
    if not (gone := {key: text for key, text in shown.items() if key not in live}):
        return
    request = conversation.originals.get(conversation.run_input or 0)
    recalls = {call.id for m in conversation.originals.values() for call in m.tool_calls if call.name == _RECALL}

    def stands_alone(message: Message) -> bool:
        """What did not come from memory stays, or the model would misread a file or the request in hand."""
        from_a_tool = message.origin == "tool" and message.tool_call_id not in recalls
        return from_a_tool or message.role == "system" or message is request

    quotes = Eraser(gone, ())
    sources = [m.content for m in conversation.originals.values() if stands_alone(m)]
    sources += [quotes.whole_quotes(m.content) for m in conversation.originals.values() if m.origin == "user"]
    eraser = Eraser(gone, [record["content"] for record in live.values()], sources)
    changes = {}
    for key, messages in (("originals", conversation.originals.values()), ("view", conversation.messages)):
        pairs = ((m, eraser.message(m)) for m in messages if not stands_alone(conversation.originals.get(m.id, m)))
        changes[key] = [message_record(new) for old, new in pairs if new != old]
    if any(changes.values()):
        journal.change_history(EventType.FORGOTTEN, {"entries": sorted(gone), **changes})


def entries_in(messages: Iterable[Message]) -> dict[str, str]:
    """By id, the text of each entry that these messages wrote or quote."""
    found: dict[str, str] = {}
    calls: tuple[ToolCall, ...] = ()
    for message in messages:
        calls = message.tool_calls or calls
        if message.origin == "memory":
            found = _quoted_in(message.content) | found
            for call in calls if (saved := _SAVED.search(message.content)) else ():
                if saved and call.id == message.tool_call_id and call.name == _WRITE:
                    found[saved[1]] = str(call.arguments.get("content", FORGOTTEN))
    return {key: text for key, text in found.items() if text != FORGOTTEN}


@functools.lru_cache(maxsize=256)
def _quoted_in(text: str) -> dict[str, str]:
    entries = {}
    for line in _QUOTED.findall(text):
        try:
            entries[line[8:16]] = str(json.loads(line)["content"]).removesuffix("…")
        except (ValueError, KeyError):  # A node has changed the line.
            continue
    return entries


class Eraser:
    """Removes entries' texts, stretches of them, and the codes and numbers in them that `sources` do not have.

    What quotes one of the `live` entries stays, since a correction repeats much of the entry that it replaces.
    """

    def __init__(self, entries: Mapping[str, str], live: Sequence[str], sources: Iterable[str] = ()) -> None:
        self._ids = list(entries)
        self._texts = [words for text in entries.values() if (words := WORD.findall(text.casefold()))]
        self._live = {_spaced(WORD.findall(text.casefold())) for text in live}
        elsewhere = set(_TOKEN.findall("\n".join([*live, *sources]).casefold()))
        tokens = {token for text in entries.values() for token in _TOKEN.findall(text)}
        self._own_words = {token.casefold() for token in tokens if len(token) > 3} - elsewhere
        self._codes = {token.casefold() for token in tokens if _is_code(token)} - elsewhere

    def message(self, message: Message) -> Message:
        content = message.content
        if message.origin in ("memory", "summary") or message.role == "tool" or message.lifetime == "next_request":
            content = "\n".join(self._line(line, message) for line in content.split("\n"))
        else:
            content = self.whole_quotes(content) if message.role == "user" else self.text(content)
        calls = tuple(map(self._call, message.tool_calls))
        reasoning = json.dumps(message.provider_fields, ensure_ascii=False, default=str)
        fields = message.provider_fields if self.text(reasoning) == reasoning else None
        return dataclasses.replace(message, content=content, tool_calls=calls, provider_fields=fields)

    def whole_quotes(self, text: str) -> str:
        """For the user's words and a call's arguments, which may share a number or a phrase with an entry."""
        return self._without_stretches(text, None)

    def text(self, text: str, words: Iterable[str] = ()) -> str:
        unwanted = {*self._codes, *words} - {"forgotten"}
        text = self._without_stretches(text, _WORDS_OF_A_QUOTE)
        return _TOKEN.sub(lambda token: FORGOTTEN if token[0].casefold() in unwanted else token[0], text)

    def _without_stretches(self, text: str, least: int | None) -> str:
        found = list(WORD.finditer(text))
        said, erased = [match[0].casefold() for match in found], [False] * len(found)
        for entry in self._texts:
            length = min(len(entry), least or len(entry))
            stretches = {tuple(entry[start : start + length]) for start in range(len(entry) - length + 1)}
            for start in range(len(said) - length + 1):
                if tuple(said[start : start + length]) in stretches:
                    erased[start : start + length] = [True] * length
        runs = [list(run) for is_erased, run in itertools.groupby(range(len(found)), erased.__getitem__) if is_erased]
        for run in reversed(runs):
            if not self._quotes_a_live_entry(said, run[0], run[-1] + 1):
                text = text[: found[run[0]].start()] + FORGOTTEN + text[found[run[-1]].end() :]
        return text

    def _quotes_a_live_entry(self, said: list[str], start: int, end: int) -> bool:
        """Whether these words are all of one, or are in one together with the word before or after them."""
        longer = [_spaced(said[a:b]) for a, b in ((start - 1, end), (start, end + 1)) if a >= 0 and b <= len(said)]
        return _spaced(said[start:end]) in self._live or any(part in entry for part in longer for entry in self._live)

    def _line(self, line: str, message: Message) -> str:
        if _QUOTED.match(line):
            return json.dumps({"id": line[8:16], "content": FORGOTTEN}) if line[8:16] in self._ids else line
        if message.origin != "summary":
            return self.text(line)
        # A note cuts and rewords what it quotes.
        return FORGOTTEN if any(key in line for key in self._ids) else self.text(line, words=self._own_words)

    def _call(self, call: ToolCall) -> ToolCall:
        arguments = call.arguments
        erased = {
            key: self.whole_quotes(value) if isinstance(value, str) else value for key, value in arguments.items()
        }
        if call.name == _WRITE and WORD.findall(str(erased.get("content"))) == ["forgotten"]:
            erased["content"] = FORGOTTEN
        return call if erased == arguments else dataclasses.replace(call, arguments_json=json.dumps(erased))


def _spaced(words: Iterable[str]) -> str:
    return f" {' '.join(words)} "


def _is_code(token: str) -> bool:
    is_number = len(token) > 2 and any(map(str.isdigit, token))
    return (is_number or may_hold_a_name(token)) and not is_file_name(token) and "/" not in token
