"""One compression from start to end: a compressor proposes, and this checks, falls back and commits."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from strategraph._callables import awaited, name_of, with_context
from strategraph._text import one_line
from strategraph.errors import RUN_STOPPERS, CompressionError, ConfigurationError, ContextOverflowError
from strategraph.llm.messages import Message
from strategraph.llm.model import Model
from strategraph.llm.request import Usage
from strategraph.log.events import Data, EventType
from strategraph.log.exchanges import NOTE_HEADING, Exchange, Layout, Proposal, size_of
from strategraph.log.forgetting import erase_forgotten
from strategraph.log.history import Conversation, History
from strategraph.log.records import message_record
from strategraph.runtime.budget import Budget
from strategraph.runtime.frame import Frame
from strategraph.runtime.reading import Reader, transcript_of, write_summary
from strategraph.tools.results import is_results

if TYPE_CHECKING:
    from strategraph.runtime.context import Context

T = TypeVar("T")
_HEADING_TOKENS = Message("user", NOTE_HEADING).tokens
_MOST_OVERFLOWS = 5
_CROWDED = 0.7


class Compressor(Protocol):
    """Proposes a shorter history: exchanges to keep, and strings as notes. It may be async.

    A function of `(exchanges)` alone will do too. Whatever it returns, `Compress` keeps the pinned
    exchanges, pairs calls with results, and falls back if the proposal is unusable.
    """

    def __call__(self, ctx: "CompressionContext", exchanges: list[Exchange], /) -> Proposal | Awaitable[Proposal]: ...


AnyCompressor = Compressor | Callable[[list[Exchange]], Proposal | Awaitable[Proposal]]


class Outcome(NamedTuple):
    """Of a compressor that worked in the background."""

    accepted: list[Exchange] | None
    record: Data
    usage: Usage


class CompressionContext:
    """What a compressor is given besides the exchanges. Sizes are in the unit of `Exchange.tokens`.

    Attributes:
        context: That of the node which compresses, for the session, its log and the run's `deps`.
        target: The tokens to aim for, over all that is returned except pinned exchanges.
        room: The most that may be returned, likewise; None if no window is known.
        kept: What stays whatever is returned: the pinned exchanges, and the one that the model has yet to see.
        is_early: Whether the trigger has yet to fire. Only a compressor with a `head_start` is asked then.
    """

    def __init__(
        self,
        context: "Context",
        frame: Frame,
        model: Model | str | None,
        layout: Layout,
        budget: Budget,
        before: History,
        record: Data,
    ) -> None:
        self.context, self.kept = context, layout.kept
        self.is_early = record["reason"] == "early"
        self.target: int = budget.target
        self.room: int | None = budget.room
        self._frame, self._model, self._reader = frame, model, Reader(frame, model)
        self._layout, self._budget, self._before, self._record = layout, budget, before, record

    @property
    def model(self) -> Model:
        """The retrieval model, which by default is the agent's own."""
        return self._reader.model

    @property
    def originals(self) -> Sequence[Message]:
        """Every message of the session, whole and in order, whatever earlier compressions removed."""
        return list(self.context.originals.values())

    @property
    def compressed_through(self) -> int:
        """The id of the latest message that an earlier compression removed or rewrote, or 0."""
        return self._frame.scope.conversation.compressed_through

    async def summarize(
        self, exchanges: Sequence[Exchange], instructions: str | None = None, max_tokens: int = 2_000
    ) -> str:
        """Have the retrieval model summarise the exchanges, in as many parts as its window needs.

        It reads all that the agent was shown, which of a cut result is the excerpt.
        Raises `CompressionError` if what it writes is no usable summary or is above `max_tokens`.
        """
        aim = min(max_tokens, max(self.target, 150))
        return await write_summary(self._reader, exchanges, instructions, aim, max_tokens)

    async def ask(self, transcript: str, question: str) -> str:
        """Put one question about a transcript to that model. Raises `CompressionError` if the answer is unusable."""
        return await self._reader.ask(transcript, question)

    async def ask_in_place(self, question: str, *, after: int = 0, answer_tokens: int = 2_000) -> str | None:
        """Ask at the end of the agent's last request, which its provider has cached. No call in the reply is run.

        Gives None unless the retrieval model is the agent's own, every message `after` that id is in view as it was
        first shown, none in view has a key and so could be withdrawn, and the answer has room and is usable.
        """
        seen = [m for exchange in self._layout.exchanges for m in exchange.messages if m.lifetime != "next_request"]
        if self._record["reason"] == "overflow" or self.compressed_through > after or any(m.key for m in seen):
            return None
        return await self._reader.ask_in_place(seen, question, answer_tokens)

    async def in_parts(
        self,
        exchanges: Sequence[Exchange],
        read: Callable[[list[str], int | None], Awaitable[T]],
        question_tokens: Callable[[int | None], int] = lambda capacity: 200,
    ) -> T:
        """Await `read(parts, capacity)` with the transcript in parts for `ask`; again with smaller ones on an overflow.

        `capacity` is what a part and a question may take together, if that is known.
        """
        return await self._reader.in_parts(transcript_of(exchanges), question_tokens, read)

    async def attempt(self, compressor: AnyCompressor, exchanges: list[Exchange]) -> list[Exchange]:
        """Run another compressor, as a step of this compression. Raises `CompressionError` if it fails."""
        steps, spent = self._record["steps"], self.context.usage
        step, position = {"compressor": name_of(compressor), "tokens_in": size_of(exchanges)}, len(steps)
        try:
            proposal = with_context(compressor, "A compressor")(self, list(exchanges))
            accepted = self._layout.accept(await awaited(proposal))
            step["tokens_out"] = size_of(accepted)
            new_notes = sum(e.is_note and not e.messages[0].id for e in accepted)
            if size_of(accepted) - _HEADING_TOKENS * min(new_notes, 1) > size_of(exchanges):
                raise CompressionError("what it wrote is longer than what it replaces")
        except RUN_STOPPERS:
            raise
        except Exception as error:
            kind = "" if isinstance(error, CompressionError) else f"{type(error).__name__}: "
            step["error"], step["error_type"] = one_line(f"{kind}{error}", 500), type(error).__name__
        if len(steps) == position:
            steps.append(step | _spending(spent, self.context.usage))
        elif "error" in step:  # A tiering is otherwise told by its tiers.
            steps.append(step)
        if "error" in step:
            raise CompressionError(step["error"])
        return accepted

    async def start(self, compressor: AnyCompressor, exchanges: list[Exchange]) -> "asyncio.Task[Outcome]":
        """`attempt`, as a task beside the run, on the history as it is now. Its model calls count as the run's."""
        frame = self._frame.detached()
        record: Data = self._record | {"steps": [], "problems": []}
        sizes = self._layout, self._budget, self._before
        later = CompressionContext(type(self.context)(frame), frame, self._model, *sizes, record)

        async def work() -> Outcome:
            accepted = None
            with contextlib.suppress(CompressionError):
                accepted = await later.attempt(compressor, exchanges)
            return Outcome(accepted, record, later.context.usage)

        task = asyncio.create_task(work())
        frame.session.background.add(task)
        task.add_done_callback(frame.session.background.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # It may never be collected.
        await (task if frame.plan.stand_ins.waits_for_background else asyncio.sleep(0))
        return task

    def collect(self, task: "asyncio.Task[Outcome]") -> list[Exchange]:
        """What a finished task from `start` proposed, as a step of this compression. Raises as `attempt` does."""
        accepted, record, usage = task.result()
        self._record["steps"] += record["steps"]
        self._record["problems"] += record["problems"]
        self._record["usage"] += usage
        if accepted is None:
            raise CompressionError(record["steps"][-1]["error"])
        return accepted

    def is_enough(self, exchanges: list[Exchange]) -> bool:
        """Whether these meet the target, and would not set the trigger off again."""
        trigger = self.context.trigger
        if size_of(exchanges) > self.target:
            return False
        return trigger is None or not trigger(self._budget.history_with(self._layout.view(exchanges), self._before))

    def report(self, problem: str) -> None:
        """Record something that went wrong without spoiling the proposal."""
        self._record["problems"].append(one_line(problem, 500))


async def compress(
    frame: Frame,
    ctx: "Context",
    value: Any,
    compressor: AnyCompressor,
    model: Model | str | None,
    fallback: AnyCompressor | None,
) -> None:
    if frame.session.is_dry_run or (is_results(value) and any(result.is_final for result in value)):
        return
    frame.journal.stage_draft()
    await erase_forgotten(frame.journal)
    conversation, spent = frame.scope.conversation, ctx.usage
    overflow = ctx.error if isinstance(ctx.error, ContextOverflowError) else None
    if overflow and frame.scope.overflows_in_a_row >= _MOST_OVERFLOWS:
        raise CompressionError(
            f"The provider refused {_MOST_OVERFLOWS} requests in a row as too long, each smaller than the last. "
            "Give the Model its real context_window, and check that max_tokens leaves room for a request."
        ) from overflow
    before, pending = await ctx.measure(value), frame.messages_in(value)
    reason = "overflow" if overflow else "early" if _is_early(frame, before) else "too_big"
    if reason == "early" and not getattr(compressor, "head_start", 0):
        return
    layout = Layout(conversation, pending, before.capacity)
    budget = Budget(frame, layout, pending, before, overflowed=overflow is not None)
    if not overflow and _too_soon(conversation, before, budget):
        return
    record: Data = {"reason": reason, "steps": [], "problems": [], "usage": Usage()}
    job = CompressionContext(ctx, frame, model, layout, budget, before, record)

    accepted, fell_back = await _first_that_works(job, layout.exchanges, compressor, fallback, record["steps"])
    view = layout.view(accepted)
    if overflow and budget.fixed + size_of(accepted) >= budget.before:
        detail = overflow.detail or str(overflow)
        if overflow.window and before.tokens < overflow.window // 2:
            raise CompressionError(
                f"A request of about {before.tokens:,} tokens overflowed, and nothing more can be removed "
                f"({detail}). Lower the Model's max_tokens, which counts toward the window."
            ) from overflow
        raise budget.too_big(overflow.window) from overflow
    if view == conversation.messages and budget.result_cap == conversation.result_cap and not fell_back:
        return
    in_the_background = record.pop("usage")
    record |= {
        "before": _sizes(before),
        "after": _sizes(budget.history_with(view, before)),
        "fell_back": fell_back or any("error" in step for step in record["steps"]),
        **_spending(spent, ctx.usage + in_the_background),
        "view": _entries(view, conversation),
        "result_cap": budget.result_cap if conversation.open_calls else None,
    }
    frame.journal.change_history(EventType.COMPRESSION, record)
    _log_problems(frame, record)
    if frame.verbose:
        frame.log.info("compressed", before=record["before"]["tokens"], after=record["after"]["tokens"])


def _is_early(frame: Frame, before: History) -> bool:
    return bool(frame.plan.head_start and frame.too_big) and frame.trigger is not None and not frame.trigger(before)


def _too_soon(conversation: Conversation, before: History, budget: Budget) -> bool:
    """Where what is pinned nearly fills the window, each turn would compress again, and gain next to nothing."""
    if not conversation.compressed or budget.limit is None or budget.result_cap != conversation.result_cap:
        return False
    crowded = budget.pinned > budget.limit * _CROWDED
    return crowded and before.tokens <= (before.capacity or 0)


async def _first_that_works(
    job: CompressionContext,
    exchanges: list[Exchange],
    compressor: AnyCompressor,
    fallback: AnyCompressor | None,
    steps: list[Data],
) -> tuple[list[Exchange], bool]:
    already_fits = job.room is None or size_of(exchanges) <= job.room
    if already_fits and all(exchange.pinned or exchange.is_note for exchange in exchanges):
        return exchanges, False
    for falling_back, each in enumerate((compressor, fallback)):
        if each is None:
            raise CompressionError(
                f"{name_of(compressor)} could not compress the history: {steps[-1]['error']}. "
                "Leave out fallback=None to let a model-free step take over."
            )
        with contextlib.suppress(CompressionError):
            accepted = await job.attempt(each, exchanges)
            if job.room is None or size_of(accepted) <= job.room:
                return accepted, bool(falling_back)
            steps[-1] |= {"error": "what it kept does not fit the window", "error_type": "CompressionError"}
    return exchanges if already_fits else await job.attempt(keep_only_pinned, exchanges), True


def keep_only_pinned(exchanges: list[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if exchange.pinned]


def _entries(view: list[Message], conversation: Conversation) -> list[int | Data]:
    """An id for each message that stays as it is, and the whole of each that is new or rewritten."""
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


def _log_problems(frame: Frame, record: Data) -> None:
    """Kinds and counts only: an error's text can quote the conversation. The event has the rest."""
    for step in record["steps"]:
        if "error" in step:
            frame.log.warning(
                "a compressor failed and the next step took over; the compression event says why",
                compressor=step["compressor"],
                error=step["error_type"],
            )
    if record["problems"]:
        frame.log.warning("a compressor reported problems; see the compression event", count=len(record["problems"]))


def _spending(before: Usage, after: Usage) -> Data:
    return {
        "model_calls": after.calls - before.calls,
        "input_tokens": after.input_tokens - before.input_tokens,
        "output_tokens": after.output_tokens - before.output_tokens,
        "cost": 0.0 if after.calls == before.calls else after.cost and after.cost - (before.cost or 0.0),
    }


def check_compressor(compressor: AnyCompressor) -> None:
    """Raise a `ConfigurationError` unless this can be used as a compressor."""
    if isinstance(compressor, type):
        raise ConfigurationError(f"A compressor is an instance, not a class: write {compressor.__name__}().")
    with_context(compressor, "A compressor")
