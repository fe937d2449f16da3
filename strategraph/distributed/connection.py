"""Reaching Temporal, with the SDK's own settings: TEMPORAL_* variables and its configuration file."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from strategraph._text import one_line
from strategraph.distributed.workflow import WORKFLOW
from strategraph.errors import ConfigurationError, StrategraphError

_PATIENCE = timedelta(seconds=30)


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
            WORKFLOW,
            args=[session, 0],
            id=_workflow_id(queue, session),
            task_queue=queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
            start_signal_args=arguments,
            rpc_timeout=_PATIENCE,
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
