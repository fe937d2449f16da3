"""Compress."""

from collections.abc import Callable
from typing import Any, TypeVar

from strategraph import Context, Model, Spec
from strategraph.compression import Briefing, Ledger, check_compressor
from strategraph.compression import recall as recall_tool

T = TypeVar("T")
_DEFAULT, _LEDGER = Briefing(any_model=False), Ledger()


class Compress:
    """Shortens what the model sees, keeps the request valid whatever the compressor does, and hands its value on.

    What must stay is kept word for word, with these exceptions. Once nodes' system messages take over a quarter of the
    window, only each node's latest stays. Unseen results are cut if they would leave the past under a tenth of the
    window, and a call that is itself too big is shown without its arguments.

    A proposal that misses the target but fits the window stands, so that an experiment measures that compressor. A
    summary that opens like the task's next step, in English, is refused. If the fallback fails too and the history
    does not fit, only what is pinned stays. Where that takes over 70% of the room, later compressions wait until the
    request no longer fits.

    Args:
        compression_strategy: A compressor, or a plain function over the exchanges. By default `Briefing`, or
            `Ledger` where the model is scripted or local.
        retrieval_model: The model that writes summaries and facts; by default, the agent's own.
        fallback: Takes over if the compressor fails or keeps too much to fit. None makes that an error.
        recall: Whether the agent gets the `recall` tool, to read back what was removed.
    """

    def __init__(
        self,
        compression_strategy: Callable[..., Any] | None = None,
        retrieval_model: Model | str | None = None,
        *,
        fallback: Callable[..., Any] | None = _LEDGER,
        recall: bool = True,
    ) -> None:
        self.compression_strategy = _DEFAULT if compression_strategy is None else compression_strategy
        self.retrieval_model = Model(retrieval_model) if isinstance(retrieval_model, str) else retrieval_model
        self.fallback = fallback
        self.tools = (recall_tool,) if recall else ()
        check_compressor(self.compression_strategy)
        check_compressor(_LEDGER if fallback is None else fallback)
        self.spec()  # A Spec refuses wrong settings.

    def spec(self) -> Spec:
        """Brings `recall`."""
        settings: list[Any] = [self.compression_strategy]
        # Of a user's compressor it is not known whether it calls a model, so only a named one is shown.
        if self.retrieval_model or getattr(self.compression_strategy, "needs_model", False):
            settings.append(("model", self.retrieval_model))
        if self.fallback != _LEDGER:
            settings.append(("fallback", self.fallback))
        if not self.tools:
            settings.append("no recall")
        head_start = getattr(self.compression_strategy, "head_start", 0.0)
        return Spec("compress", settings, self.tools, self.retrieval_model, head_start=head_start)

    async def __call__(self, ctx: Context, value: T) -> T:
        await ctx.compress(value, self.compression_strategy, model=self.retrieval_model, fallback=self.fallback)
        return value
