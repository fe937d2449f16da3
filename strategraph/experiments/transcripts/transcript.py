"""One recorded run."""

import os
from dataclasses import dataclass, field
from typing import Any

from strategraph.experiments.transcripts.export import chat_message, write_chat
from strategraph.llm.messages import Message
from strategraph.llm.request import ToolSchema


@dataclass(frozen=True)
class Transcript:
    """A recorded run, repaired so that it can be replayed.

    Attributes:
        name: The file's name, with "#n" where the file holds several runs. Unique within one load.
        format: The format that was detected.
        messages: Any system messages, then a user message. Each call's result follows its reply, in call order.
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

    def to_openai(self) -> list[dict[str, Any]]:
        """The messages as OpenAI chat, with extra keys only for what that format cannot say."""
        return [chat_message(message) for message in self.messages]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write OpenAI chat JSON that loads back to the same messages and tools."""
        write_chat(path, self.to_openai(), self.tools)
