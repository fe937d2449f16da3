"""The view of a session that the model sees, kept valid as each message is added, and its size."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, overload

from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.wire import unsigned
from strategraph.log.events import Data
from strategraph.log.excerpts import Shown, excerpt

T = TypeVar("T")


class FrozenList(Sequence[T], Generic[T]):
    """A list that is only ever appended to, as it is now, plus `more`. Taking one copies nothing."""

    __slots__ = ("_items", "_length", "_more")

    def __init__(self, items: list[T], more: Sequence[T] = ()) -> None:
        self._items = items
        self._length = len(items)
        self._more = more

    def __len__(self) -> int:
        return self._length + len(self._more)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain(itertools.islice(self._items, self._length), self._more)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        return self._items[position] if position < self._length else self._more[position - self._length]

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, FrozenList | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True, slots=True)
class History:
    """The messages that the model would be sent, system prompt included, and their size.

    `tokens` covers the whole request, tool schemas too. `window` is the context window and `capacity`
    is what remains of it after room for the reply; both are None where no window is known.
    `scale` is how many tokens the provider counts for each one that `Message.tokens` estimates.
    """

    messages: Sequence[Message]
    characters: int
    tokens: int
    window: int | None = None
    capacity: int | None = None
    scale: float = 1.0


_PRIOR_TOKENS = 400  # Keeps a provider's fixed overhead on a tiny request from skewing the scale.
_LEAST_PLAUSIBLE = 0.3  # Some servers count only what was not cached, or report a constant.
_ESTIMATE_SLACK = 0.85


@dataclass
class Meter:
    """Turns raw estimates of a request into the tokens that the provider would count."""

    scale: float = 1.0
    anchor: tuple[int, int] = (0, 0)
    """The provider's count of the last request and our raw estimate of it; zeros once the view changed."""
    windows: dict[str, int] = field(default_factory=dict)
    """By model, the window that overflows have taught this session."""
    largest_accepted: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._proven: dict[str, int] | None = None
        """The windows as they were at the last accepted request, while there have only been overflows since."""

    def tokens(self, raw: int) -> int:
        reported, estimated = self.anchor
        return round(reported + (raw - estimated) * self.scale)

    def least_tokens(self, raw: int) -> int:
        reported, estimated = self.anchor
        return round(reported + (raw - estimated) * self.scale * (_ESTIMATE_SLACK if raw > estimated else 1))

    def observe(self, model: str, reported: int, raw: int) -> None:
        self._proven = None
        if reported >= raw * _LEAST_PLAUSIBLE:
            self.anchor = (reported, raw)
            self.scale = min((reported + _PRIOR_TOKENS) / (raw + _PRIOR_TOKENS), 3.0)
        self.largest_accepted[model] = max(self.largest_accepted.get(model, 0), self.tokens(raw))

    def learn_window(self, model: str, window: int) -> None:
        self._proven = dict(self.windows) if self._proven is None else self._proven
        self.windows[model] = window

    def forget_unproven_windows(self) -> None:
        """If no smaller request helped, the refusal may have had another cause."""
        if self._proven is not None:
            self.windows, self._proven = self._proven, None

    def drop_anchor(self) -> None:
        self.anchor = (0, 0)

    def window(self, model: str, configured: int | None) -> int | None:
        learnt = self.windows.get(model)
        return min(learnt, configured) if learnt and configured else learnt or configured

    def window_after_overflow(self, model: str, refused: int, stated: int | None, in_a_row: int) -> int:
        """The provider's stated limit if that explains the refusal, or else a guess below the request."""
        if stated and stated < refused:
            return stated
        guess = int(refused * (0.9 if stated else 0.75 / in_a_row))
        accepted = self.largest_accepted.get(model, 0)
        return max(guess, accepted if accepted < refused else 0, 1)


Checkpoint = tuple[dict[str, Any], int]


class Conversation:
    """One history: what the model sees, the originals, and what is under way in it.

    `messages` is only appended to or replaced whole, so that a `FrozenList` of it costs nothing.
    """

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.originals: dict[int, Message] = {}
        """Every message of the session, whole, in order and by id."""
        self.last_id = 0
        self.meter = Meter()
        self.draft: Message | None = None
        """The latest reply, while a node may still change it. It is in view, but not yet in the log."""
        self.after_draft: tuple[Data, ...] = ()
        """The records of the messages that nodes have added since. They wait with it, to keep their order."""
        self.draft_streamed = False
        self.open_calls: tuple[ToolCall, ...] = ()
        self.call_progress: dict[str, tuple[str, str]] = {}
        """For the latest reply's calls, by id, the type of the last tool event and any approver's note."""
        self.held: tuple[Message, ...] = ()
        """Messages that wait, because nothing may come between a call and its result."""
        self.unanswered: Sequence[Data] = ()
        """The messages that a step sent to a model, or streamed from one, before it failed."""
        self.result_cap: int | None = None
        """The tokens that a compression left for each result of the open calls."""
        self.run_input: int | None = None
        self.first_input = 0
        self.before_run = 0
        """The last id at the start of the latest run."""
        self.compressed = False
        self.compressed_through = 0
        """The latest message that a compression removed or rewrote."""
        self.shortened = False
        """Whether a message has been shown only in part."""
        self.cache: dict[Any, Any] = {}
        self._has_next_request = True
        self._counted = self._tokens = self._characters = 0

    def size(self) -> tuple[int, int]:
        """Estimated tokens and characters. Only what is new since the last call is counted."""
        for message in self.messages[self._counted :]:
            self._tokens += message.tokens
            self._characters += message.characters
        self._counted = len(self.messages)
        return self._tokens, self._characters

    @property
    def prompt(self) -> str:
        return self.messages[0].content if self.messages and self.messages[0].origin == "prompt" else ""

    @property
    def instructions(self) -> dict[str, str]:
        return instructions_in(self.messages[0]) if self.prompt else {}

    def latest_results(self) -> list[tuple[ToolCall, Message]]:
        """This run's last calls with their results, whole, unless the user or a node has spoken since."""
        results: dict[str | None, Message] = {}
        spoke_at = 0
        for message in reversed(self.messages):
            if message.role == "assistant":
                since = max(spoke_at, self.before_run)
                answered = ((call, results[call.id]) for call in message.tool_calls if call.id in results)
                return [(call, self.originals.get(result.id, result)) for call, result in answered if result.id > since]
            if message.role == "tool":
                results[message.tool_call_id] = message
            elif message.role == "user" and message.origin != "memory" and message.lifetime == "ordinary":
                spoke_at = spoke_at if message.key else max(spoke_at, message.id)
        return []

    def add(self, message: Message, shown: Shown | None = None) -> None:
        self.keep(message)
        if shown is not None:
            message, self.shortened = excerpt(message, shown), True
        if self.unanswered and message.origin in ("user", "model", "tool"):  # It takes their place.
            still_open = {call.id for call in self.open_calls if message.role != "assistant"} - {message.tool_call_id}
            self.unanswered = [record for record in self.unanswered if record.get("tool_call_id") in still_open]
        if self.run_input is None and message.origin in ("user", "model"):
            # With no input as such, what the model first answers stands for it.
            asked = message if message.origin == "user" else self.messages[-1] if self.messages else message
            self.run_input = asked.id if asked.role == "user" and asked.origin != "summary" else 0
            self.first_input = self.first_input or self.run_input
        if message.origin == "prompt":
            rest = self.messages[1:] if self.prompt else self.messages
            self.show([message, *rest] if message.content else rest)
        elif message.role == "tool":
            self.messages.append(message)
            self._await_results(tuple([call for call in self.open_calls if call.id != message.tool_call_id]))
        elif self.open_calls:
            self.held += (message,)
        else:
            self._append(message)

    def _append(self, message: Message) -> None:
        if message.role == "assistant":
            self.open_calls, self.call_progress = message.tool_calls, {}
            if self._has_next_request:
                self._remove(lambda earlier: earlier.lifetime == "next_request")
                self._has_next_request = False
        elif message.key is not None:
            self._remove(lambda earlier: earlier.key == message.key)
            if not (message.content or message.images):
                return
        self._has_next_request |= message.lifetime == "next_request"
        self.messages.append(message)

    def _remove(self, has_expired: Callable[[Message], bool]) -> None:
        kept = [message for message in self.messages if not has_expired(message)]
        if len(kept) == len(self.messages):
            return
        if next((message.role for message in kept if message.role != "system"), None) != "user":
            # A history must begin with the user's word, so the one that it began with stays.
            opening = next((message for message in self.messages if message.role == "user"), None)
            kept = [message for message in self.messages if message is opening or not has_expired(message)]
        self.show(kept)

    def _await_results(self, calls: tuple[ToolCall, ...]) -> None:
        self.open_calls = calls
        if not calls:
            held, self.held, self.result_cap = self.held, (), None
            for message in held:
                self._append(message)

    def revise(self, draft: Message) -> None:
        """Put this in the draft's place."""
        self.draft = self.originals[draft.id] = draft
        self.show([draft if message.id == draft.id else message for message in self.messages])
        if self.messages[-1].id == draft.id:
            self._await_results(draft.tool_calls)

    def keep(self, message: Message) -> None:
        self.originals.setdefault(message.id, message)
        if message.id > self.last_id:
            self.last_id = message.id

    def show(self, messages: Sequence[Message]) -> None:
        """Replace the view. Signed thinking is bound to what came before it, so it goes after a change."""
        pairs = enumerate(zip(self.messages, messages, strict=False))
        changed = next((position for position, (old, new) in pairs if old is not new), len(messages))
        self.messages = [*messages[:changed], *map(unsigned, messages[changed:])]
        self._counted = self._tokens = self._characters = 0

    def rewrite(self, originals: Sequence[Message], view: Sequence[Message]) -> None:
        """Put these in place of the messages with the same ids."""
        whole, shown = (
            {m.id: dataclasses.replace(m, time=self.originals.get(m.id, m).time) for m in messages}
            for messages in (originals, view)
        )
        self.originals = self.originals | whole
        self.held = tuple(whole.get(message.id, message) for message in self.held)
        self.show([shown.get(message.id, message) for message in self.messages])
        self.meter.drop_anchor()

    def copy(self) -> "Conversation":
        other = copy.copy(self)
        other.messages, other.originals = list(self.messages), dict(self.originals)
        other.meter, other.call_progress, other.cache = copy.deepcopy(self.meter), {}, {}
        return other

    def checkpoint(self) -> Checkpoint:
        return vars(self).copy(), len(self.messages)

    def roll_back(self, checkpoint: Checkpoint) -> None:
        earlier, length = checkpoint
        for unwritten in range(earlier["last_id"] + 1, self.last_id + 1):
            earlier["originals"].pop(unwritten, None)
        vars(self).update(earlier, messages=earlier["messages"][:length])
        if self.draft:
            self.originals[self.draft.id] = self.draft


def instructions_in(prompt: Message | None) -> dict[str, str]:
    """What nodes have put at the end of a prompt, by node. Version 0.1 stored memory's with no name."""
    if not (prompt and (marks := prompt.metadata)):
        return {}
    spans = marks.get("nodes") or ({"": (marks["addition"], None)} if "addition" in marks else {})
    return {node: prompt.content[start:end] for node, (start, end) in spans.items()}
