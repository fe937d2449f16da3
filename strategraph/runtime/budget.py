"""Sharing the window between what is pinned, unseen results, and what a compressor may keep.

Sizes here are raw estimates; the meter's scale turns them into the provider's tokens.
"""

import dataclasses
from collections.abc import Sequence

from strategraph.errors import CompressionError
from strategraph.llm.messages import Message, total_tokens
from strategraph.llm.wire import without_plain_reasoning
from strategraph.log.excerpts import SMALLEST_EXCERPT, capped, even_cap, excerpt, what_fits
from strategraph.log.exchanges import Exchange, Layout, size_of
from strategraph.log.history import Conversation, History, Meter
from strategraph.runtime.frame import Frame

_NOTE_SHARE = 0.1  # Of the window: an unseen result may not squeeze the record of the past below this.
_LEAST_TARGET_SHARE = 0.125


class Budget:
    """Working it out also shortens the unseen exchange of `layout`, if that cannot fit whole."""

    def __init__(self, frame: Frame, layout: Layout, pending: list[Message], before: History, overflowed: bool) -> None:
        conversation = frame.scope.conversation
        self._layout = layout
        self._scale = conversation.meter.scale
        self._schemas = frame.schema_tokens
        self._pending = [*pending, *conversation.held]
        self.result_cap = conversation.result_cap
        self.pinned = self._schemas + sum(exchange.tokens for exchange in layout.exchanges if exchange.pinned)
        self.before = self.fixed + size_of(layout.exchanges)
        self.limit = None if before.capacity is None else int(before.capacity / self._scale)
        """The most that the whole request may be."""
        if overflowed:
            refuser = int((frame.scope.overflowed_window or 0) / self._scale)
            self.limit = min(self.limit or self.before, refuser or self.before, self.before - 1)
        if self.limit is not None:
            self._make_output_fit(self.limit, conversation)
            self._make_unseen_fit(self.limit, conversation.originals)
        # Not a window that overflows made the session guess.
        window = min((model.context_window for model, _ in frame.readers if model.context_window), default=None)
        if window and Meter(self._scale).least_tokens(self.fixed) > window:
            raise self.too_big(window)
        whole = min(self.before, self.limit or self.before)
        self.room = None if self.limit is None else max(self.limit - self.fixed, 0)
        """The most that a compressor may keep."""
        aim = max(whole // 2 - self.fixed, int(whole * _LEAST_TARGET_SHARE))
        self.target = aim if self.room is None else min(aim, self.room // 2)

    @property
    def pending(self) -> list[Message]:
        return [capped(message, self.result_cap) for message in self._pending]

    @property
    def fixed(self) -> int:
        """What no compressor can reduce."""
        return self._schemas + sum(exchange.tokens for exchange in self._layout.kept) + total_tokens(self.pending)

    def history_with(self, view: Sequence[Message], before: History) -> History:
        messages = [*view, *self.pending]
        tokens = round((self._schemas + total_tokens(messages)) * self._scale)
        characters = sum(message.characters for message in messages)
        return dataclasses.replace(before, messages=messages, characters=characters, tokens=tokens)

    def too_big(self, window: int | None) -> CompressionError:
        parts = {"the tool schemas": self._schemas}
        for message in (*(m for exchange in self._layout.kept for m in exchange.messages), *self.pending):
            part = _PART_NAMES.get(message.role) or (
                "a node's message" if message.origin == "node" else "the user's input"
            )
            parts[part] = parts.get(part, 0) + message.tokens
        sizes = sorted(((round(size * self._scale), part) for part, size in parts.items() if size), reverse=True)
        where = f"the window of {window:,} tokens" if window else "the model's window"
        return CompressionError(
            f"What must be kept word for word does not fit {where}: "
            f"{', '.join(f'{part} (about {size:,})' for size, part in sizes)}. "
            f"Shorten {sizes[0][1] if sizes else 'it'}, or use a model with a larger window."
        )

    def _make_output_fit(self, limit: int, conversation: Conversation) -> None:
        """A node's text that was added whole, before the window was known."""
        for position, exchange in enumerate(self._layout.exchanges):
            message = conversation.originals.get(exchange.messages[0].id, exchange.messages[0])
            is_output = (message.role, message.origin) == ("user", "node") and message.lifetime != "pinned"
            if exchange.pinned and is_output and message.id != conversation.run_input:
                room = limit - self.pinned + exchange.tokens
                if exchange.tokens > room and (shown := what_fits(message, room // 2)):
                    self._layout.exchanges[position] = Exchange((excerpt(message, shown),), pinned=True)
                    self.pinned += self._layout.exchanges[position].tokens - exchange.tokens

    def _make_unseen_fit(self, limit: int, originals: dict[int, Message]) -> None:
        unseen = self._layout.unseen
        limit -= min(int(limit * _NOTE_SHARE), size_of(self._layout.exchanges))
        if unseen is None or self.fixed <= limit:
            return
        call, *shown = unseen.messages
        results = [m for m in (*shown, *self.pending) if m.role == "tool"]
        others = self.fixed - total_tokens(results) - call.tokens
        if others + call.tokens + SMALLEST_EXCERPT * len(results) > limit:
            call = min(call, _without_arguments(call), key=lambda each: each.tokens)
        room = limit - others - call.tokens
        if total_tokens(results) > room:
            # Half, so that the agent has room to read on.
            self.result_cap = even_cap([result.tokens for result in results], room // 2)
            shown = [min(m, capped(originals[m.id], self.result_cap), key=lambda each: each.tokens) for m in shown]
        self._layout.unseen = Exchange((call, *shown), pinned=True)


_PART_NAMES = {"system": "the system prompt", "assistant": "the latest calls", "tool": "the latest results"}


def _without_arguments(call: Message) -> Message:
    """Empty arguments, not shortened ones: a model copies a marker that it sees inside a call."""
    calls = tuple(dataclasses.replace(each, arguments_json="{}") for each in call.tool_calls)
    content = f"[This reply's text and arguments were too long to show. They are in {call.handle}.]"
    return dataclasses.replace(without_plain_reasoning(call), content=content, tool_calls=calls)
