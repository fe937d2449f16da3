"""What a replay's requests would have cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strategraph._text import shared_start
from strategraph.errors import ConfigurationError
from strategraph.llm.messages import Message, total_tokens
from strategraph.llm.request import Request, ToolSchema
from strategraph.llm.tokens import schema_tokens
from strategraph.log.events import Data

_CACHED, _UNCACHED, _OUTPUT = 0.1, 1.25, 5
"""What a token of a shared prefix, of other input and of output cost, against the plain input price."""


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
        return cls(pair[0] / 1e6, pair[0] * _CACHED / 1e6, pair[0] * _UNCACHED / 1e6, pair[1] / 1e6)


class Bill:
    """Counts the requests of one replay: their size, and how much of each a prompt cache would hold."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._cached = 0
        self._cached_on_the_side = 0.0
        self._tools: Sequence[ToolSchema] = ()
        self._tool_tokens = 0
        self._messages: list[Message] = []
        self._totals = [0]
        """Running sums over the last request, so that only what is new is measured."""

    def measure(self, request: Request) -> int:
        messages = _as_sent(request)
        shared = shared_start(self._messages, messages)
        tools = self._tool_tokens if request.tools == self._tools else schema_tokens(request.tools)
        return tools + self._totals[shared] + total_tokens(messages[shared:])

    def add(self, request: Request, tokens: int) -> None:
        messages = _as_sent(request)
        shared = shared_start(self._messages, messages)
        if self.sizes and request.tools == self._tools:  # The schemas come first, so a change forfeits it all.
            self._cached += self._tool_tokens + self._totals[shared]
        del self._totals[shared + 1 :]
        for message in messages[shared:]:
            self._totals.append(self._totals[-1] + message.tokens)
        self._messages, self._tools, self._tool_tokens = messages, request.tools, tokens - self._totals[-1]
        self.sizes.append(tokens)

    def add_side_call(self, request: Request, reported: int) -> None:
        """One that goes on from the agent's last request is read from the cache as far as that reaches."""
        shared = shared_start(self._messages, _as_sent(request))
        if shared and list(request.tools) == list(self._tools):
            tokens = self.measure(request)
            self._cached_on_the_side += (reported or tokens) * (self._tool_tokens + self._totals[shared]) / tokens

    def cost(self, side_calls: Sequence[Data]) -> float:
        """In plain input tokens. The agent's own replies are left out, since every variant has the same."""
        on_the_side = sum(call["input_tokens"] + call["output_tokens"] * _OUTPUT for call in side_calls)
        on_the_side -= self._cached_on_the_side * (1 - _CACHED)
        return self._cached * _CACHED + (sum(self.sizes) - self._cached) * _UNCACHED + on_the_side

    def dollars(self, prices: Prices, replies: Sequence[Data], side_calls: Sequence[Data]) -> float:
        """A summariser has its own price, if that is known."""
        spent = self._cached * prices.cached + (sum(self.sizes) - self._cached) * prices.uncached
        output = prices.output or prices.plain * _OUTPUT
        for call in side_calls:
            # One that read the agent's cache stood in for the agent's own model, so it has the agent's prices.
            own_cost = None if self._cached_on_the_side else call["cost"]
            spent += own_cost or call["input_tokens"] * prices.plain + call["output_tokens"] * output
        spent -= self._cached_on_the_side * (prices.plain - prices.cached)
        return float(spent + sum(call["output_tokens"] for call in replies) * prices.output)


def _as_sent(request: Request) -> list[Message]:
    """A prompt that is set again, as a specialist's is in each run, has a new id. A cache sees only its text."""
    messages = list(request.messages)
    if messages and messages[0].origin == "prompt":
        messages[0] = replace(messages[0], id=0)
    return messages
