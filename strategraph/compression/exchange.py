"""Exchanges: the units that a compressor keeps, drops or rewrites."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.tokens import total_tokens

NOTE_HEADING = "[A record of earlier messages, which were removed to save space. It is not a new request.]\n"


@dataclass(frozen=True)
class Exchange:
    """One message, or an assistant's calls together with all their results.

    A `pinned` exchange is kept word for word whether or not a compressor returns it.
    """

    messages: tuple[Message, ...]
    pinned: bool = False

    @cached_property
    def tokens(self) -> int:
        """Its estimated size, in the unit of `CompressionContext.target`."""
        return total_tokens(self.messages)

    @property
    def role(self) -> str:
        """That of its first message."""
        return self.messages[0].role

    @property
    def is_note(self) -> bool:
        """Whether a compression wrote it."""
        return self.messages[0].origin == "summary"

    @property
    def results(self) -> list[tuple[ToolCall, Message]]:
        """Each call with its result."""
        answers = {message.tool_call_id: message for message in self.messages[1:]}
        return [(call, answers[call.id]) for call in self.messages[0].tool_calls if call.id in answers]

    @property
    def text(self) -> str:
        """As plain text, each message under its handle and role."""
        names = {call.id: call.name for call in self.messages[0].tool_calls}
        return "\n".join(
            f"[{message.handle} {_speaker(message, names)}]\n{message_text(message)}" for message in self.messages
        )

    def map(self, change: Callable[[Message], Message]) -> "Exchange":
        """A copy with `change` applied to each message."""
        return Exchange(tuple(map(change, self.messages)), self.pinned)


def _speaker(message: Message, names: dict[str, str]) -> str:
    if message.role == "tool":
        return f"result of {names.get(message.tool_call_id or '', 'a tool')}"
    return "earlier notes" if message.origin == "summary" else message.role


def message_text(message: Message) -> str:
    parts = [message.content.removeprefix(NOTE_HEADING)] if message.content else []
    parts += [f"Called {call.name} with {call.arguments_json}" for call in message.tool_calls]
    return "\n".join([*parts, *("(a picture)" for _ in message.images)])


def note(text: str) -> Exchange:
    return Exchange((Message("user", NOTE_HEADING + text, origin="summary"),))


def group(messages: Iterable[Message], pinned: Collection[int] = ()) -> list[Exchange]:
    """Put each result with the message before it."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return [Exchange(tuple(members), members[0].id in pinned) for members in groups]


def size_of(exchanges: Iterable[Exchange]) -> int:
    """The tokens that count toward a compressor's target."""
    return sum(exchange.tokens for exchange in exchanges if not exchange.pinned)


def split_tail(exchanges: list[Exchange], tokens: int) -> tuple[list[Exchange], list[Exchange]]:
    """Split so that the second part is the longest ending within `tokens` that has no note in it."""
    start = len(exchanges)
    while start and not exchanges[start - 1].is_note and (tokens := tokens - size_of([exchanges[start - 1]])) >= 0:
        start -= 1
    return exchanges[:start], exchanges[start:]


def split_by_count(exchanges: list[Exchange], messages: int) -> tuple[list[Exchange], list[Exchange]]:
    """Split off the last `messages` messages, and more where the cut would part a call from its results."""
    start = len(exchanges)
    while start and messages > 0:
        start -= 1
        messages -= len(exchanges[start].messages)
    return exchanges[:start], exchanges[start:]
