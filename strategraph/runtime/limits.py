"""What one call of `run` or `resume` may spend."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from strategraph._checks import check_positive
from strategraph.errors import LimitExceededError
from strategraph.runtime.run_state import Run


@dataclass(frozen=True)
class Limits:
    max_steps: int | None
    max_tokens: int | None
    max_cost: float | None
    max_seconds: float | None
    before_model_call: Callable[[], None] | None = None
    """A limit shared with other runs, which raises `LimitExceededError` once it is reached."""

    def __post_init__(self) -> None:
        check_positive(**self.settings)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.startswith("max_")}


class Allowance:
    """Counts from where the run stands now, so that resuming after a limit makes progress."""

    def __init__(self, limits: Limits, run: Run, caller: "Allowance | None" = None) -> None:
        """A sub-agent also spends its `caller`'s."""
        self.limits = limits
        self._caller = caller
        self._run = run
        self._steps = len(run.path)
        self._usage = run.usage
        self._began = time.monotonic()

    def check_step(self) -> None:
        limits = self.limits
        if limits.max_steps and len(self._run.path) - self._steps >= limits.max_steps:
            raise self.exceeded("max_steps")
        if limits.max_seconds and time.monotonic() - self._began >= limits.max_seconds:
            raise self.exceeded("max_seconds")

    def check_spending(self) -> None:
        if self._caller:
            self._caller.check_spending()
        limits = self.limits
        if limits.max_tokens and self._run.usage.total_tokens - self._usage.total_tokens >= limits.max_tokens:
            raise self.exceeded("max_tokens")
        if limits.max_cost and (self._run.usage.cost or 0) - (self._usage.cost or 0) >= limits.max_cost:
            raise self.exceeded("max_cost")
        if limits.before_model_call:
            try:
                limits.before_model_call()
            except LimitExceededError as error:
                error._allowance = self
                raise

    def exceeded(self, limit: str) -> LimitExceededError:
        error = LimitExceededError(
            f"The run reached {limit}={getattr(self.limits, limit)} at the node {self._run.node!r}. Give the Agent "
            f"a higher {limit}, or continue with resume(). The error's `result` holds the run so far.",
            limit,
        )
        error._allowance = self
        return error

    def is_callers(self, error: LimitExceededError) -> bool:
        """Whether the limit that was reached is one from further out."""
        caller = self._caller
        return bool(caller and (error._allowance is caller or caller.is_callers(error)))
