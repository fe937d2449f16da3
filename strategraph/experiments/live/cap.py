"""The spending cap that all of an experiment's trials share."""

from strategraph._text import counted
from strategraph.errors import ConfigurationError
from strategraph.experiments.live.record import Record
from strategraph.log.events import Data

_GIVE_PRICES = "give the Model input_cost_per_token and output_cost_per_token"


class Cap:
    def __init__(self, record: Record, max_cost: float | None, max_tokens: int | None) -> None:
        self._record = record
        self._max_cost = max_cost
        self._max_tokens = max_tokens
        self._uncapped_model: str | None = None

    def charge(self, call: Data) -> None:
        self._record.add_call(call)
        # A price shows only in a reply, so this cannot be checked sooner.
        if call.get("cost") is None and self._max_cost and not self._max_tokens:
            self._uncapped_model = call["model"]

    def reached(self) -> str | None:
        """The setting that forbids another model call, if one does."""
        spent = self._record.spent
        if self._record.failure:
            return "record"
        if self._uncapped_model or (self._max_cost and (spent.cost or 0) >= self._max_cost):
            return "max_cost"
        return "max_tokens" if self._max_tokens and spent.total_tokens >= self._max_tokens else None

    def check_counted(self) -> None:
        """Raise if there was spending that the cap could not count."""
        if self._record.failure:
            raise self._record.failure
        if self._uncapped_model:
            raise ConfigurationError(
                f"The experiment stopped, because max_cost cannot count {self._uncapped_model!r}, whose price is "
                f"unknown. Give the Experiment max_tokens, or {_GIVE_PRICES}."
            )

    def warnings(self) -> list[str]:
        unpriced = self._record.unpriced_calls
        if not unpriced or (self._record.spent.cost is None and not self._max_cost):
            return []
        return [f"Costs and max_cost leave out {counted(unpriced, 'call')} with no known price; {_GIVE_PRICES}."]
