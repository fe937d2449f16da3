"""What `record_values=True` adds to the log: values as a person would read them. Nothing is ever restored from them."""

import json
from collections.abc import Sequence
from typing import Any

from strategraph._text import well_formed
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import Reply
from strategraph.log.events import Data
from strategraph.log.session import state_path
from strategraph.log.store import Scratch
from strategraph.runtime.frame import Frame
from strategraph.tools.plain_data import json_text
from strategraph.tools.results import ToolResult

_LONGEST_VALUE = 4_000
"""In characters. A value is logged again at each step that it passes."""
_LONGEST_MESSAGE = 20_000
_MOST_ITEMS = 100


def for_display(value: Any) -> Any:
    match value:
        case str():
            return _cut(value, _LONGEST_VALUE)
        case list() | tuple():
            more = [f"[… {len(value) - _MOST_ITEMS:,} more]"] * (len(value) > _MOST_ITEMS)
            return [*map(for_display, value[:_MOST_ITEMS]), *more]
        case Reply():
            return _fields("Reply", text=value.text, tool_calls=value.tool_calls, denied=value.denied)
        case Message():
            return _fields("Message", role=value.role, content=value.content, tool_calls=value.tool_calls)
        case ToolCall():
            return _fields("ToolCall", name=value.name, arguments=value.arguments)
        case ToolResult():
            return _fields("ToolResult", name=value.call.name, content=value.content, is_error=value.is_error)
    text = json_text(value, drains=False)[0]
    return json.loads(text) if len(text) <= _LONGEST_VALUE else _cut(text, _LONGEST_VALUE)


def state_after(frame: Frame, changed: Scratch, lasting: Data) -> Data:
    """By class, the run's and the session's objects once these changes are saved."""
    saved = frame.session.scratch_at(state_path(frame.scope.agent.path))
    of_the_run = {key.rpartition("|")[2]: entry["value"] for key, entry in {**saved, **changed}.items() if entry}
    objects = {f"{name} (session)": value for name, value in (frame.session.state | lasting).items()} | of_the_run
    return {name.rpartition(".")[2]: for_display(value) for name, value in objects.items()}


def side_call(asked: Sequence[Message], reply: Message, earlier: int = 0) -> Data:
    """The first `earlier` messages are the history's, which the log has."""
    said = [{"role": m.role, "content": _cut(m.content, _LONGEST_MESSAGE)} for m in asked[earlier:]]
    history = [{"role": "history", "content": f"[The first {earlier:,} messages of the history.]"}] * bool(earlier)
    calls = (f"{call.name}({call.arguments_json})" for call in reply.tool_calls)
    return {"input": [*history, *said], "output": _cut("\n".join([reply.content, *calls]).strip(), _LONGEST_MESSAGE)}


def _fields(kind: str, **fields: Any) -> Data:
    return {"type": kind, **{name: for_display(value) for name, value in fields.items() if value}}


def _cut(text: str, longest: int) -> str:
    if len(text) > longest:
        text = f"{text[: longest * 3 // 4]}\n[… {len(text) - longest:,} more characters]\n{text[-longest // 4 :]}"
    return well_formed(text)
