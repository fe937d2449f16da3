"""One compression from start to end: a compressor proposes, and this checks, falls back and commits."""

import dataclasses
from typing import Any

from strategraph._callables import name_of
from strategraph.compression.budget import Budget
from strategraph.compression.context import AnyCompressor, CompressionContext, spending
from strategraph.compression.exchange import Exchange, size_of
from strategraph.compression.layout import Layout
from strategraph.errors import CompressionError, ContextOverflowError
from strategraph.llm.messages import Message
from strategraph.llm.model import Model
from strategraph.log.events import Data, EventType
from strategraph.log.history import History
from strategraph.log.records import message_record
from strategraph.runtime.context import Context
from strategraph.runtime.forgetting import erase_forgotten
from strategraph.tools.results import messages_in

_MOST_OVERFLOWS = 5
_CROWDED = 0.7


async def compress(
    ctx: Context, value: Any, compressor: AnyCompressor, model: Model, fallback: AnyCompressor | None
) -> None:
    if ctx._session.is_dry_run:
        return
    if ctx._session.owner:
        await erase_forgotten(ctx._journal)
    conversation, spent = ctx._scope.conversation, ctx._run.usage
    overflow = ctx.error if isinstance(ctx.error, ContextOverflowError) else None
    if overflow and ctx._run.overflows_in_a_row >= _MOST_OVERFLOWS:
        raise CompressionError(
            f"The provider refused {_MOST_OVERFLOWS} requests in a row as too long, each smaller than the last. "
            "Give the Model its real context_window, and check that max_tokens leaves room for a request."
        ) from overflow
    before, pending = await ctx.measure(value), messages_in(value)
    layout = Layout(conversation, input_pending=conversation.run_input is None and isinstance(value, str | Message))
    budget = Budget(ctx, layout, pending, before, overflowed=overflow is not None)
    if not overflow and _too_soon(ctx, before, budget):
        return
    job = CompressionContext(ctx, model, layout, budget, before)

    accepted, fell_back = await _first_that_works(job, compressor, fallback)
    view = layout.view(accepted)
    if overflow and budget.fixed + size_of(accepted) >= budget.before:
        detail = overflow._detail or str(overflow)
        if overflow.window and before.tokens < overflow.window // 2:
            raise CompressionError(
                f"A request of about {before.tokens:,} tokens overflowed, and nothing more can be removed "
                f"({detail}). Lower the Model's max_tokens, which counts toward the window."
            ) from overflow
        raise budget.too_big(overflow.window) from overflow
    if view == conversation.messages and budget.result_cap == conversation.result_cap and not fell_back:
        return
    record = {
        "reason": "overflow" if overflow else "too_big",
        "before": _sizes(before),
        "after": _sizes(budget.history_with(view, before)),
        "steps": job._steps,
        "fell_back": fell_back or any("error" in step for step in job._steps),
        "problems": job._problems,
        **spending(spent, ctx._run.usage),
        "view": _entries(view, ctx),
        "result_cap": budget.result_cap if conversation.open_calls else None,
    }
    ctx._journal.stage_view_change(EventType.COMPRESSION, record)
    _log(ctx, record)


def _too_soon(ctx: Context, before: History, budget: Budget) -> bool:
    """Where what is pinned nearly fills the window, each turn would compress again, and gain next to nothing."""
    conversation = ctx._scope.conversation
    if not conversation.compressed or budget.limit is None or budget.result_cap != conversation.result_cap:
        return False
    crowded = budget.pinned > budget.limit * _CROWDED
    return crowded and before.tokens <= (before.capacity or 0)


async def _first_that_works(
    job: CompressionContext, compressor: AnyCompressor, fallback: AnyCompressor | None
) -> tuple[list[Exchange], bool]:
    exchanges, room = job._layout.exchanges, job._budget.room
    already_fits = room is None or size_of(exchanges) <= room
    if already_fits and all(exchange.pinned or exchange.is_note for exchange in exchanges):
        return exchanges, False
    for falling_back, step in enumerate((compressor, fallback)):
        if step is None:
            raise CompressionError(
                f"{name_of(compressor)} could not compress the history: {job._steps[-1]['error']}. "
                "Leave out fallback=None to let a model-free step take over."
            )
        accepted = await job._attempt(step, exchanges)
        if accepted is not None and (room is None or size_of(accepted) <= room):
            return accepted, bool(falling_back)
        if accepted is not None:
            job._steps[-1] |= {
                "error": "what it kept does not fit the window",
                "error_type": "CompressionError",
            }
    if already_fits:
        return exchanges, True
    return await job._attempt(keep_only_pinned, exchanges) or [], True


def keep_only_pinned(exchanges: list[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if exchange.pinned]


def _entries(view: list[Message], ctx: Context) -> list[int | Data]:
    """An id for each message that stays as it is, and the whole of each that is new or rewritten."""
    conversation = ctx._scope.conversation
    shown, last_id = {message.id: message for message in conversation.messages}, conversation.last_id
    entries: list[int | Data] = []
    for message in view:
        if not message.id:
            last_id += 1
            message = dataclasses.replace(message, id=last_id)
        entries.append(message.id if shown.get(message.id) == message else message_record(message))
    return entries


def _sizes(history: History) -> Data:
    return {"messages": len(history.messages), "characters": history.characters, "tokens": history.tokens}


def _log(ctx: Context, record: Data) -> None:
    """Kinds and counts only: an error's text can quote the conversation. The event has the rest."""
    for step in record["steps"]:
        if "error" in step:
            ctx.log.warning(
                "a compressor failed and the next step took over; the compression event says why",
                compressor=step["compressor"],
                error=step["error_type"],
            )
    if record["problems"]:
        ctx.log.warning("a compressor reported problems; see the compression event", count=len(record["problems"]))
    if ctx._verbose:
        ctx.log.info("compressed", before=record["before"]["tokens"], after=record["after"]["tokens"])
