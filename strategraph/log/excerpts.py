"""Showing the head and tail of a result that is too big to show whole."""

import dataclasses

from strategraph.llm.attachments import listed
from strategraph.llm.messages import Message
from strategraph.llm.tokens import MESSAGE_TOKENS, whole_lines_within

_NOTICE_TOKENS = 50
SMALLEST_EXCERPT = MESSAGE_TOKENS + _NOTICE_TOKENS + 10
Shown = tuple[int, int, int] | str
"""How many characters of the head and of the tail, and how many pictures or documents; or the text to show instead."""


def what_fits(message: Message, tokens: int) -> tuple[int, int, int] | None:
    """None if all of it does."""
    if message.tokens <= max(tokens, SMALLEST_EXCERPT):
        return None
    pictures = Message("tool", images=message.images)
    while pictures.images and pictures.tokens + SMALLEST_EXCERPT > tokens:
        pictures = Message("tool", images=pictures.images[:-1])
    room = max(tokens - pictures.tokens - _NOTICE_TOKENS, 10)
    head = whole_lines_within(message.content, room * 2 // 3)
    rest = message.content[max(head, len(message.content) - room * 2) :]
    return head, whole_lines_within(rest[::-1], room // 3), len(pictures.images)


def excerpt(message: Message, shown: Shown) -> Message:
    if isinstance(shown, str):
        return message.with_content(shown)
    head, tail, pictures = shown
    text = message.content
    missing = f"{len(text) - head - tail:,} characters"
    way = f'To read on: recall(handle="{message.handle}", offset={head})'
    if pictures < len(message.images):
        missing += f" and {listed(message.images[pictures:])}"
        if head:  # They come only with the first page.
            way += ". For what is not text, use offset=0"
    notice = f"\n[{missing} left out here. {way}]\n"
    content = text[:head] + notice + text[len(text) - tail :]
    return dataclasses.replace(message, content=content, images=message.images[:pictures])


def even_cap(sizes: list[int], total: int) -> int:
    """The cap at which the sizes add up to `total`: small ones stay whole, and big ones share the rest."""
    for done, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - done)
        if size > share:
            return max(share, 0)
        total -= size
    return max(sizes, default=0)


def capped(message: Message, tokens: int | None) -> Message:
    """The message, or an excerpt if it is a result above the cap."""
    shown = what_fits(message, tokens) if tokens is not None and message.role == "tool" else None
    return excerpt(message, shown) if shown else message
