"""The `recall` tool, with which an agent reads back what compression took out of its view."""

import re
from collections.abc import Iterator

from strategraph._text import one_line
from strategraph.errors import ToolError
from strategraph.llm.messages import Image, Message
from strategraph.llm.tokens import characters_within, whole_lines_within
from strategraph.log.exchanges import message_text
from strategraph.runtime.context import Context
from strategraph.tools.tool import tool

_PAGE_TOKENS = 2_500
_PAGE_SHARE = 0.2  # Of the window, so that a page is never itself cut.
_MOST_HITS = 8


@tool(idempotent=True, reads_history=True)
async def recall(ctx: Context, handle: str = "", query: str = "", offset: int = 0) -> str | list[str | Image]:
    """Read back earlier messages that were removed or shortened to save space.

    Args:
        handle: The message to read, such as "m12". Notes on earlier messages give these.
        query: Words to search the removed messages for.
        offset: The character at which to start reading.
    """
    history = ctx.history
    tokens = max(int(min(_PAGE_TOKENS, (history.capacity or 1e9) * _PAGE_SHARE / history.scale)), 20)
    if not handle.strip():
        return _search(ctx, list(_out_of_view(ctx)), query, tokens)
    number = re.fullmatch(r"\W*m?(\d{1,12})\W*", handle, re.IGNORECASE)
    message = ctx.originals.get(int(number[1])) if number else None
    if message is None and number and 0 < int(number[1]) <= trimmed_through(ctx):
        raise ToolError(f"m{number[1]} has expired: the session's older events were deleted.")
    if message is None:
        raise ToolError(f"No message has the handle {handle[:40]!r}. Handles look like 'm12'; or search with query.")
    if query.strip() and not offset:
        return _search(ctx, [message], query, tokens)
    page = _page(message, _source(message, ctx), offset, tokens)
    return [page, *message.images] if message.images and not offset else page


def trimmed_through(ctx: Context) -> int:
    """The id of the last message that was deleted from the log, or 0."""
    first = ctx.events[0]
    return int(first.data["conversation"]["last_id"]) if first.type == "snapshot" else 0


def _source(message: Message, ctx: Context) -> str:
    """For a result, its call, which may be out of view."""
    originals = ctx.originals
    earlier = (originals.get(number) for number in range(message.id - 1, 0, -1) if message.role == "tool")
    call = next((c for m in earlier if m for c in m.tool_calls if c.id == message.tool_call_id), None)
    return f"result of {one_line(f'{call.name} {call.arguments_json}', 80)}" if call else message.role


def _page(message: Message, source: str, offset: int, tokens: int) -> str:
    text = message_text(message)
    if not 0 <= offset < max(len(text), 1):
        raise ToolError(f"{message.handle} has {len(text)} characters, so offset must be from 0 to below that.")
    end = offset + whole_lines_within(text[offset : offset + tokens * 5], tokens)
    more = f'\n[To read on: recall(handle="{message.handle}", offset={end})]' if end < len(text) else ""
    return f"[{message.handle}, {source}, characters {offset} to {end} of {len(text)}]\n{text[offset:end]}{more}"


def _out_of_view(ctx: Context) -> Iterator[Message]:
    """Not notes or earlier recalls, which only repeat what the originals say."""
    shown = {message.id: message.characters for message in ctx.history.messages}
    recalls: set[str | None] = set()
    for message in ctx.originals.values():
        if message.role == "assistant":
            recalls = {call.id for call in message.tool_calls if call.name == recall.name}
        repeats = message.tool_call_id in recalls or (message.tool_calls and len(recalls) == len(message.tool_calls))
        if shown.get(message.id) != message.characters and message.origin not in ("summary", "prompt") and not repeats:
            yield message


def _search(ctx: Context, messages: list[Message], query: str, tokens: int) -> str:
    if not query.strip():
        raise ToolError("Give a handle such as 'm12' to read a message, or a query to search for one.")
    if not (found := ctx.search(query, messages)):
        return f"No match for {query[:200]!r} in {len(messages)} removed or shortened messages."
    lines = [f"{len(found)} matching messages, the best first. Read one with recall(handle, offset)."]
    for message, offset in found[:_MOST_HITS]:
        text, start = message_text(message), max(offset - 80, 0)
        snippet = " ".join(text[start : start + 320].split())
        lines.append(f"{message.handle} ({message.role}, offset {start} of {len(text)}): {snippet}")
    answer = "\n".join(lines)
    return answer[: characters_within(answer, max(tokens, 150))]
