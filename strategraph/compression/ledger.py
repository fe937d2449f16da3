"""Ledger: old exchanges become one readable record, with no model needed."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph.compression.ledger_book import TITLE, book_of
from strategraph.compression.ledger_note import DECISIONS, REQUEST_SHARE, REQUESTS, Contents, write_note
from strategraph.compression.quoting import out_of_view, tokens_for
from strategraph.errors import CompressionError, ModelError
from strategraph.llm.tokens import MESSAGE_TOKENS, text_tokens
from strategraph.log.exchanges import NOTE_HEADING, Exchange, message_text, size_of, split_tail
from strategraph.runtime.compression import CompressionContext

_AIM = 0.9  # Of the target: all that is kept is paid for again, uncached, after each compression.
_NOTE_SHARE = 0.85  # Of the aim, unless `max_tokens` is less. The latest exchanges get the rest.
_SMALLEST_NOTE = 150  # Below this it would be headings alone.
_DECISIONS_QUESTION = (
    "List the decisions made in this transcript and the reason for each, in a few short lines. "
    "Keep those from any earlier notes that still hold."
)


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """Keeps the latest exchanges, and folds the rest into a note that a colleague could take over from.

    The note is written from the log each time, not from the last note, so it does not decay.
    Each entry has a handle. Changes and failures are recognised by argument names, common shell commands, exit codes
    and verbs such as "book" in a tool's name. Paths and symbols take a tenth to a quarter of the note.

    If the user's requests do not all fit the target, the longest are cut to their head and tail, and then those in the
    middle of the session are left out. The note says so. What a node said in the user's role is listed apart.

    Args:
        max_tokens: The cap on the note, apart from the user's own words, which stay whole while there is room.
        decisions: Whether the retrieval model adds a short summary of the decisions made.
    """

    max_tokens: int = 6_000
    decisions: bool = False

    def __post_init__(self) -> None:
        check_count(100, max_tokens=self.max_tokens)

    @property
    def needs_model(self) -> bool:
        """Whether it calls the retrieval model."""
        return self.decisions

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
        return await self.within(ctx, exchanges, ctx.target)

    async def within(
        self,
        ctx: CompressionContext,
        exchanges: list[Exchange],
        target: int,
        quoted_ids: Collection[int] = (),
        *,
        only_exact: bool = False,
    ) -> list[Exchange | str]:
        """Compress to a smaller target, for a compressor that puts a note of its own beside the ledger.

        Args:
            ctx: The compression's context.
            exchanges: What is to be shortened.
            target: In place of `ctx.target`.
            quoted_ids: The requests and earlier notes that the other note has, or takes the place of.
            only_exact: Whether to keep to the user's words, changes, installations and failures.
        """
        book, aim = await book_of(ctx), int(target * _AIM)
        kept = [message for exchange in ctx.kept for message in exchange.messages]
        words = tokens_for(REQUESTS, out_of_view(book.requests, {*quoted_ids, *(message.id for message in kept)}))
        if words and words + _SMALLEST_NOTE <= target:
            aim = max(aim, words + _SMALLEST_NOTE)
            for_note = max(min(self.max_tokens + words, int(aim * _NOTE_SHARE)), words + _SMALLEST_NOTE)
        else:
            for_note = min(self.max_tokens + min(words, int(aim * REQUEST_SHARE)), int(aim * _NOTE_SHARE))
        older, tail = split_tail(exchanges, aim - for_note)
        if not size_of(older):
            return list(exchanges)
        heading = text_tokens(NOTE_HEADING) + MESSAGE_TOKENS
        least = min(_SMALLEST_NOTE, ctx.room or _SMALLEST_NOTE)
        tokens, cap = min(max(aim - size_of(tail), least), size_of(older)) - heading, self.max_tokens - heading
        shown = [*kept, *(message for exchange in tail for message in exchange.messages)]
        decisions = await _decisions(ctx, older, min(tokens, cap) // 4) if self.decisions else ""
        shown_ids, text = {*quoted_ids, *(message.id for message in shown)}, "\n".join(map(message_text, shown))
        summaries = {each.id: each for each in (*book.inherited, book.summary) if each and each.id not in shown_ids}
        whole_ids = {message.id for message in shown if ctx.context.originals.get(message.id) is message}
        contents = Contents(book, shown_ids, whole_ids, text, [*summaries.values()], decisions, only_exact)
        await asyncio.sleep(0)  # Writing is the longest stretch of a compression, so it stands alone.
        written = write_note(contents, tokens, cap)
        await asyncio.sleep(0)
        return [*tail] if only_exact and written == TITLE else [written, *tail]


async def _decisions(ctx: CompressionContext, older: list[Exchange], tokens: int) -> str:
    try:
        return await ctx.summarize(older, _DECISIONS_QUESTION, max(tokens, 150))
    except (CompressionError, ModelError) as error:
        ctx.report(f"The summary of decisions could not be brought up to date: {error}")
    notes = (e.messages[0].content for e in older if e.messages[0].content.startswith(NOTE_HEADING + TITLE))
    opening = next(notes, "").partition(f"\n{REQUESTS}\n")[0]  # A user's words may have any heading in them.
    return opening.partition(f"\n{DECISIONS}\n")[2].partition("\n## ")[0]
