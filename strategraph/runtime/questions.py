"""Pausing a run for an answer that may come days later, from another process."""

from dataclasses import dataclass, field
from typing import Any

from strategraph.runtime.events import Data


@dataclass(frozen=True)
class Question:
    """What a paused run is waiting to be told. `data` is whatever JSON the node gave with it."""

    text: str
    data: Any = None
    node: str = ""
    id: int = field(default=0, compare=False)
    """Pass it to `resume` with the answer, and that answer can go to no other question."""


@dataclass
class Pause(BaseException):
    """Not an Exception, so that it passes by error edges and a node's own `except Exception`."""

    question: Data = field(default_factory=dict)
    refusal: str | None = None
    """Why the answer that was given will not do."""


class _NoAnswer:
    def __repr__(self) -> str:
        return "NO_ANSWER"


NO_ANSWER: Any = _NoAnswer()
