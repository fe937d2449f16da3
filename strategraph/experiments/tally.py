"""Measuring the requests of one replay: their size, their cached prefix, and what they fail to show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from strategraph.experiments.recording import Recording
from strategraph.llm.messages import Message
from strategraph.llm.request import Request, ToolSchema
from strategraph.llm.tokens import message_tokens, schema_tokens
from strategraph.tools.references import argument_text

# The yardstick has its own notion of a name, so that it does not flatter the Ledger's.
_WORD = re.compile(r"[\w./-]+")
_PATH_OR_IDENTIFIER = re.compile(r"[_./]|[a-z][A-Z]")


def shown_text(message: Message) -> str:
    return "\n".join([message.content, *map(argument_text, message.tool_calls)])


@dataclass(frozen=True)
class Needs:
    """What a recording's requests should show: by turn, the names that its calls use, and at the end, the facts."""

    names: list[list[str]]
    facts: list[str]

    @classmethod
    def of(cls, recording: Recording, facts: Sequence[str]) -> "Needs":
        first = recording.turns[0].asked
        task = f"{recording.system_prompt}\n{first.content if first else ''}"
        earlier: list[str] = []
        met: set[str] = set()
        names = []
        for turn in recording.turns:
            earlier += [turn.asked.content] if turn.asked else []
            used = _names("\n".join(map(argument_text, turn.reply.tool_calls)))
            names.append([n for n in used if n not in task and (n in met or _shows(earlier, n))])
            met.update(used)
            if turn is not recording.turns[-1]:
                earlier += map(shown_text, (turn.reply, *(m for _, m in turn.results), *turn.interjections))
        everything = _plain("\n".join([task, *earlier])) if facts else ""
        return cls(names, [fact for fact in facts if _plain(fact) in everything])


def _names(text: str) -> list[str]:
    words = dict.fromkeys(word.rstrip(".").strip("-") for word in _WORD.findall(text))
    return [w for w in words if len(w) >= 6 and _PATH_OR_IDENTIFIER.search(w) and any(map(str.isalpha, w))]


def _shows(texts: list[str], name: str) -> bool:
    return any(name in text for text in reversed(texts))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


class Tally:
    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.sizes: list[int] = []
        self.cached_tokens = self.overflows = self.names_needed = self.names_missed = 0
        self._tools: Sequence[ToolSchema] = ()
        self._tool_tokens = 0
        self._messages: list[Message] = []
        self._texts: list[str] = []
        self._totals = [0]
        """Running sums over the last accepted request, so that only what is new is measured."""

    def measure(self, request: Request) -> int:
        messages = list(request.messages)
        shared = self._shared(messages)
        tools = self._tool_tokens if request.tools == self._tools else schema_tokens(request.tools)
        return tools + self._totals[shared] + sum(map(message_tokens, messages[shared:]))

    def accept(self, request: Request, tokens: int, turn: int) -> None:
        messages = list(request.messages)
        shared = self._shared(messages)
        if self.sizes and request.tools == self._tools:  # The schemas come first, so a change forfeits it all.
            self.cached_tokens += self._tool_tokens + self._totals[shared]
        del self._totals[shared + 1 :], self._texts[shared:]
        for message in messages[shared:]:
            self._totals.append(self._totals[-1] + message_tokens(message))
            self._texts.append(shown_text(message))
        self._messages, self._tools, self._tool_tokens = messages, request.tools, tokens - self._totals[-1]
        self.sizes.append(tokens)
        self.names_needed += len(self.needs.names[turn])
        self.names_missed += sum(not _shows(self._texts, name) for name in self.needs.names[turn])

    def facts_lost(self) -> list[str]:
        shown = _plain("\n".join(self._texts)) if self.needs.facts else ""
        return [fact for fact in self.needs.facts if _plain(fact) not in shown]

    def _shared(self, messages: list[Message]) -> int:
        """How many messages at the start are as in the last request."""
        if messages[: len(self._messages)] == self._messages:
            return len(self._messages)
        pairs = enumerate(zip(self._messages, messages, strict=False))
        return next((n for n, (old, new) in pairs if old != new), len(messages))
