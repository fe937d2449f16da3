"""What full-text search means, in every store."""

import json
from collections.abc import Iterator
from typing import Any

from strategraph.log.events import Data, Event
from strategraph.log.store import Hit
from strategraph.stores.snippets import snippet
from strategraph.stores.words import Query

# These repeat other messages or memory entries, so a search would find copies, forgotten entries and itself.
_UNSEARCHED_ORIGINS = ("prompt", "memory", "summary", "repair")
_UNSEARCHED_TOOLS = ("memory_write", "memory_forget", "search_events", "recall")


def searched_text(message: Data) -> str:
    """What a search sees of a message event's data: the content, and each call's name and argument values."""
    if message.get("origin") in _UNSEARCHED_ORIGINS:
        return ""
    parts = [message.get("content")]
    for call in message.get("tool_calls") or ():
        if isinstance(call, dict) and call.get("name") not in _UNSEARCHED_TOOLS:
            parts += call.get("name"), _decoded(call.get("arguments"))
    return "\n".join(_values(parts))


def hit(event: Event, query: Query) -> Hit:
    data = event.data
    line = snippet(searched_text(data), query.loose)
    return Hit(event.session, event.seq, f"m{data.get('id', 0)}", data.get("role", ""), event.time, line)


def _decoded(arguments: Any) -> Any:
    try:
        return json.loads(arguments)
    except (TypeError, ValueError, RecursionError):  # A model's broken JSON is searched as it was written.
        return arguments


def _values(tree: Any) -> Iterator[str]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None and value != "":
            yield str(value)
