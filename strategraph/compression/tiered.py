"""Tiered: several compressors, the cheapest first."""

from dataclasses import dataclass

from strategraph._callables import as_code
from strategraph.errors import CompressionError, ConfigurationError
from strategraph.log.exchanges import Exchange
from strategraph.runtime.compression import AnyCompressor, CompressionContext, check_compressor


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
    def needs_model(self) -> bool:
        """Whether any tier calls the retrieval model."""
        return any(getattr(tier, "needs_model", False) for tier in self.tiers)

    def as_code(self, brief: bool) -> str:
        """The Python that builds it. With `brief`, for a picture, each tier is written short."""
        return f"Tiered({', '.join(as_code(tier, brief) for tier in self.tiers)})"

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange]:
        for number, tier in enumerate(self.tiers, 1):
            try:
                exchanges = await ctx.attempt(tier, exchanges)
            except CompressionError as error:
                if number == len(self.tiers):
                    raise CompressionError(f"its last tier failed: {error}") from None
            else:
                if ctx.is_enough(exchanges):
                    break
        return exchanges
