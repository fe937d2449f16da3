"""One recorded run, and its form as OpenAI chat. Unlike `llm.wire` that loses nothing, so it loads back the same."""

import copy
import json
import os
from dataclasses import dataclass, field
from typing import Any

from strategraph._files import write_bytes
from strategraph._text import printable
from strategraph.errors import ConfigurationError
from strategraph.llm.attachments import chat_part
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import ToolSchema
from strategraph.transcripts.parsing import RECORDED, Json, TranscriptError

EXPORT_MARK = "exported_by"


@dataclass(frozen=True)
class Transcript:
    """A recorded run, repaired so that it can be replayed.

    Attributes:
        name: The file's name, with "#n" where the file holds several runs. A name that is taken gets " (2)".
        format: The format that was detected.
        messages: Any system messages, then a user message. Each call's result follows its reply, in call order.
            Text that the agent added in the user's role has `origin="node"`. Reasoning is in `provider_fields`. Its
            `provider` is "recorded" unless the file names one, so that it is not sent to a real model.
        tools: The recorded schemas, where the file has them.
        repairs: How often each kind of repair was made.
        warnings: What was wrong with the file but did not stop it from loading.
    """

    name: str
    format: str
    messages: tuple[Message, ...] = field(repr=False)
    tools: tuple[ToolSchema, ...] = field(default=(), repr=False, hash=False)
    repairs: dict[str, int] = field(default_factory=dict, hash=False)
    warnings: tuple[str, ...] = ()

    @property
    def turns(self) -> int:
        """How many replies it has."""
        return sum(message.role == "assistant" for message in self.messages)

    def cut(self, turn: int) -> "Turn":
        """The run up to a reply, counted from 0. As a task of an `Experiment`, each variant goes on from there.

        The recorded system prompt is used there, unless the agent has its own.
        """
        places = [place for place, message in enumerate(self.messages) if message.role == "assistant"]
        if not isinstance(turn, int) or not 0 <= turn < len(places):
            raise ConfigurationError(printable(f"{self.name} has the turns 0 to {len(places) - 1}, not {turn!r}."))
        return Turn(self, turn, self.messages[: places[turn]], self.messages[places[turn]])

    def to_openai(self) -> list[dict[str, Any]]:
        """The messages as OpenAI chat, with extra keys only for what that format cannot say.

        A message may have `is_error`, `origin`, `provider`, `reasoning_content`, `thinking_blocks` and
        `reasoning_items`. A call may have `provider_specific_fields`.
        """
        return [chat_message(message) for message in self.messages]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write OpenAI chat JSON that loads back to the same messages and tools."""
        document: Json = {EXPORT_MARK: "strategraph", "messages": self.to_openai()}
        if self.tools:
            document["tools"] = [{"type": "function", "function": tool} for tool in self.tools]
        # A lone surrogate becomes its JSON escape.
        data = (json.dumps(document, ensure_ascii=False, indent=1) + "\n").encode(errors="backslashreplace")
        try:
            write_bytes(path, data)
        except OSError as error:
            raise TranscriptError(printable(f"Cannot write {os.fspath(path)}: {error.strerror}.")) from error


@dataclass(frozen=True)
class Turn:
    """One point of a recorded run.

    Attributes:
        run: The whole transcript.
        number: Counted from 0.
        history: All that came before the reply, uncompressed.
        reply: What the recorded model said and called next.
    """

    run: Transcript
    number: int
    history: tuple[Message, ...] = field(repr=False)
    reply: Message = field(repr=False)


def chat_message(message: Message) -> Json:
    record: Json = {"role": message.role, "content": message.content}
    if message.images:
        text = [{"type": "text", "text": message.content}] if message.content else []
        record["content"] = [*text, *map(chat_part, message.images)]
    if message.tool_calls:
        record["content"] = record["content"] or None
        record["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.role == "tool":
        record["tool_call_id"] = message.tool_call_id
    if message.is_error:
        record["is_error"] = True
    if message.origin != Message(message.role).origin:
        record["origin"] = message.origin
    if message.provider not in (None, RECORDED):
        record["provider"] = message.provider
    return record | copy.deepcopy(message.provider_fields or {})


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments_json}
    record: Json = {"id": call.id, "type": "function", "function": function}
    if call.provider_fields:
        record["provider_specific_fields"] = copy.deepcopy(call.provider_fields)
    return record
