"""The reasoning that a provider wants back with its reply, for the layers that change a history."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from strategraph.llm.messages import Message

_PLAIN = ("reasoning_content", "reasoning")
REASONING_FIELDS = ("thinking_blocks", "reasoning_details", *_PLAIN)


def is_signed(fields: Mapping[str, Any]) -> bool:
    """Whether it is Claude's thinking, which holds only after the very messages that it followed."""
    details = fields.get("reasoning_details") or ()
    return "thinking_blocks" in fields or any(str(each.get("format")).startswith("anthropic") for each in details)


def unsigned(message: Message) -> Message:
    """For a message that follows one that has changed."""
    return _without(message, REASONING_FIELDS) if is_signed(message.provider_fields or {}) else message


def without_plain_reasoning(message: Message) -> Message:
    return _without(message, _PLAIN)


def _without(message: Message, names: tuple[str, ...]) -> Message:
    kept = {name: value for name, value in (message.provider_fields or {}).items() if name not in names}
    return replace(message, provider_fields=kept or None)
