"""The Compressor protocol, and what a compressor is given besides the exchanges."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from strategraph._callables import name_of, with_context
from strategraph._text import one_line
from strategraph.compression.budget import Budget
from strategraph.compression.exchange import NOTE_HEADING, Exchange, size_of
from strategraph.compression.layout import Layout, Proposal
from strategraph.compression.reader import Reader
from strategraph.compression.summary import write_summary
from strategraph.errors import (
    RUN_STOPPERS,
    CompressionError,
    ConfigurationError,
)
from strategraph.llm.messages import Message
from strategraph.llm.model import Model
from strategraph.llm.request import Usage
from strategraph.llm.tokens import message_tokens
from strategraph.log.events import Data
from strategraph.log.history import History
from strategraph.runtime.context import Context

_HEADING_TOKENS = message_tokens(Message("user", NOTE_HEADING))


class Compressor(Protocol):
    """Proposes a shorter history: exchanges to keep, and strings as notes. It may be async.

    A function of `(exchanges)` alone will do too. Whatever it returns, `Compress` keeps the pinned
    exchanges, pairs calls with results, and falls back if the proposal is unusable.
    """

    def __call__(self, ctx: "CompressionContext", exchanges: list[Exchange], /) -> Proposal | Awaitable[Proposal]: ...


AnyCompressor = Compressor | Callable[[list[Exchange]], Proposal | Awaitable[Proposal]]


class CompressionContext:
    """One compression: its target, and the model that may be asked to write."""

    def __init__(self, run: Context, model: Model, layout: Layout, budget: Budget, before: History) -> None:
        self._run = run
        self._layout = layout
        self._budget = budget
        self._before = before
        self._reader = Reader(run, model)
        self._steps: list[Data] = []
        self._problems: list[str] = []

    @property
    def target(self) -> int:
        """The tokens to aim for, over all that is returned except pinned exchanges."""
        return self._budget.target

    @property
    def originals(self) -> Sequence[Message]:
        """Every message of the session, whole and in order, whatever earlier compressions removed."""
        return list(self._run._scope.conversation.originals.values())

    async def summarize(
        self, exchanges: Sequence[Exchange], instructions: str | None = None, max_tokens: int = 2_000
    ) -> str:
        """Have the retrieval model summarise the exchanges, in as many parts as its window needs.

        Raises `CompressionError` if what it writes is no usable summary or is above `max_tokens`.
        """
        aim = min(max_tokens, max(self.target, 150))
        return await write_summary(self._reader, exchanges, instructions, aim, max_tokens)

    def report(self, problem: str) -> None:
        """Record something that went wrong without spoiling the proposal."""
        self._problems.append(one_line(problem, 500))

    def _meets_target(self, exchanges: list[Exchange]) -> bool:
        trigger = self._run._trigger
        if size_of(exchanges) > self.target:
            return False
        return trigger is None or not trigger(self._budget.history_with(self._layout.view(exchanges), self._before))

    async def _attempt(self, compressor: Any, exchanges: list[Exchange]) -> list[Exchange] | None:
        """Run one compressor and record it as a step. None if it failed."""
        step: Data = {"compressor": name_of(compressor), "tokens_in": size_of(exchanges)}
        spent, position = self._run._run.usage, len(self._steps)
        accepted = None
        try:
            proposal = with_context(compressor, "A compressor")(self, list(exchanges))
            accepted = self._layout.accept(await proposal if inspect.isawaitable(proposal) else proposal)
            step["tokens_out"] = size_of(accepted)
            new_notes = sum(e.is_note and not e.messages[0].id for e in accepted)
            if size_of(accepted) - _HEADING_TOKENS * min(new_notes, 1) > size_of(exchanges):
                raise CompressionError("what it wrote is longer than what it replaces")
        except RUN_STOPPERS:
            raise
        except Exception as error:
            kind = "" if isinstance(error, CompressionError) else f"{type(error).__name__}: "
            step["error"], step["error_type"] = one_line(f"{kind}{error}", 500), type(error).__name__
            accepted = None
        if len(self._steps) == position or accepted is None:  # A tiering is told by its tiers.
            self._steps.append(step | (spending(spent, self._run._run.usage) if len(self._steps) == position else {}))
        return accepted


def spending(before: Usage, after: Usage) -> Data:
    return {
        "model_calls": after.calls - before.calls,
        "input_tokens": after.input_tokens - before.input_tokens,
        "output_tokens": after.output_tokens - before.output_tokens,
        "cost": 0.0 if after.calls == before.calls else after.cost and after.cost - (before.cost or 0.0),
    }


def check_compressor(compressor: AnyCompressor) -> None:
    if isinstance(compressor, type):
        raise ConfigurationError(f"A compressor is an instance, not a class: write {compressor.__name__}().")
    with_context(compressor, "A compressor")
