"""The `recall` tool, with which an agent reads back what compression took out of its view.

A query ranks passages by BM25, ignoring English endings and function words. If nothing matches, the latest 5,000
passages are searched for parts of words. An agent with no other tool is offered it only once something is out of view.
"""

import re

from strategraph.errors import ToolError
from strategraph.llm.messages import Image, Message
from strategraph.llm.tokens import characters_within, text_tokens, whole_lines_within
from strategraph.runtime.context import Context
from strategraph.stores.passages import readable, source_of
from strategraph.tools.tool import tool

_PAGE_TOKENS = 2_500
_PAGE_SHARE = 0.2  # Of the window, so that a page is never itself cut.
_MOST_PASSAGES = 40


@tool(idempotent=True, reads_history=True)
async def recall(ctx: Context, handle: str = "", query: str = "", offset: int = 0) -> str | list[str | Image]:
    """Read back earlier messages that were removed or shortened to save space.

    Args:
        handle: The message to read, such as "m12". Notes on earlier messages give these.
        query: A question, or words, to search the removed messages for.
        offset: The character at which to start reading.
    """
    history = ctx.history
    tokens = max(int(min(_PAGE_TOKENS, (history.capacity or 1e9) * _PAGE_SHARE / history.scale)), 20)
    if not handle.strip():
        return await _search(ctx, None, query, tokens)
    number = re.fullmatch(r"\W*m?(\d{1,12})\W*", handle, re.IGNORECASE)
    message = ctx.originals.get(int(number[1])) if number else None
    if message is None and number and 0 < int(number[1]) <= trimmed_through(ctx):
        raise ToolError(f"m{number[1]} has expired: the session's older events were deleted.")
    if message and (message.key or message.lifetime == "next_request") and _has_lapsed(message, ctx):
        raise ToolError(f"{message.handle} no longer holds: it was withdrawn, replaced or meant for one request.")
    if message is None:
        raise ToolError(f"No message has the handle {handle[:40]!r}. Handles look like 'm12'; or search with query.")
    if query.strip() and not offset:
        return await _search(ctx, message, query, tokens)
    page = _page(message, _source(message, ctx), offset, tokens)
    return [page, *message.images] if message.images and not offset else page


def trimmed_through(ctx: Context) -> int:
    """The id of the last message that was deleted from the log, or 0."""
    first = ctx.events[0]
    return int(first.data["conversation"]["last_id"]) if first.type == "snapshot" else 0


def _has_lapsed(message: Message, ctx: Context) -> bool:
    if message.lifetime == "next_request":
        return all(each.id != message.id for each in ctx.history.messages)
    return any(each.key == message.key and each.id > message.id for each in ctx.originals.values())


def _source(message: Message, ctx: Context) -> str:
    """For a result, its call, which may be out of view."""
    originals = ctx.originals
    earlier = (originals.get(number) for number in range(message.id - 1, 0, -1) if message.role == "tool")
    call = next((c for m in earlier if m for c in m.tool_calls if c.id == message.tool_call_id), None)
    return source_of(message, call)


def _page(message: Message, source: str, offset: int, tokens: int) -> str:
    text = readable(message)
    if not 0 <= offset < max(len(text), 1):
        raise ToolError(f"{message.handle} has {len(text)} characters, so offset must be from 0 to below that.")
    end = offset + whole_lines_within(text[offset : offset + tokens * 5], tokens)
    more = f'\n[To read on: recall(handle="{message.handle}", offset={end})]' if end < len(text) else ""
    return f"[{message.handle}, {source}, characters {offset} to {end} of {len(text)}]\n{text[offset:end]}{more}"


async def _search(ctx: Context, within: Message | None, query: str, tokens: int) -> str:
    if not query.strip():
        raise ToolError("Give a handle such as 'm12' to read a message, or a query to search for one.")
    if not (found := await ctx.search(query, within=within, limit=_MOST_PASSAGES, loose=True)):
        where = within.handle if within else "the messages that were removed or shortened"
        return f"No match for {query[:200]!r} in {where}. Try other words."
    heading = "The passages that match best, the best first. To read on in one: recall(handle, offset)."
    best, *others = map(str, found)
    page = f"{heading}\n\n{best[: characters_within(best, max(tokens - text_tokens(heading), 150))]}"
    for passage in others:
        if text_tokens(longer := f"{page}\n\n{passage}") <= tokens:
            page = longer
    return page
