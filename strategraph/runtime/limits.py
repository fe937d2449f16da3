"""What one call of `run` or `resume` may spend."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from strategraph._checks import check_positive
from strategraph.errors import LimitExceededError
from strategraph.graph.edge import START
from strategraph.log.events import Data
from strategraph.log.scope import Scope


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


def totals_of(scope: Scope) -> Data:
    """The point from which limits count."""
    return {
        "steps": len(scope.visited),
        "tokens": scope.usage.total_tokens,
        "cost": scope.usage.cost,
        "time": time.time(),
    }


class LimitTracker:
    """Holds a run to its limits. By default it counts from where the run stands now, so a resume makes progress."""

    def __init__(
        self, limits: Limits, scope: Scope, caller: "LimitTracker | None" = None, start: Data | None = None
    ) -> None:
        """A sub-agent also spends its `caller`'s. What `start` leaves out counts from zero, or for time from now."""
        self.limits = limits
        self.under_way: set[object] = set()
        """The branches that are in the middle of a step."""
        self._scope = scope
        self._start = totals_of(scope) if start is None else start
        self._began = time.monotonic() - max(time.time() - self._start.get("time", time.time()), 0)
        self.outward: list[LimitTracker] = [*caller.outward, caller] if caller else []
        self.caps_spending: bool = bool(limits.max_tokens or limits.max_cost or (caller and caller.caps_spending))
        self.around: LimitTracker | None = None
        self.calls = 0
        self.largest_call: tuple[int, float] | None = None
        self.call_ended: asyncio.Event = caller.call_ended if caller else asyncio.Event()

    @property
    def seconds_left(self) -> float | None:
        return self.limits.max_seconds and self.limits.max_seconds - (time.monotonic() - self._began)

    def for_sub_agent(self, limits: Limits, scope: Scope) -> "LimitTracker":
        return LimitTracker(limits, scope, self)

    def for_inner_agent(self, limits: Limits, scope: Scope) -> "LimitTracker":
        """For an agent that is a node. Unlike a sub-agent's, its steps count toward these limits too."""
        inner = LimitTracker(limits, scope, self)
        inner.around, inner.under_way = self, self.under_way
        return inner

    def begin_step(self, frame: Any) -> None:
        limits = self.limits
        if self.around:
            self.around.begin_step(frame)
        steps = len(self._scope.visited) - self._start.get("steps", 0) + (0 if self.around else len(self.under_way))
        if limits.max_steps and steps >= limits.max_steps:
            raise self.exceeded("max_steps")
        if limits.max_seconds and time.monotonic() - self._began >= limits.max_seconds:
            raise self.exceeded("max_seconds")
        if frame.in_branch and frame.scope.node != START:
            self.under_way.add(frame)

    async def begin_call(self) -> None:
        """Wait while the model calls under way might use a limit up, so that only the last one can go over."""
        payers = (*self.outward, self)
        while True:
            for payer in payers:
                payer.check_spending()
            if not self.caps_spending or all(payer.has_room() for payer in payers):
                break
            self.call_ended.clear()
            await self.call_ended.wait()
        for payer in payers:
            payer.calls += 1

    def end_call(self, record: Data) -> None:
        """`record` is the data of the call's event, and empty if it failed."""
        for payer in (*self.outward, self):
            payer.calls -= 1
            if record and self.caps_spending:
                tokens, cost = payer.largest_call or (0, 0.0)
                size = record["input_tokens"] + record["output_tokens"]
                payer.largest_call = max(tokens, size), max(cost, record["cost"] or 0.0)
        self.call_ended.set()

    def refuse_unpriced(self, model: str) -> None:
        payers = (*self.outward, self)
        if any(payer.limits.max_cost for payer in payers):
            error = LimitExceededError(
                f"max_cost cannot hold, because the price of {model} is not known. Give its Model "
                "input_cost_per_token and output_cost_per_token, or use max_tokens in place of max_cost.",
                "max_cost",
            )
            error.raised_by = payers[0]  # No smaller task for a sub-agent would help.
            raise error

    def exceeded(self, limit: str) -> LimitExceededError:
        error = LimitExceededError(
            f"The run reached {limit}={getattr(self.limits, limit)} at the node {self._scope.node!r}. Give the Agent "
            f"a higher {limit}, or continue with resume(). The error's `result` holds the run so far.",
            limit,
        )
        error.raised_by = self
        return error

    def is_callers(self, error: LimitExceededError) -> bool:
        """Whether the limit that was reached is one from further out."""
        return error.raised_by in self.outward

    def _limit_reached(self, more_tokens: int = 0, more_cost: float = 0.0) -> str | None:
        limits, start = self.limits, self._start
        if (
            limits.max_tokens
            and self._scope.usage.total_tokens - start.get("tokens", 0) + more_tokens >= limits.max_tokens
        ):
            return "max_tokens"
        if limits.max_cost and (self._scope.usage.cost or 0) - (start.get("cost") or 0) + more_cost >= limits.max_cost:
            return "max_cost"
        return None

    def has_room(self) -> bool:
        """Each call under way is taken to be as large as the largest so far. The first runs alone."""
        if not self.calls or not (self.limits.max_tokens or self.limits.max_cost):
            return True
        largest = self.largest_call
        return largest is not None and not self._limit_reached(largest[0] * self.calls, largest[1] * self.calls)

    def check_spending(self) -> None:
        if limit := self._limit_reached():
            raise self.exceeded(limit)
        if self.limits.before_model_call:
            try:
                self.limits.before_model_call()
            except LimitExceededError as error:
                error.raised_by = self
                raise
