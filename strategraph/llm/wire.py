"""Messages in the OpenAI chat form that litellm takes, adjusted to what each provider accepts."""

import copy
import re
from collections.abc import Iterable, Sequence
from typing import Any

from strategraph.llm.messages import Message, ToolCall

Wire = dict[str, Any]


def to_wire(messages: Iterable[Message], provider: str | None, claude: bool = False) -> list[Wire]:
    """`provider` gets its own reasoning fields back, and no other's."""
    sent: list[Wire] = []
    pictures: list[Wire] = []
    for message in messages:
        if pictures and message.role != "tool":
            sent.append({"role": "user", "content": pictures})
            pictures = []
        role, content = message.role, message.content
        wire: Wire = {"role": role, "content": content}
        if role == "assistant":
            _fill_assistant(wire, message, message.provider == provider)
        elif message.images and (claude or message.role != "tool"):
            wire["content"] = _parts(message.content, message)
        elif message.images:
            # Most providers take only text in a result, so its pictures follow the results.
            pictures += _parts("The tool returned this picture:", message)
            wire["content"] = message.content or "(the picture follows)"
        elif not content or content.isspace():
            wire["content"] = "(no output)" if message.role == "tool" else "(empty)"
        if role == "tool":
            wire["tool_call_id"] = message.tool_call_id
        sent.append(wire)
    if pictures:
        sent.append({"role": "user", "content": pictures})
    if claude:
        _make_call_ids_unique(sent)
    return sent


def _fill_assistant(wire: Wire, message: Message, own: bool) -> None:
    if not message.content or message.content.isspace():
        wire["content"] = None if message.tool_calls else "(empty)"
    if message.tool_calls:
        calls = wire["tool_calls"] = []
        for call in message.tool_calls:  # A comprehension is slower, and every request goes over every call.
            calls.append(_call(call, own))
    if own and message.provider_fields:
        wire.update(copy.deepcopy(message.provider_fields))  # litellm edits what it is given.


def _call(call: ToolCall, own: bool) -> Wire:
    # Broken JSON or a broken name would fail every later request. The call's result quotes the original.
    name = call.name if call.name.isidentifier() else re.sub(r"[^\w-]", "_", call.name) or "unnamed"
    function = {"name": name, "arguments": "{}" if call.problem else call.arguments_json}
    wire: Wire = {"id": call.id, "type": "function", "function": function}
    if own and call.provider_fields:
        wire["provider_specific_fields"] = copy.deepcopy(call.provider_fields)
    return wire


def _parts(text: str, message: Message) -> list[Wire]:
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    return [{"type": "text", "text": text}, *images] if text.strip() else images


def _make_call_ids_unique(sent: list[Wire]) -> None:
    """Anthropic refuses an id that is repeated or has odd characters, as other providers' ids do."""
    used: set[str] = set()
    renamed: dict[str, str] = {}
    for position, wire in enumerate(sent):
        for call in wire.get("tool_calls", ()):
            plain = re.sub(r"[^A-Za-z0-9_-]", "_", call["id"])
            while plain in used:
                plain += f"_{position}"
            used.add(plain)
            renamed[call["id"]] = call["id"] = plain
        if wire["role"] == "tool":
            wire["tool_call_id"] = renamed.get(wire["tool_call_id"], wire["tool_call_id"])


def without_tools(messages: Sequence[Message]) -> Sequence[Message]:
    """Retell calls and results as plain text: providers refuse them when no tool is on offer."""
    retold: list[Message] = []
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.tool_calls:
            calls = {call.id: call for call in message.tool_calls}
            if message.content.strip():
                retold.append(Message("assistant", message.content))
        elif message.role == "tool":
            call = calls.get(message.tool_call_id)  # `Context.complete` may be given a slice of a history.
            source = f"{call.name} {call.arguments_json}" if call else "a tool"
            retold.append(Message("user", f"Result of {source}:\n{message.content}", images=message.images))
        else:
            retold.append(message)
    return retold


def mark_for_caching(sent: list[Wire]) -> None:
    """Mark where the system prompt, the previous request and this one end.

    The middle mark is also where questions about one shared transcript part ways.
    """
    replies = [position for position, wire in enumerate(sent) if wire["role"] == "assistant"]
    previous = replies[-1] - 1 if replies else len(sent) - 2
    for position in {0, max(previous, 0), len(sent) - 1}:
        wire = sent[position]
        if isinstance(wire["content"], list) and wire["role"] != "tool":
            wire["content"][-1]["cache_control"] = {"type": "ephemeral"}
        else:
            wire["cache_control"] = {"type": "ephemeral"}
