"""A transcript, arranged as the turns that a replay plays."""

import dataclasses
import re
from dataclasses import dataclass

from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import ToolSchema
from strategraph.tools.references import argument_text
from strategraph.transcripts.transcript import Transcript


@dataclass
class Round:
    """A reply and what followed it. `asked` is set where a new run begins."""

    asked: Message | None
    reply: Message
    results: list[tuple[ToolCall, Message]] = dataclasses.field(default_factory=list)
    interjections: list[Message] = dataclasses.field(default_factory=list)
    """What the user or the system said after the results, in the middle of a run."""
    setting: list[Message] = dataclasses.field(default_factory=list)
    """What the program sent beside `asked`, which no compressor should take for the user's words."""

    @property
    def messages(self) -> list[Message]:
        """From the reply on."""
        return [self.reply, *(result for _, result in self.results), *self.interjections]


class Recording:
    """A transcript's system prompt, its turns, and a schema for each of its tools."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript, self.name = transcript, transcript.name
        messages = list(transcript.messages)
        opening = next(n for n, message in enumerate(messages) if message.role != "system")
        self.system_prompt = "\n\n".join(message.content for message in messages[:opening])
        self.turns: list[Round] = []
        said: list[Message] = []
        for message in messages[opening:]:
            last = self.turns[-1] if self.turns else None
            if message.role == "assistant":
                calls = tuple(dataclasses.replace(call, name=tool_name(call.name)) for call in message.tool_calls)
                reply = dataclasses.replace(message, tool_calls=calls, origin="model")
                own = [each for each in said if each.origin != "node"] if last else said
                setting = [each for each in said if each not in own] if own else []
                self.turns.append(Round(_joined(own or said) if said else None, reply, setting=setting))
                said = []
            elif last is None or not last.reply.tool_calls:
                said.append(message)
            elif message.role == "tool":
                last.results += [(call, message) for call in last.reply.tool_calls if call.id == message.tool_call_id]
            else:
                last.interjections.append(message)
        self.schemas: dict[str, ToolSchema] = {
            call.name: {"name": call.name, "description": "", "parameters": {"type": "object"}}
            for turn in self.turns
            for call in turn.reply.tool_calls
        }
        for schema in transcript.tools:
            if (name := tool_name(schema["name"])) == schema["name"] or name in self.schemas:
                self.schemas[name] = {**schema, "name": name}


def tool_name(recorded: str) -> str:
    """A name that a tool may have. A recorded `recall` is played back like any other, apart from the real one."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", recorded)[:63]
    return f"{name}_" if name in ("", "recall", "lambda") else name


def _joined(messages: list[Message]) -> Message:
    images = (image for message in messages for image in message.images)
    return Message.user("\n\n".join(message.content for message in messages), *images)


def shown_text(message: Message) -> str:
    """With its calls' arguments unescaped, so that a text is found in them as it is in a result."""
    return "\n".join([message.content, *map(argument_text, message.tool_calls)])
