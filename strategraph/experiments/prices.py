"""Turning token counts into money."""

from dataclasses import dataclass

from strategraph.errors import ConfigurationError

CACHED, UNCACHED = 0.1, 1.25
"""What a token in a shared prefix and any other input token cost, against the plain input price."""


@dataclass(frozen=True)
class Prices:
    """US dollars a token."""

    plain: float
    cached: float
    uncached: float
    output: float

    @classmethod
    def of(cls, prices: str | float | tuple[float, float]) -> "Prices":
        """From a model's name, or from dollars a million tokens: for input, or for input and output."""
        if isinstance(prices, str):
            from strategraph.llm.library import model_info

            info = model_info(prices)
            if not (plain := info.get("input_cost_per_token")):
                raise ConfigurationError(
                    f"No prices are known for {prices!r}. Give dollars a million tokens for input and output instead."
                )
            cached, uncached = (info.get(f"cache_{kind}_input_token_cost") or plain for kind in ("read", "creation"))
            return cls(plain, cached, uncached, info.get("output_cost_per_token") or 0.0)
        pair = prices if isinstance(prices, tuple | list) else (prices, 0.0)
        if len(pair) != 2 or not all(isinstance(price, int | float) and 0 <= price < 1e6 for price in pair):
            raise ConfigurationError(f"Prices are a model's name, or dollars a million tokens, not {prices!r}.")
        return cls(pair[0] / 1e6, pair[0] * CACHED / 1e6, pair[0] * UNCACHED / 1e6, pair[1] / 1e6)
