"""Where a run stands."""

from dataclasses import dataclass, field

from strategraph.graph.edge import START
from strategraph.llm.usage import Usage
from strategraph.runtime.events import Data
from strategraph.runtime.records import read_usage

ENDED = ("finished", "abandoned", "cut")
"""The statuses of a run that has nothing left to go on with."""


@dataclass(slots=True)
class Run:
    """The position of a session's latest run, or of one scope inside it."""

    id: str = ""
    first_seq: int = 1
    about: Data = field(default_factory=dict)
    """The graph and the model with which it was last started or resumed."""
    status: str = "finished"
    node: str = START
    step: int = 0
    path: list[str] = field(default_factory=list)
    visits: dict[str, int] = field(default_factory=dict)
    last_step: Data = field(default_factory=dict)
    ending: Data = field(default_factory=dict)
    overflows_in_a_row: int = 0
    incomplete_in_a_row: int = 0
    overflowed_window: int | None = None
    started_calls: set[int] = field(default_factory=set)
    """The positions of the calls that the current step has started."""
    question: Data = field(default_factory=dict)
    question_id: int = 0
    answers: list[tuple[Data, Data]] = field(default_factory=list)
    """The current step's questions, each with the data of its `answer` event."""

    _usage: Usage = field(default_factory=Usage)
    _unsummed: list[Data] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        """Summed when asked for, and then in one go, which a long log's replay gains by."""
        if calls := self._unsummed:
            self._usage += read_usage(calls)
            self._unsummed = []
        return self._usage


def is_retry(step: Data) -> bool:
    """Whether an error edge led the step back to its own node, with the same input."""
    return "error" in step and step["next"] == step["node"] and "transformed" not in step
