"""Exchanges, the units that a compressor keeps, drops or rewrites; and how its proposal becomes a valid history."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from strategraph.errors import CompressionError
from strategraph.llm.attachments import mention
from strategraph.llm.messages import Message, ToolCall, total_tokens
from strategraph.log.history import Conversation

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
    return "\n".join([*parts, *map(mention, message.images)])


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


_SYSTEM_SHARE = 0.25
Proposal = Iterable[Exchange | Message | str] | str


class Layout:
    """The view in two parts: `exchanges`, which a compressor is given, and the `unseen` one, which it is not."""

    def __init__(self, conversation: Conversation, pending: list[Message], capacity: int | None) -> None:
        view = conversation.messages
        self.exchanges = group(view, _pinned_ids(conversation, pending, capacity))
        self.unseen: Exchange | None = None
        """The last reply's calls and any results, which the model has yet to see."""
        for position in reversed(range(len(self.exchanges))):
            first = self.exchanges[position].messages[0]
            if first.role == "assistant":
                if first.tool_calls:
                    self.unseen = Exchange(self.exchanges.pop(position).messages, pinned=True)
                break
        self._position = {message.id: position for position, message in enumerate(view)}
        self._as_given = {exchange.messages[0].id: exchange for exchange in self.exchanges}
        self._originals = conversation.originals
        self._held = conversation.held
        self._last_id = view[-1].id if view else 0

    @property
    def kept(self) -> list[Exchange]:
        kept = [exchange for exchange in self.exchanges if exchange.pinned]
        return sorted([*kept, self.unseen] if self.unseen else kept, key=self._place)

    def accept(self, proposal: Proposal) -> list[Exchange]:
        """The proposal as valid exchanges, with every pinned one in its place. Raises if it is no proposal."""
        pinned = {exchange.messages[0].id: exchange for exchange in self.exchanges if exchange.pinned}
        seen = {message.id for message in (*self._held, *(self.unseen.messages if self.unseen else ()))}
        accepted: list[Exchange] = []
        for exchange in group(map(self._attributed, _messages_of(proposal))):
            first = exchange.messages[0]
            if first.role != "tool" and not (first.id and first.id in seen):
                accepted.append(pinned.get(first.id) or self._repaired(exchange, seen))
                seen.update(message.id for message in accepted[-1].messages)
        for missing in (exchange for key, exchange in pinned.items() if key not in seen):
            self._put_back(missing, accepted)
        opening = self._opening()
        return [
            *opening,
            *(exchange for exchange in accepted if not any(exchange is kept for kept in opening)),
        ]

    def view(self, accepted: list[Exchange]) -> list[Message]:
        """The messages to show, ending as the old view did and beginning with the user's."""
        exchanges = list(accepted)
        if self.unseen:
            self._put_back(self.unseen, exchanges)
        for position, exchange in enumerate(exchanges):
            if exchange.pinned and exchange.messages[-1].id == self._last_id and exchange.role == "assistant":
                exchanges.append(exchanges.pop(position))
                break
        start = next((n for n, exchange in enumerate(exchanges) if exchange.role != "system"), None)
        if start is not None and exchanges[start].role != "user":
            exchanges.insert(start, note("The conversation began before this point."))
        elif exchanges and exchanges[-1].role == "assistant" and not exchanges[-1].results:
            # The old view ended on the user's word; a request must not end on the assistant's.
            last = next((e for e in exchanges[(start or 0) + 1 :] if e.messages[0].id == self._last_id), None)
            if last and last.role == "user":
                exchanges = [*(e for e in exchanges if e is not last), last]
        return [message for exchange in exchanges for message in exchange.messages]

    def _place(self, exchange: Exchange) -> int:
        return self._position.get(exchange.messages[0].id, -1)

    def _put_back(self, missing: Exchange, exchanges: list[Exchange]) -> None:
        """After any notes, and before the first exchange that followed it."""
        later = (n for n, e in enumerate(exchanges) if not e.is_note and self._place(e) > self._place(missing))
        exchanges.insert(next(later, len(exchanges)), missing)

    def _opening(self) -> list[Exchange]:
        """The pinned exchanges up to the session's first user message."""
        opening = []
        for exchange in self.exchanges:
            if exchange.pinned:
                opening.append(exchange)
            beside_it = exchange.messages[0].origin == "memory" or exchange.messages[0].lifetime != "ordinary"
            if exchange.role != "system" and not beside_it and (exchange.pinned or exchange.role != "user"):
                break
        return opening

    def _attributed(self, message: Message) -> Message:
        """A rewritten message keeps its id. Anything else is a note, whoever it claims to be from."""
        original = self._originals.get(message.id)
        if message.tool_calls and message.role != "assistant":
            message = dataclasses.replace(message, tool_calls=())
        same_speaker = original and (original.role, original.origin) == (message.role, message.origin)
        if same_speaker and (message.role != "system" or message.id in self._position):
            return message
        role = "user" if message.role == "system" else message.role
        return dataclasses.replace(message, role=role, origin="summary", id=0, lifetime="ordinary", key=None)

    def _repaired(self, exchange: Exchange, seen: set[int]) -> Exchange:
        """One result for each call and no other."""
        first = exchange.messages[0]
        calls = {call.id: call for call in first.tool_calls}
        if len(calls) < len(first.tool_calls):
            first = dataclasses.replace(first, tool_calls=tuple(calls.values()))
        answers: dict[str | None, Message] = {}
        for result in exchange.messages[1:]:
            if result.tool_call_id in calls and not (result.id and result.id in seen):
                answers.setdefault(result.tool_call_id, result)
                seen.add(result.id)
        for call_id in calls:
            if call_id not in answers:
                answers[call_id] = Message("tool", "[Removed to save space.]", tool_call_id=call_id, origin="summary")
        messages = (first, *answers.values())
        original = self._as_given.get(first.id)
        return original if original and original.messages == messages else Exchange(messages)


def _pinned_ids(conversation: Conversation, pending: list[Message], capacity: int | None) -> set[int]:
    view, pinned = conversation.messages, {conversation.first_input, conversation.run_input or 0}
    pinned |= {message.id for message in view if message.lifetime != "ordinary" or message.origin == "prompt"}
    system = [m for m in view if m.role == "system" and m.id not in pinned]
    if capacity and total_tokens(system) > capacity * _SYSTEM_SHARE:  # Some node adds one at every turn.
        system = _latest_of_each_node(system)
    pinned |= {message.id for message in system}
    coming = {message.origin for message in pending if message.role == "user"}
    for origin in {"user", "node"} - coming:  # The latest word of each.
        said = (m.id for m in view if (m.role, m.origin, m.lifetime) == ("user", origin, "ordinary"))
        pinned.add(max(said, default=0))
    input_pending = conversation.run_input is None and bool(coming)
    pinned.update(
        _recalled_for(conversation.last_id + 1 if input_pending else conversation.run_input or 0, conversation)
    )
    return pinned - {0}


def _latest_of_each_node(messages: list[Message]) -> list[Message]:
    """Those that a node added one after the other count as one."""
    latest: dict[object, list[Message]] = {}
    for message in messages:
        together = latest.setdefault((message.metadata or {}).get("node", message.id), [])
        if together and together[-1].id != message.id - 1:
            together.clear()
        together.append(message)
    return [message for together in latest.values() for message in together]


def _recalled_for(request: int, conversation: Conversation) -> list[int]:
    """What was brought up for a request stands just before it. A note is let go once any of it is withdrawn."""
    notes = {m.id: m.metadata or {} for m in conversation.messages if m.origin == "memory" and m.role == "user"}
    withdrawn = {key for number, marks in notes.items() if number > request for key in marks.get("withdrawn", ())}
    prompts = {m.id for m in conversation.originals.values() if m.origin == "prompt"} if notes else ()
    before = itertools.takewhile(notes.__contains__, (n for n in range(request - 1, 0, -1) if n not in prompts))
    return [n for n in before if "withdrawn" not in notes[n] and withdrawn.isdisjoint(notes[n].get("entries", ()))]


def _messages_of(proposal: Proposal) -> Iterator[Message]:
    if not isinstance(proposal, Iterable):
        raise CompressionError(f"it returned {type(proposal).__name__}, not a list of exchanges and notes")
    for item in [proposal] if isinstance(proposal, str) else proposal:
        if isinstance(item, str):
            if not item.strip():
                raise CompressionError("its summary is empty")
            yield from note(item.strip()).messages
        elif isinstance(item, Message | Exchange):
            for message in [item] if isinstance(item, Message) else item.messages:
                if not message.id and message.role != "tool" and not (message.content.strip() or message.tool_calls):
                    raise CompressionError("its summary is empty")
                yield message
        else:
            raise CompressionError(f"it returned a {type(item).__name__} where an exchange or a note belongs")
