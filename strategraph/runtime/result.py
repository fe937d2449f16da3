"""What a run leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, cast

from typing_extensions import TypeVar

from strategraph.llm.messages import Message
from strategraph.llm.request import FinishReason, Usage
from strategraph.log.events import Event, EventType
from strategraph.log.history import FrozenList
from strategraph.log.records import read_message
from strategraph.log.session import Session
from strategraph.runtime.journal import stand_in_results
from strategraph.runtime.questions import Question

Output = TypeVar("Output", default=Any)


@dataclass(frozen=True)
class RunResult(Generic[Output]):
    """A run, finished or so far.

    Attributes:
        output: The value that reached FINISH; None if none did.
        status: "finished", or why not: "paused", "failed", "limit" or "cancelled".
        session: Pass it to `run` to continue the conversation.
        run: This run's id.
        usage: Tokens and cost of this run's model calls, compression included.
        path: The names of the nodes that ran, in order. One inside a subgraph is "outer/inner".
        messages: The history as the model now sees it. It is always valid.
        events: This run's part of the log, which also has what compression removed.
        question: What a paused run is waiting to be told.
    """

    output: Output
    status: Literal["finished", "paused", "failed", "limit", "cancelled"]
    session: str
    run: str
    usage: Usage
    path: list[str] = field(repr=False)
    messages: list[Message] = field(repr=False)
    events: list[Event] = field(repr=False)
    _log: Sequence[Event] = field(repr=False, compare=False)
    question: Question | None = None

    @property
    def cost(self) -> float | None:
        """In US dollars; None if no price is known."""
        return self.usage.cost

    @property
    def finish_reason(self) -> FinishReason | None:
        """Why this run's last reply ended, as `Reply` has it; None if there was none."""
        calls = (event.data for event in reversed(self.events) if event.type == EventType.MODEL_CALL)
        return next((call.get("finish_reason") for call in calls if "estimate" in call), None)


def result_of(session: Session, output: Any = None, status: str | None = None) -> RunResult:
    run, conversation = session.run, session.conversation
    if session.unanswered:
        conversation = conversation.copy()
        for record in session.unanswered:
            conversation.add(read_message(record))
    return RunResult(
        output,
        cast(Any, status or run.status),
        session.name,
        run.id,
        run.usage,
        list(run.path),
        [*conversation.messages, *stand_in_results(session, session, conversation.open_calls), *conversation.held],
        session.events[run.first_seq - session.seq - 1 :],
        FrozenList(session.events),
        question_of(session),
    )


def question_of(session: Session) -> Question | None:
    asked = session.run.question
    return (
        Question(asked["text"], asked["data"], asked["node"], session.run.question_id)
        if session.run.status == "paused"
        else None
    )
