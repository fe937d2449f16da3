"""Signs of calls or results in a form that no reader understands.

Many formats have a role and content. Read as a plain chat, such a run would lose its calls and still give figures.
"""

import re
from itertools import pairwise

from strategraph.transcripts.parsing import Entry, Json, RawRun, UnknownFormat, blocks_in, peek, quoted

_ABOUT_A_CALL = re.compile(
    r"(tool|function)([-_]?(call|use|invocation|request|result|response|return|output|id)s?)*", re.IGNORECASE
)
_READ_TYPES = ("tool_use", "tool_result")
_READ_KEYS = ("tool_calls", "function_call")
# A provider runs these itself, so they have no result to replay.
_BUILT_IN = re.compile(r"^(server|mcp)_|_tool_result$")


def check_type(kind: object) -> None:
    if isinstance(kind, str) and _ABOUT_A_CALL.fullmatch(kind):
        raise _unknown(kind)


def check_message(record: Json) -> None:
    role = record.get("role")
    if role is None:
        check_type(record.get("type"))
    elif str(role).strip().lower() not in ("tool", "function"):  # Their content is a tool's own JSON.
        check_type(role)
        for block in blocks_in(record.get("content")):
            if peek(block, "type") not in _READ_TYPES:
                _check_block(block)


def check_call(record: Json) -> None:
    if isinstance(record.get("function"), str):  # Inspect names the tool so.
        raise _unknown("function")


def check_run(run: RawRun, entries: list[Entry]) -> None:
    """A run in which calls or results were not found must show no trace of them."""
    if not any(message.role == "tool" for message in run.messages):
        for place, value in entries:
            if isinstance(value, dict) and "role" in value:
                _check_keys(value, place)
    elif not any(message.tool_calls for message in run.messages):
        roles = (message.role for message in run.messages)
        if ("assistant", "tool") in pairwise(roles):
            raise UnknownFormat("it has tool results, but no call was found")


def _check_keys(record: Json, place: str) -> None:
    holders = [record, *blocks_in(record.get("parts"))]
    keys = [key for holder in holders for key in _call_keys(holder) if key not in _READ_KEYS]
    kinds = (str(peek(part, "type")) for part in holders[1:])
    keys += filter(_ABOUT_A_CALL.fullmatch, kinds)
    calls = blocks_in(record.get("tool_calls"))
    keys += (key for call in calls for key in ("result", "output", "response") if peek(call, key))
    if keys:
        raise _unknown(keys[0], place)


def _check_block(block: object) -> None:
    if not isinstance(block, dict) or _BUILT_IN.search(kind := str(block.get("type") or "")):
        return
    check_type(kind)
    keys = _call_keys(block) or [key for key in ("arguments", "args", "input") if key in block and "name" in block]
    if keys:
        raise _unknown(kind or keys[0])


def _call_keys(record: object) -> list[str]:
    filled = record.items() if isinstance(record, dict) else ()
    return [key for key, value in filled if _ABOUT_A_CALL.fullmatch(key) and value and not isinstance(value, int)]


def _unknown(name: str, *places: str) -> UnknownFormat:
    return UnknownFormat(f"a tool call or result is given as {quoted(name)}", *places)
