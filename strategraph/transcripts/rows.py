"""A conversation from the user's own rows, as the valid history that a session can start from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from strategraph._logging import get_logger
from strategraph.errors import ConfigurationError
from strategraph.llm.messages import Message
from strategraph.transcripts.openai_chat import read_message
from strategraph.transcripts.parsing import Problem, at, blocks_in, described, numbered, peek
from strategraph.transcripts.repair import repaired

Rows = Iterable[Message | Mapping[str, Any]]


def history_from(rows: Rows | None) -> tuple[Message, ...]:
    if isinstance(rows, str | bytes | Mapping | Message) or not isinstance(rows, Iterable | None):
        raise ConfigurationError(f"history= takes a list of Messages or OpenAI-style dicts, not {type(rows).__name__}.")
    messages, repairs = [], Counter[str]()
    try:
        for place, row in numbered(list(rows or ()), "message"):
            if isinstance(row, Message) and row.id and row.origin == "prompt":
                continue  # Another run's, and perhaps written for another user.
            with at(place):
                messages.append(_read(row, repairs))
        history = repaired(messages, repairs, needs_reply=False)
    except Problem as problem:
        raise ConfigurationError(described(problem, "history=")) from None
    if repairs:
        get_logger().warning("the history was repaired", repairs=dict(repairs))
    return history


def _read(row: object, repairs: Counter[str]) -> Message:
    if not isinstance(row, Message):
        if any(peek(block, "type") in ("tool_use", "tool_result") for block in blocks_in(peek(row, "content"))):
            raise Problem("it is in Anthropic's form. Pass load_transcripts(rows)[0].messages")
        row = read_message(dict(row) if isinstance(row, Mapping) else row, repairs)
    # The agent's own prompt would take its place, and a note's handles were another session's.
    return replace(row, origin="node") if row.origin in ("prompt", "summary") and row.role != "tool" else row
