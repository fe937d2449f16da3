"""Putting messages on spans.

A call is logged at once, but its messages only when a step commits, after the user's nodes have had their
chance to redact them. So a span waits here for its messages, and then ends at the time that its call did.
"""

from opentelemetry.trace import Span

from strategraph.log.events import Data
from strategraph.telemetry import conventions


class Content:
    """For one history."""

    def __init__(self) -> None:
        self._unsent: list[Data] = []
        self._arguments: dict[str, str] = {}
        self._chats: dict[int, tuple[Span, int, str]] = {}
        """Each with its finish reason, by the id of the last message that was sent."""
        self._tools: dict[str, tuple[Span, int]] = {}

    def hold_chat(self, span: Span, end: int, last_message: int, reason: str) -> None:
        _end(self._chats.pop(last_message, None))  # A node was tried again.
        self._chats[last_message] = span, end, reason

    def hold_tool(self, span: Span, end: int, call: Data) -> None:
        _end(self._tools.pop(call["call_id"], None))
        if arguments := call.get("arguments", self._arguments.get(call["call_id"])):
            span.set_attribute("gen_ai.tool.call.arguments", arguments)
        self._tools[call["call_id"]] = span, end

    def add(self, message: Data) -> None:
        if message["origin"] == "model":
            self._arguments = {call["id"]: call["arguments"] for call in message.get("tool_calls", ())}
            if asked := [last for last in self._chats if last < message["id"]]:
                chat = self._chats.pop(max(asked))
                chat[0].set_attribute("gen_ai.input.messages", conventions.input_messages(self._unsent))
                chat[0].set_attribute("gen_ai.output.messages", conventions.output_messages(message, chat[2]))
                _end(chat)
                self._unsent = []
                return
        if tool := self._tools.pop(message.get("tool_call_id", ""), None):
            tool[0].set_attribute("gen_ai.tool.call.result", message["content"])
            _end(tool)
        self._unsent.append(message)

    def close(self) -> None:
        for chat in self._chats.values():
            _end(chat)
        for tool in self._tools.values():
            _end(tool)


def _end(held: tuple[Span, int] | tuple[Span, int, str] | None) -> None:
    if held:
        held[0].end(held[1])
