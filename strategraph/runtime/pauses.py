"""Pausing a run for an answer that may come days later, from another process."""

from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from strategraph._threads import gather
from strategraph.errors import LimitExceededError
from strategraph.log.events import Data

T = TypeVar("T")


@dataclass
class Pause(BaseException):
    """Not an Exception, so that it passes by error edges and a node's own `except Exception`."""

    question: Data = field(default_factory=dict)
    refusal: str | None = None
    """Why the answer that was given will not do."""


class EndOfDryRun(Pause):
    """A dry run has gone as far as it may."""


async def together(work: Iterable[Coroutine[Any, Any, T]], limit: int | None) -> list[T]:
    """As `gather`, but a pause or a limit waits for the rest: cancelling them would leave tools half run."""
    pauses: dict[int, Pause] = {}
    limits: list[LimitExceededError] = []
    waiting = list(work)

    async def settled(position: int) -> Any:
        try:
            return None if limits else await waiting[position]
        except Pause as pause:
            pauses[position] = pause
        except LimitExceededError as error:
            limits.append(error)

    try:
        outcomes = await gather(map(settled, range(len(waiting))), limit)
    finally:
        for unstarted in waiting:
            unstarted.close()
    if limits:
        raise limits[0]
    if pauses:
        raise pauses[min(pauses, key=lambda position: (pauses[position].refusal is None, position))]
    return outcomes


class _NoAnswer:
    def __repr__(self) -> str:
        return "NO_ANSWER"


NO_ANSWER: Any = _NoAnswer()
