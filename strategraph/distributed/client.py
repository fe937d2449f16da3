"""Client: giving sessions to workers, and following them in the store."""

import asyncio
import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any

from strategraph import errors
from strategraph.distributed import requests
from strategraph.distributed.shared import DEFAULT_QUEUE, check_temporal, patiently, shared_store
from strategraph.errors import (
    ConfigurationError,
    IncompleteReplyError,
    LimitExceededError,
    SessionError,
    StrategraphError,
)
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, Question
from strategraph.log.records import Codec, message_record, unstorable
from strategraph.log.session import Session, check_name, must_exist
from strategraph.log.store import Store
from strategraph.runtime import steering
from strategraph.runtime.result import Output, RunResult, result_of
from strategraph.transcripts.rows import Rows, history_from

if TYPE_CHECKING:
    import temporalio.client
_SHORTEST_POLL, _LONGEST_POLL = 0.05, 0.5
_SECONDS_BETWEEN_CHECKS = 5.0


class Client:
    """Submits runs to the workers of one task queue. It needs their store, but not their agent.

    If a call that changes a session fails midway, make it again: none has its effect twice. For `submit`, that takes
    a `key` if the run may have ended in between.

    Args:
        store: The workers' store: a postgresql:// URL, or on one machine a SQLite file.
        temporal: The server as host:port, or a connected `temporalio.client.Client`. By default TEMPORAL_ADDRESS, or
            localhost:7233. TLS and an API key come from the SDK's temporal.toml or its variables: TEMPORAL_API_KEY,
            TEMPORAL_TLS, TEMPORAL_TLS_SERVER_CA_CERT_PATH, TEMPORAL_TLS_CLIENT_CERT_PATH, TEMPORAL_TLS_CLIENT_KEY_PATH
            and TEMPORAL_TLS_SERVER_NAME.
        namespace: By default TEMPORAL_NAMESPACE, or "default".
        task_queue: The one that the agent's workers serve.
    """

    def __init__(
        self,
        store: Store | str | os.PathLike[str],
        *,
        temporal: "str | temporalio.client.Client | None" = None,
        namespace: str | None = None,
        task_queue: str = DEFAULT_QUEUE,
    ) -> None:
        self.store = shared_store(store)
        """Where the sessions are kept."""
        check_temporal(task_queue)
        self._temporal = temporal
        self._namespace = namespace
        self._queue = task_queue
        self._connecting = asyncio.Lock()

    def __repr__(self) -> str:
        return f"Client(task_queue={self._queue!r})"

    async def submit(
        self, task: Any = None, *, session: str | None = None, key: str | None = None, history: Rows | None = None
    ) -> str:
        """Queue a run, and return its session's name at once.

        A task is the session's next turn, even if it says what an earlier one did. While a run is queued, running
        or paused, a repeat of its task changes nothing, and any other task raises `SessionError`.
        With a `key`, a repeat changes nothing even after the run has ended, until its events are trimmed away.
        A `history` starts a new session.
        """
        name = secrets.token_hex(6) if session is None else session
        stored, earlier = _encode(task, "The run's input"), list(map(message_record, history_from(history)))
        content = requests.digest(name, stored)
        identity = content if key is None else requests.digest(name, {"$": "key", "value": str(key)})

        async def change(state: Session) -> None:
            before = requests.task_under_way(state) if key is None else requests.earlier(state, key=identity)
            if before and before.data["key"] == identity:
                if before.data["digest"] != content:
                    raise SessionError(f"The key {key!r} was used for another task in {name!r}. Use a new key.")
            elif requests.is_under_way(state) or state.run.status in ("paused", "rolling back"):
                raise SessionError(
                    f"The session {name!r} has an unfinished run of another task. Wait for its result, answer it or "
                    "cancel it, or submit to another session."
                )
            elif earlier and state.conversation.originals:
                raise SessionError(f"history= starts a session, and {name!r} has messages already. Leave it out.")
            else:
                about = {"kind": "task", "queue": self._queue, "key": identity, "digest": content}
                await requests.add(state, about, stored, earlier)

        await self._wake(await self._change(name, change))
        return name

    async def send(self, session: str, message: str | Message) -> None:
        """As `Agent.send`, for a run that is queued, running or paused. Sent twice, a message arrives twice."""
        await steering.send(self.store, session, message)

    async def answer(
        self, session: str, answer: Any, *, question: Question | int, allow_changed_graph: bool = False
    ) -> None:
        """Give a paused run the answer to this question, or the one with this id. Sent twice, it counts once.

        If the node refuses the answer, `result` raises and the question gets a new id. The run stays on its own task
        queue. One that paused outside any worker, such as a copied one, goes to this client's.
        """
        question = question.id if isinstance(question, Question) else question
        stored = _encode(answer, "The answer")
        content = requests.digest(session, stored)

        async def change(state: Session) -> None:
            run = must_exist(state).run
            before = requests.earlier(state, kind="answer", question=question)
            if before and before.seq > question:  # A fork has its original's answers, under other numbers.
                if before.data["digest"] != content:
                    raise SessionError(f"The question {question} of {session!r} already has a different answer.")
            elif run.status != "paused":
                raise SessionError(f"The session {session!r} is not waiting for an answer. See its result.")
            elif question != run.question_id:
                raise SessionError(f"The session {session!r} is asking another question. Read it, then answer that.")
            else:
                about = {"kind": "answer", "queue": self._queue_of(state), "question": question, "digest": content}
                await requests.add(state, about | {"allow_changed_graph": allow_changed_graph}, stored)

        await self._wake(await self._change(session, change))

    async def resume(self, session: str, *, allow_changed_graph: bool = False) -> None:
        """Queue the rest of a run that failed, reached a limit or was cancelled. Any other is left as it is.

        It goes to this client's task queue. A task that was cancelled or refused before it started must be submitted
        again.
        """

        async def change(state: Session) -> None:
            run = must_exist(state).run
            if run.status == "finished" and not requests.waiting(state) and requests.just_dropped(state):
                raise SessionError(f"The last task of {session!r} never started a run. Submit it again.")
            if run.status == "running" and not requests.is_leased(state):
                raise SessionError(f"The run of {session!r} is not a worker's. Resume or abandon it with its Agent.")
            if not requests.is_under_way(state) and run.status not in ("finished", "paused"):
                about = {"kind": "resume", "queue": self._queue, "allow_changed_graph": allow_changed_graph}
                await requests.add(state, about)

        await self._wake(await self._change(session, change))

    async def cancel(self, session: str) -> None:
        """Stop a run that is queued, paused or running. A running one stops at its worker's next heartbeat.

        Use this before deleting a paused session. Deleting, abandoning or answering it with a local `Agent` leaves its
        workflow open in Temporal, idle.
        """

        async def change(state: Session) -> None:
            if must_exist(state).run.status != "running":
                await requests.cancel(state)
            elif not requests.is_leased(state):
                raise SessionError(f"The run of {session!r} is not a worker's. Stop it where it runs, or abandon it.")

        state = await self._change(session, change)
        if state.run.status == "running":
            await self._notify(state, "cancel", (requests.latest(state) or state.events[-1]).seq)
        elif state.run.status == "cancelled" and requests.queue_of(state):
            await self._notify(state, "wake")  # A workflow that waited for an answer can now end.

    async def watch(self, session: str, *, after: int = 0) -> AsyncIterator[Event]:
        """The log's events above the sequence number `after`, as they are written, until the run ends or pauses."""
        state = must_exist(await self._load(session))
        for event in list(state.events):
            if event.seq > after:
                yield event
        async for event in self._follow(state):
            if event.seq > after:
                yield event

    async def result(self, session: str, *, output: type[Output] | None = None) -> RunResult[Output]:
        """Wait until the session's latest run has finished, paused or been cancelled.

        A failure or a limit raises the error that `Agent.run` would, with its `result`. An output of your own
        class comes as JSON values, unless `output` names the class.
        """
        state = must_exist(await self._load(session))
        async for _ in self._follow(state):
            pass
        return _result_in(state, output)

    async def _follow(self, state: Session) -> AsyncIterator[Event]:
        wait, checked = _SHORTEST_POLL, time.monotonic()
        while requests.is_under_way(state):
            await asyncio.sleep(wait)
            ended = None
            if time.monotonic() - checked > _SECONDS_BETWEEN_CHECKS:
                # Before the read, so that a workflow that ended well has its last event in it.
                ended, checked = await self._workflow_outcome(state), time.monotonic()
            events: list[Event] = await patiently()(self.store.read, state.name, state.seq)
            state.replay(events)
            for event in events:
                yield event
            if events:
                wait, checked = _SHORTEST_POLL, time.monotonic()
            elif ended:
                await self._restart(state, ended)
            else:
                wait = min(wait * 1.5, _LONGEST_POLL)

    async def _restart(self, state: Session, ended: str) -> None:
        """The log says that a run is under way, and Temporal that nothing is running it."""
        must_exist(await self._load(state.name))
        if ended == "missing":
            raise SessionError(f"The workers cannot find {state.name!r}. Give them this client's store, then resume.")
        if ended == "stopped":
            raise SessionError(f"The workflow of {state.name!r} was stopped in Temporal. Resume or cancel the session.")
        await self._wake(state)

    async def _load(self, name: str) -> Session:
        check_name(name)
        return await Session(name, self.store).refreshed()

    async def _change(self, name: str, change: Callable[[Session], Awaitable[None]]) -> Session:
        """Decide from the log and write, again if someone else wrote in between."""
        state = await self._load(name)
        await self._connected()  # First, so that a wrong address leaves nothing queued.
        while True:
            seq = state.seq
            try:
                await change(state)
                return state
            except SessionError:
                if (state := await self._load(name)).seq == seq:
                    raise

    def _queue_of(self, state: Session) -> str:
        """A run stays with the workers that it was given to."""
        return requests.queue_of(state) or self._queue

    async def _wake(self, state: Session) -> None:
        if requests.waiting(state):
            await self._notify(state, "wake")
        elif requests.is_leased(state):
            await self._notify(state, None)

    async def _notify(self, state: Session, signal: str | None, *arguments: int) -> None:
        from strategraph.distributed.workflow import notify

        await notify(await self._connected(), self._queue_of(state), state.name, signal, *arguments)

    async def _workflow_outcome(self, state: Session) -> str | None:
        from strategraph.distributed.workflow import outcome

        if not (requests.waiting(state) or requests.is_leased(state)):
            return None
        return await outcome(await self._connected(), self._queue_of(state), state.name)

    async def _connected(self) -> "temporalio.client.Client":
        from strategraph.distributed.workflow import connect

        async with self._connecting:
            self._temporal = await connect(self._temporal, self._namespace)
            return self._temporal


class _OpenCodec(Codec):
    """With no strategy to name classes, it writes whichever it is given, and reads unknown ones as their JSON."""

    def encode(self, value: Any) -> Any:
        self.learn([type(value)])
        return super().encode(value)

    def decode(self, data: Any) -> Any:
        unknown = isinstance(data, dict) and "$" in data and data["$"] not in self._readers
        return data["value"] if unknown else super().decode(data)


def _encode(value: Any, what: str) -> Any:
    try:
        return _OpenCodec().encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigurationError(f"{what} is {unstorable(error)}") from None


def _result_in(session: Session, output: type[Any] | None) -> RunResult:
    """The result as the log alone tells it. Raises what `Agent.run` would have."""
    ending, dropped = session.run.ending, requests.just_dropped(session)
    if dropped:
        status = "paused" if session.run.status == "paused" else "failed" if "error" in dropped.data else "cancelled"
        result, ending = result_of(session, status=status), dropped.data
    elif "output_message" in ending:
        result = result_of(session, session.conversation.originals[ending["output_message"]].content)
    else:
        result = result_of(session, _OpenCodec([output]).decode(ending.get("output")))
    if "error" in ending and result.status != "cancelled":
        error = _error(ending["error"])
        error.result = result
        raise error
    return result


def _error(record: Data) -> StrategraphError:
    kind, message = record["type"], record["message"]
    if kind == LimitExceededError.__name__:
        limit = re.search(r"max_\w+", message)
        return LimitExceededError(message, limit[0] if limit else "")
    if kind == IncompleteReplyError.__name__:
        return IncompleteReplyError(message, record["finish_reason"], record["text"])
    if kind in errors.__all__:
        error: StrategraphError = getattr(errors, kind)(message)
        return error
    return StrategraphError(f"{kind}: {message}")
