"""What a run gives back: its result, or a stream of its events and then the result."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, cast

from typing_extensions import TypeVar

from strategraph.errors import SessionError
from strategraph.llm.messages import Message
from strategraph.llm.request import FinishReason, Usage
from strategraph.log.events import Event, EventType, Question, sent_the_history
from strategraph.log.history import Conversation, FrozenList
from strategraph.log.journal import stand_in_results
from strategraph.log.records import Codec, read_message
from strategraph.log.session import Listener, Session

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
        session_events: The whole log as it then stood.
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
    session_events: Sequence[Event] = field(repr=False, compare=False)
    question: Question | None = None

    @property
    def cost(self) -> float | None:
        """In US dollars; None if no price is known."""
        return self.usage.cost

    @property
    def finish_reason(self) -> FinishReason | None:
        """Why this run's last reply ended, as `Reply` has it; None if there was none."""
        calls = (event.data for event in reversed(self.events) if event.type == EventType.MODEL_CALL)
        return next((call.get("finish_reason") for call in calls if sent_the_history(call)), None)


def result_of(session: Session, output: Any = None, status: str | None = None) -> RunResult:
    run, conversation, status = session.run, session.conversation, status or session.run.status
    if conversation.unanswered:
        conversation = conversation.copy()
        for record in conversation.unanswered:
            is_draft = conversation.draft and record["id"] == conversation.draft.id
            (conversation.revise if is_draft else conversation.add)(read_message(record))
    messages = [*conversation.messages, *stand_in_results(session, run, conversation.open_calls), *conversation.held]
    events = session.events[run.first_seq - session.seq - 1 :], FrozenList(session.events)
    about = session.name, run.id, run.usage, list(run.visited)
    return RunResult(output, cast(Any, status), *about, messages, *events, question_of(session))


def conversation_of(session: Session) -> list[Message]:
    """What was said, whole and in the order in which a model would read it.

    It leaves out our own additions, and messages that had a key or were for one request.
    """
    said, conversation = Conversation(), session.conversation
    for message in (*conversation.originals.values(), *map(read_message, conversation.unanswered)):
        is_ours = message.origin in ("prompt", "summary", "memory", "repair") and message.role != "tool"
        is_lasting = message.lifetime != "next_request" and message.key is None
        if message.id and is_lasting and not is_ours:
            said.add(message)
    return [*said.messages, *said.held]


def output_of(session: Session, codec: Codec) -> Any:
    ending = session.run.ending
    if "output_message" in ending:
        return session.conversation.originals[ending["output_message"]].content
    return codec.decode(ending.get("output"))


def question_of(session: Session) -> Question | None:
    asked = session.run.question
    return (
        Question(asked["text"], asked["data"], asked["node"], session.run.question_id)
        if session.run.status == "paused"
        else None
    )


class RunStream(Generic[Output]):
    """A run's events: iterate with `async for`, then read `result`.

    The run starts with the iteration. Leaving the loop early cancels it; inside `async with`, that
    has happened by the time the block ends. The words so far stay in the conversation, marked as interrupted.

    A `tool_result` comes as its call ends or, if a node of yours could still redact it, once it has passed that node.
    """

    def __init__(self, begin: Callable[[Listener], Coroutine[Any, Any, RunResult[Output]]]) -> None:
        self._begin = begin
        self._task: asyncio.Task[RunResult[Output]] | None = None

    @property
    def result(self) -> RunResult[Output]:
        """The result, once the iteration has ended."""
        if self._task is None or not self._task.done() or self._task.cancelled():
            raise SessionError("The run has not finished. Iterate over the stream to its end first.")
        return self._task.result()

    def __aiter__(self) -> AsyncIterator[Event]:
        if self._task is not None:
            raise SessionError("A stream can be read once. Its events are in stream.result.events.")
        return _Events(self._start)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _stop(self._task)

    def _start(self, listener: Listener) -> "asyncio.Task[Any]":
        self._task = asyncio.create_task(self._begin(listener))
        return self._task


class _Events:
    """Not a generator, which would be closed only some time after a `break`, with the session busy until then."""

    def __init__(self, start: Callable[[Listener], "asyncio.Task[Any]"]) -> None:
        self._start = start
        self._queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task: asyncio.Task[Any] | None = None
        self._ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._task is None:
            queue = self._queue
            self._task = self._start(queue.put_nowait)
            self._task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            if not self._ended and (event := await self._queue.get()):
                return event
        except asyncio.CancelledError:
            await self.aclose()
            raise
        self._ended = True
        self._task.result()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await _stop(self._task)

    def __del__(self) -> None:
        if self._task and not self._task.get_loop().is_closed():
            if not self._task.cancelling():
                self._task.cancel()
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody is left to tell.


async def _stop(task: "asyncio.Task[Any] | None") -> None:
    if task:
        if not task.cancelling():
            task.cancel()
        await asyncio.gather(task, return_exceptions=True)
