"""Tiered: several compressors, the cheapest first."""

from dataclasses import dataclass

from strategraph.compression.context import AnyCompressor, CompressionContext, check_compressor
from strategraph.compression.exchange import Exchange
from strategraph.errors import CompressionError, ConfigurationError


@dataclass(frozen=True, init=False)
class Tiered:
    """Gives each compressor what the one before left, and stops once the target is met and the trigger is quiet.

    A tier that fails is skipped. If the last one fails, so does the tiering.
    """

    tiers: tuple[AnyCompressor, ...]

    def __init__(self, *tiers: AnyCompressor) -> None:
        if not tiers:
            raise ConfigurationError("Tiered takes one or more compressors, the cheapest first.")
        for tier in tiers:
            check_compressor(tier)
        object.__setattr__(self, "tiers", tiers)

    @property
    def _needs_model(self) -> bool:
        """Whether any tier calls the retrieval model."""
        return any(getattr(tier, "_needs_model", False) for tier in self.tiers)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange]:
        accepted = None
        for tier in self.tiers:
            accepted = await ctx._attempt(tier, exchanges)
            exchanges = exchanges if accepted is None else accepted
            if accepted is not None and ctx._meets_target(exchanges):
                break
        if accepted is None:
            raise CompressionError(f"its last tier failed: {ctx._steps[-1]['error']}")
        return exchanges
