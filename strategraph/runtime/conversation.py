"""The view of a session that the model sees, kept valid as each message is added."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.reasoning import unsigned
from strategraph.llm.tokens import message_tokens
from strategraph.runtime.excerpts import Shown, excerpt

Checkpoint = tuple[dict[str, Any], int]


class Conversation:
    """`messages` is only appended to or replaced whole, so that a `FrozenList` of it costs nothing."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.originals: dict[int, Message] = {}
        """Every message of the session, whole, in order and by id."""
        self.last_id = 0
        self.open_calls: tuple[ToolCall, ...] = ()
        self.held: tuple[Message, ...] = ()
        """Messages that wait, because nothing may come between a call and its result."""
        self.result_cap: int | None = None
        """The tokens that a compression left for each result of the open calls."""
        self.run_input: int | None = None
        self.first_input = 0
        self.compressed = False
        self._counted = self._tokens = self._characters = 0

    def size(self) -> tuple[int, int]:
        """Estimated tokens and characters. Only what is new since the last call is counted."""
        for message in self.messages[self._counted :]:
            self._tokens += message_tokens(message)
            self._characters += message.characters
        self._counted = len(self.messages)
        return self._tokens, self._characters

    @property
    def prompt(self) -> str:
        return self.messages[0].content if self.messages and self.messages[0].origin == "prompt" else ""

    @property
    def prompt_addition(self) -> str:
        """What memory has put after the agent's own prompt."""
        marks = self.messages[0]._marks if self.prompt else None
        return self.prompt[marks["addition"] :] if marks else ""

    def shows_whole(self, message: Message) -> bool:
        """Whether a message of the view still reads as it was written."""
        original = self.originals.get(message.id)
        return original is not None and original.content == message.content

    def add(self, message: Message, shown: Shown | None = None) -> None:
        self.keep(message)
        message = excerpt(message, shown) if shown else message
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
            self.open_calls = tuple([call for call in self.open_calls if call.id != message.tool_call_id])
            if not self.open_calls:
                self.messages.extend(self.held)
                self.held, self.result_cap = (), None
        elif self.open_calls:
            self.held += (message,)
        else:
            self.messages.append(message)
            self.open_calls = message.tool_calls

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
        """Put these in place of the messages with the same ids. `originals` becomes a new dict."""
        whole, shown = (
            {m.id: dataclasses.replace(m, time=self.originals.get(m.id, m).time) for m in messages}
            for messages in (originals, view)
        )
        self.originals = self.originals | whole
        self.held = tuple(whole.get(message.id, message) for message in self.held)
        self.show([shown.get(message.id, message) for message in self.messages])

    def copy(self) -> "Conversation":
        other = copy.copy(self)
        other.messages, other.originals = list(self.messages), dict(self.originals)
        return other

    def checkpoint(self) -> Checkpoint:
        return vars(self).copy(), len(self.messages)

    def roll_back(self, checkpoint: Checkpoint) -> None:
        earlier, length = checkpoint
        for unwritten in range(earlier["last_id"] + 1, self.last_id + 1):
            earlier["originals"].pop(unwritten, None)
        vars(self).update(earlier, messages=earlier["messages"][:length])
