"""The Temporal side: a session's workflow, its one activity, and connecting to the server to start and signal it.

Their names and the order of commands are in users' histories: change them only with a patch.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from strategraph._logging import get_logger
from strategraph._text import one_line
from strategraph.agent import Agent
from strategraph.distributed.attempt import Attempt, HeldSession
from strategraph.errors import ConfigurationError, SessionError, StoreError, StrategraphError
from strategraph.log.store import Store

_WORKFLOW = "strategraph.session"
_ACTIVITY = "strategraph.advance"
_ROUNDS_A_HISTORY = 20
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=15))
heartbeat_timeouts: dict[str, timedelta] = {}
"""By task queue, as this process's workers were told. Replay does not compare time-outs, so workers may differ."""
_RPC_TIMEOUT = timedelta(seconds=30)


@workflow.defn(name=_WORKFLOW, sandboxed=False)
class SessionWorkflow:
    """Starts one attempt after another while the session has work, and waits while it is paused."""

    def __init__(self) -> None:
        self._woken = False
        self._cancelled_request = 0

    @workflow.signal
    def wake(self) -> None:
        """There is something new in the log."""
        self._woken = True

    @workflow.signal
    def cancel(self, request: int) -> None:
        """With the request's sequence number, so that a late signal cannot end the next run."""
        self._cancelled_request = max(request, self._cancelled_request)

    @workflow.run
    async def run(self, session: str, cancelled_request: int) -> str:
        self.cancel(cancelled_request)
        for _ in range(_ROUNDS_A_HISTORY):
            status = await self._advance(session)
            if status == "paused":
                await workflow.wait_condition(self._has_news)
            elif status != "running" and not self._has_news():
                return status
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(args=[session, self._cancelled_request])

    def _has_news(self) -> bool:
        return self._woken or bool(self._cancelled_request)

    async def _advance(self, session: str) -> str:
        cancelled, self._woken, self._cancelled_request = self._cancelled_request, False, 0
        attempt = workflow.start_activity(
            _ACTIVITY,
            args=[session, cancelled],
            result_type=str,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=heartbeat_timeouts.get(workflow.info().task_queue, timedelta(seconds=30)),
            retry_policy=_RETRIES,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        await workflow.wait_condition(lambda: attempt.done() or self._cancelled_request > cancelled)
        attempt.cancel()
        with contextlib.suppress(ActivityError):
            return str(await attempt)
        self.cancel(cancelled)
        return "running"


def activity_for(agent: Agent[Any], store: Store, stop: asyncio.Event) -> Callable[[str, int], Awaitable[str]]:
    """The activity: an attempt, with heartbeats. Temporal is told nothing of the session's content."""

    @activity.defn(name=_ACTIVITY)
    async def advance(name: str, cancelled_request: int) -> str:
        info = activity.info()
        session = HeldSession(name, store, lambda: stop.is_set() or activity.is_worker_shutdown())
        attempt = Attempt(agent, session, info.task_queue, info.started_time.timestamp())
        beating = asyncio.create_task(
            _heartbeat(info.heartbeat_timeout.total_seconds() if info.heartbeat_timeout else 30)
        )
        try:
            return await attempt.advance(cancelled_request)
        except (Exception, SystemExit) as error:
            kind = type(error).__name__
            # Only these are sure to quote nothing of a task or a reply.
            detail = {"detail": str(error)} if isinstance(error, SessionError | StoreError) else {}
            get_logger(session=name).warning("left the session to another attempt", error=kind, **detail)
        finally:
            beating.cancel()
        # Outside the handler, or Temporal would record the error's text as the cause.
        raise ApplicationError("See the worker's log.", type=kind, category=ApplicationErrorCategory.BENIGN)

    return advance


def heartbeat_interval(timeout: float) -> float:
    """A cancellation arrives with a heartbeat's reply, so they are never far apart."""
    return min(timeout / 5, 3.0)


async def _heartbeat(timeout: float) -> None:
    while True:
        await asyncio.sleep(heartbeat_interval(timeout))
        activity.heartbeat()


async def connect(temporal: Client | str | None, namespace: str | None) -> Client:
    if isinstance(temporal, Client):
        if namespace not in (None, temporal.namespace):
            raise ConfigurationError("A connected Temporal client has its own namespace. Leave namespace= out.")
        return temporal
    try:
        config = ClientConfig.load_client_connect_config()
    except Exception as error:  # Its text can quote a line of the file, and so a key.
        raise ConfigurationError(
            f"Cannot read Temporal's settings ({type(error).__name__}). Check the TEMPORAL_* variables, the files "
            "that they name, and temporal.toml."
        ) from None
    address = config["target_host"] = temporal or config.get("target_host") or "localhost:7233"
    if not isinstance(address, str) or "@" in address or "/" in address:
        raise ConfigurationError("Temporal's address is host:port and nothing more. Put a key in TEMPORAL_API_KEY.")
    if namespace:
        config["namespace"] = namespace
    try:
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        raise ConfigurationError(
            f"Cannot connect to Temporal at {address}: {without_key(error, config.get('api_key'))}. Check that it is "
            "running, and the address, TEMPORAL_TLS* and TEMPORAL_API_KEY."
        ) from None


def without_key(error: BaseException, key: str | None) -> str:
    return one_line(str(error).replace(key, "***") if key else str(error), 300)


async def notify(client: Client, queue: str, session: str, signal: str | None, *arguments: int) -> None:
    """Start the session's workflow unless it is running, and send it any signal, in one call."""
    with _explained(client):
        await client.start_workflow(
            _WORKFLOW,
            args=[session, 0],
            id=_workflow_id(queue, session),
            task_queue=queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
            start_signal_args=arguments,
            rpc_timeout=_RPC_TIMEOUT,
        )


async def outcome(client: Client, queue: str, session: str) -> str | None:
    """How the session's workflow ended: "absent" if there is none, and None if it has not or Temporal cannot say."""
    handle = client.get_workflow_handle(_workflow_id(queue, session))
    try:
        found = await handle.describe(rpc_timeout=timedelta(seconds=5))
        if found.status == WorkflowExecutionStatus.COMPLETED:
            return str(await client.get_workflow_handle(handle.id, run_id=found.run_id).result())
    except RPCError as error:
        return "absent" if error.status == RPCStatusCode.NOT_FOUND else None
    going = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
    return None if found.status in going else "stopped"


def _workflow_id(queue: str, session: str) -> str:
    return f"{queue}/{session}"


@contextlib.contextmanager
def _explained(client: Client) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise StrategraphError(
            f"Temporal did not take the request ({error.status.name}: {without_key(error, client.api_key)}). Check "
            "the server, the namespace and the key, then make the same call again, which is safe."
        ) from None
