"""The `recall` tool, with which an agent reads back what compression took out of its view."""

import heapq
import re
from collections.abc import Iterator

from strategraph._text import one_line
from strategraph.compression.exchange import message_text
from strategraph.errors import ToolError
from strategraph.llm.messages import Image, Message
from strategraph.llm.tokens import characters_within, whole_lines_within
from strategraph.runtime.context import Context
from strategraph.tools.references import argument_text
from strategraph.tools.tool import tool

_PAGE_TOKENS = 2_500
_PAGE_SHARE = 0.2  # Of the window, so that a page is never itself cut.
_MOST_HITS = 8
_MOST_WORDS = 20
# Scripts with no spaces to split at.
_UNSPACED_PAIR = re.compile(r"(?=([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{2}))")


@tool(idempotent=True)
async def recall(ctx: Context, handle: str = "", query: str = "", offset: int = 0) -> str | list[str | Image]:
    """Read back earlier messages that were removed or shortened to save space.

    Args:
        handle: The message to read, such as "m12". Notes on earlier messages give these.
        query: Words to search the removed messages for.
        offset: The character at which to start reading.
    """
    capacity = ctx.history.capacity
    tokens = max(int(min(_PAGE_TOKENS, (capacity or 1e9) * _PAGE_SHARE / ctx._scope.meter.scale)), 20)
    if not handle.strip():
        return _search(list(_out_of_view(ctx)), query, tokens)
    number = re.fullmatch(r"\W*m?(\d{1,12})\W*", handle, re.IGNORECASE)
    message = ctx._scope.conversation.originals.get(int(number[1])) if number else None
    if message is None and number and 0 < int(number[1]) <= ctx._scope.conversation.last_id and ctx._session.snapshot:
        raise ToolError(f"m{number[1]} has expired: the session's older events were deleted.")
    if message is None:
        raise ToolError(f"No message has the handle {handle[:40]!r}. Handles look like 'm12'; or search with query.")
    if query.strip() and not offset:
        return _search([message], query, tokens)
    page = _page(message, _source(message, ctx), offset, tokens)
    return [page, *message.images] if message.images and not offset else page


recall._reads_removed = True


def _source(message: Message, ctx: Context) -> str:
    """For a result, its call, which may be out of view."""
    originals = ctx._scope.conversation.originals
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
    conversation = ctx._scope.conversation
    shown = {message.id: message.characters for message in conversation.messages}
    recalls: set[str | None] = set()
    for message in conversation.originals.values():
        if message.role == "assistant":
            recalls = {call.id for call in message.tool_calls if call.name == recall.name}
        repeats = message.tool_call_id in recalls or (message.tool_calls and len(recalls) == len(message.tool_calls))
        if shown.get(message.id) != message.characters and message.origin not in ("summary", "prompt") and not repeats:
            yield message


def _search(messages: list[Message], query: str, tokens: int) -> str:
    """Rarer words count for more, the exact phrase most, and later messages win ties."""
    words = [word.strip("\"'`()[]{},;:?!") or word for word in query.lower().split()[:_MOST_WORDS]]
    if not words:
        raise ToolError("Give a handle such as 'm12' to read a message, or a query to search for one.")
    pairs = _UNSPACED_PAIR.findall(query)[: 2 * _MOST_WORDS]
    terms = list(dict.fromkeys([" ".join(query.lower().split()), *words, *pairs]))
    found: dict[int, list[str]] = {}
    frequency = dict.fromkeys(terms, 0)
    for position, message in enumerate(messages):
        text = "\n".join([message_text(message), *map(argument_text, message.tool_calls)]).lower()
        for term in terms:
            if term in text:
                found.setdefault(position, []).append(term)
                frequency[term] += 1
    if not found:
        return f"No match for {query[:200]!r} in {len(messages)} removed or shortened messages."
    best = heapq.nlargest(_MOST_HITS, found, key=lambda n: (sum(1 + 1 / frequency[term] for term in found[n]), n))
    lines = [f"{len(found)} matching messages, the best first. Read one with recall(handle, offset)."]
    for position in best:
        message, rarest = messages[position], min(found[position], key=frequency.__getitem__)
        text = message_text(message)
        match = re.search(re.escape(rarest), text, re.IGNORECASE)
        start = max((match.start() if match else 0) - 80, 0)
        snippet = " ".join(text[start : start + 320].split())
        lines.append(f"{message.handle} ({message.role}, offset {start} of {len(text)}): {snippet}")
    answer = "\n".join(lines)
    return answer[: characters_within(answer, max(tokens, 150))]
