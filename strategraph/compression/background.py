"""Background: a compressor that works while the run goes on."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strategraph.compression.ledger import Ledger
from strategraph.compression.ledger_book import TITLE
from strategraph.errors import CompressionError, ConfigurationError
from strategraph.llm.messages import Message
from strategraph.log.exchanges import NOTE_HEADING, Exchange, size_of
from strategraph.runtime.compression import AnyCompressor, CompressionContext, check_compressor

_STARTED = "compression_started"
_WAIT_SECONDS = 0.01


@dataclass(frozen=True)
class _Job:
    """A compression under way, and the history that it started from."""

    task: asyncio.Task[Any]
    exchanges: list[Exchange]
    originals: Sequence[Message]


@dataclass(frozen=True)
class Background:
    """Starts a compressor before the trigger, and takes its proposal once the trigger fires, so no turn waits for it.

    What was said meanwhile stays. If the window fills first, the fallback steps in, and the late notes join it.

    The work goes on between runs, while the same `Agent` has the session loaded. Its calls are logged with the next
    step, so one that is cut off, or ends after the session's last step, is in no run's usage. A replay always waits.

    Args:
        compressor: The one that does the work.
        head_start: It starts when the history is this share short of the trigger.
    """

    compressor: AnyCompressor
    head_start: float = 0.2

    def __post_init__(self) -> None:
        check_compressor(self.compressor)
        if not isinstance(self.head_start, int | float) or not 0 <= self.head_start <= 0.4:
            raise ConfigurationError(f"head_start is a share from 0 to 0.4, such as 0.2, not {self.head_start!r}.")

    @property
    def needs_model(self) -> bool:
        """Whether its compressor calls the retrieval model."""
        return bool(getattr(self.compressor, "needs_model", False))

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> Sequence[Exchange | str]:
        cache, key = ctx.context.cache, (Background, ctx.context.node)
        job = cache.get(key)
        if job and not _still_holds(job, ctx):
            job = cache[key] = None
        if job is None:
            # A job that was lost, as with a process for each turn, would be lost again.
            if not ctx.context.too_big or _has_started_one(ctx):
                return exchanges if ctx.is_early else await ctx.attempt(self.compressor, exchanges)
            job = cache[key] = _Job(await ctx.start(self.compressor, exchanges), exchanges, ctx.originals)
            ctx.context.emit(_STARTED)
        now = {exchange.messages[0].id for exchange in exchanges}
        is_late = any(each.messages[0].id not in now for each in job.exchanges if not each.pinned)
        if ctx.is_early and not is_late:
            return exchanges
        await asyncio.wait([job.task], timeout=_WAIT_SECONDS)
        if not job.task.done():
            if ctx.room is None or size_of(exchanges) <= ctx.room:
                return exchanges
            raise CompressionError("the window filled before its answer came")
        del cache[key]
        proposal, then = ctx.collect(job.task), {exchange.messages[0].id for exchange in job.exchanges}
        joined = [each for each in proposal if each.is_note or each.messages[0].id in now]
        joined += [exchange for exchange in exchanges if exchange.messages[0].id not in then]
        if not is_late and (ctx.room is None or size_of(joined) <= ctx.room):
            return joined
        notes = [e for e in proposal if e.is_note and not e.messages[0].content.startswith(NOTE_HEADING + TITLE)]
        replaced = [message.id for message in job.originals if message.origin == "summary"] if notes else []
        return [*notes, *await Ledger().within(ctx, exchanges, max(ctx.target - size_of(notes), 0), replaced)]


def _still_holds(job: _Job, ctx: CompressionContext) -> bool:
    """Not if a limit stopped it, its event loop is gone, or a message that it read has been erased or taken back."""
    task = job.task
    is_alive = (
        not (task.cancelled() or task.exception()) if task.done() else task.get_loop() is asyncio.get_running_loop()
    )
    return is_alive and all(ctx.context.originals.get(message.id) is message for message in job.originals)


def _has_started_one(ctx: CompressionContext) -> bool:
    own = (event.type for event in reversed(ctx.context.events) if event.scope == ctx.context.scope)
    return f"custom.{_STARTED}" in itertools.takewhile(lambda kind: kind != "compression", own)
