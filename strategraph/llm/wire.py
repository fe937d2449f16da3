"""Messages in the OpenAI chat form that litellm takes, with the reasoning that each provider wants back.

This does not import litellm.
"""

import copy
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from strategraph._text import digest
from strategraph.llm.attachments import PDF, Document, chat_part
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.quirks import Quirks

Wire = dict[str, Any]
_BINDING, _AFTER_UNSIGNING = "bound_to", "earlier_unsigned"
"""Our own keys among a reply's `provider_fields`."""
_PLAIN_REASONING = ("reasoning_content", "reasoning")
_REASONING_FIELDS = ("thinking_blocks", "reasoning_details", *_PLAIN_REASONING)


def to_wire(messages: Iterable[Message], quirks: Quirks) -> list[Wire]:
    """A provider gets its own reasoning fields back, and no other's."""
    sent: list[Wire] = []
    pictures: list[Wire] = []
    claude = quirks.claude
    for message in messages:
        if pictures and message.role != "tool":
            sent.append({"role": "user", "content": pictures})
            pictures = []
        role, content = message.role, message.content
        wire: Wire = {"role": role, "content": content}
        if role == "assistant":
            _fill_assistant(wire, message, quirks)
        elif message.images and (claude or message.role != "tool"):
            wire["content"] = _parts(message.content, message, quirks)
        elif message.images:
            # Most providers take only text in a result, so its pictures and documents follow the results.
            kinds = dict.fromkeys("document" if isinstance(each, Document) else "picture" for each in message.images)
            pictures += _parts(f"The tool returned this {' and this '.join(kinds)}:", message, quirks)
            wire["content"] = message.content or " ".join(f"(the {kind} follows)" for kind in kinds)
        elif not content or content.isspace():
            wire["content"] = "(no output)" if message.role == "tool" else "(empty)"
        if role == "tool":
            wire["tool_call_id"] = message.tool_call_id
        sent.append(wire)
    if pictures:
        sent.append({"role": "user", "content": pictures})
    if claude:
        _make_call_ids_unique(sent)
    return _alternating(sent, quirks.one_system_message) if quirks.needs_alternation else sent


def _alternating(sent: list[Wire], one_system_message: bool) -> list[Wire]:
    ordered: list[Wire] = []
    for wire in sent:
        last = ordered[-1]["role"] if ordered else None
        if one_system_message and wire["role"] == "system" and last not in (None, "system"):
            wire = {**wire, "role": "user"}
        role = wire["role"]
        if role == last and (role == "user" or (role == "system" and one_system_message)):
            ordered[-1] = {"role": role, "content": _joined(ordered[-1]["content"], wire["content"])}
            continue
        if (last, role) == ("tool", "user"):
            ordered.append({"role": "assistant", "content": "OK"})
        elif last == role == "assistant":
            ordered.append({"role": "user", "content": "(go on)"})
        ordered.append(wire)
    return ordered


def _joined(first: str | list[Wire], second: str | list[Wire]) -> str | list[Wire]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [
        part
        for each in (first, second)
        for part in ([{"type": "text", "text": each}] if isinstance(each, str) else each)
    ]


def _fill_assistant(wire: Wire, message: Message, quirks: Quirks) -> None:
    own = message.provider == quirks.provider
    if not message.content or message.content.isspace():
        wire["content"] = None if message.tool_calls else "(empty)"
    if message.tool_calls:
        calls = wire["tool_calls"] = []
        for call in message.tool_calls:  # A comprehension is slower, and every request goes over every call.
            calls.append(_call(call, own))
    if own and message.provider_fields:
        wire.update(copy.deepcopy(message.provider_fields))  # litellm edits what it is given.
        if quirks.reasoning_field != "reasoning_content":
            reasoning = wire.pop("reasoning_content", None) or wire.get("reasoning")
            wire.pop("reasoning", None)
            if reasoning and quirks.reasoning_field and "reasoning_details" not in wire:
                wire[quirks.reasoning_field] = reasoning


def _call(call: ToolCall, own: bool) -> Wire:
    # Broken JSON or a broken name would fail every later request. The call's result quotes the original.
    name = call.name if call.name.isidentifier() else re.sub(r"[^\w-]", "_", call.name) or "unnamed"
    function = {"name": name, "arguments": "{}" if call.problem else call.arguments_json}
    wire: Wire = {"id": call.id, "type": "function", "function": function}
    if own and call.provider_fields:
        fields = copy.deepcopy(call.provider_fields)
        if "extra_content" in fields:
            wire["extra_content"] = fields.pop("extra_content")
        if fields:
            wire["provider_specific_fields"] = fields
    return wire


def _parts(text: str, message: Message, quirks: Quirks) -> list[Wire]:
    parts: list[Wire] = [{"type": "text", "text": text}] if text.strip() else []
    for image in message.images:
        part: Wire = chat_part(image)
        if isinstance(image, Document):
            # litellm passes the file's name to few providers, and Bedrock wants text beside a document.
            parts.append({"type": "text", "text": f"The document {image.name}:"})
            if "file_id" in part["file"] and quirks.needs_type_of_url:
                part["file"]["format"] = PDF
        parts.append(part)
    return parts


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


def binding(arguments: Wire) -> str:
    """Claude binds signed thinking to the tools and the system prompt, as well as to the messages before it.

    Source: Anthropic's "Preserved thinking", as tried in pydantic/pydantic-ai#7984.
    """
    system = [wire["content"] for wire in arguments["messages"] if wire["role"] == "system"]
    return digest(json.dumps([arguments.get("tools"), system[:1]]))


def bound(reply: Message, provider: str, binding: str | None, after_unsigning: bool) -> Message:
    """The reply, with what a later request must know to tell whether its signatures still hold."""
    fields = dict(reply.provider_fields or {})
    marks = {_BINDING: binding if _is_signed(fields) else None, _AFTER_UNSIGNING: after_unsigning}
    marks = {name: value for name, value in marks.items() if value}
    return replace(reply, provider=provider, provider_fields=fields | marks) if marks else reply


def drop_stale_signatures(arguments: Wire, quirks: Quirks, now: str | None, every: bool) -> None:
    """`now` is this request's binding."""
    sent = arguments["messages"]
    for wire in reversed(sent):
        if wire["role"] == "assistant":
            if wire.pop(_BINDING, now) != now or every:
                for name in _REASONING_FIELDS if _is_signed(wire) else ():
                    wire.pop(name, None)
            every |= wire.pop(_AFTER_UNSIGNING, False)
    # Under a fixed budget, Claude refuses to go on with a tool loop that shows no thinking.
    if sent[-1]["role"] == "tool" and quirks.has_thinking_budget(arguments):
        loop = itertools.takewhile(lambda wire: wire["role"] != "user", reversed(sent))
        if not any(map(_is_signed, loop)):
            arguments.pop("thinking", None)
            arguments.pop("reasoning_effort", None)


def _is_signed(fields: Mapping[str, Any]) -> bool:
    """Whether it is Claude's thinking, which holds only after the very messages that it followed."""
    details = fields.get("reasoning_details") or ()
    return "thinking_blocks" in fields or any(str(each.get("format")).startswith("anthropic") for each in details)


def unsigned(message: Message) -> Message:
    """For a message that follows one that has changed."""
    return _without(message, _REASONING_FIELDS) if _is_signed(message.provider_fields or {}) else message


def without_plain_reasoning(message: Message) -> Message:
    return _without(message, _PLAIN_REASONING)


def _without(message: Message, names: tuple[str, ...]) -> Message:
    kept = {name: value for name, value in (message.provider_fields or {}).items() if name not in names}
    return replace(message, provider_fields=kept or None)
