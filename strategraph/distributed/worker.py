"""A worker: one agent, serving one task queue."""

import asyncio
import os
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from strategraph._checks import check_count, check_positive
from strategraph._logging import get_logger
from strategraph.agent import Agent
from strategraph.distributed.shared import DEFAULT_QUEUE, check_temporal, shared_store
from strategraph.errors import ConfigurationError
from strategraph.log.store import Store

if TYPE_CHECKING:
    import temporalio.client


async def serve(
    agent: Agent[Any],
    *,
    store: Store | str | os.PathLike[str] | None = None,
    temporal: "str | temporalio.client.Client | None" = None,
    namespace: str | None = None,
    task_queue: str = DEFAULT_QUEUE,
    concurrency: int = 50,
    heartbeat_timeout: float = 30,
    grace_period: float = 25,
    stop: asyncio.Event | None = None,
) -> None:
    """Run the sessions that clients submit to a task queue, until `stop` is set or this is cancelled; then drain.

    Runs get the agent's own `deps`. Limits, a sub-agent's too, count across workers, and `max_seconds` includes the
    wait for a takeover, by the workers' clocks.

    Args:
        agent: What runs them. Every worker of a task queue should have the same.
        store: The one that clients use; by default the agent's. It cannot be in memory.
        temporal: As for `Client`.
        namespace: As for `Client`.
        task_queue: The name under which clients reach this agent.
        concurrency: The most sessions at once. Paused ones do not count.
        heartbeat_timeout: After this many seconds of silence, a worker's sessions go to another.
        grace_period: How many seconds a drain waits for steps that are under way, before it interrupts them.
        stop: Set it to drain: no new work is taken, and each session is handed over at its next step or tool call.
    """
    if not isinstance(agent, Agent):
        raise ConfigurationError(f"A worker serves an Agent, not a {type(agent).__name__}. Build one around it.")
    check_count(1, concurrency=concurrency)
    check_positive(heartbeat_timeout=heartbeat_timeout, grace_period=grace_period or None)
    opened = shared_store(agent.store if store is None else store)
    check_temporal(task_queue)
    from temporalio.worker import Worker

    from strategraph.distributed import workflow

    await opened.read("-", limit=1)  # A wrong URL should stop the worker now, not fail each session for ever.
    client = await workflow.connect(temporal, namespace)
    stop = stop or asyncio.Event()
    workflow.heartbeat_timeouts[task_queue] = timedelta(seconds=heartbeat_timeout)
    worker = Worker(
        client,
        task_queue=task_queue,
        workflows=[workflow.SessionWorkflow],
        activities=[workflow.activity_for(agent, opened, stop)],
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # Histories are short, and so no session is ever tied to a worker that has gone.
        disable_eager_activity_execution=True,
        max_heartbeat_throttle_interval=timedelta(seconds=workflow.heartbeat_interval(heartbeat_timeout)),
        graceful_shutdown_timeout=timedelta(seconds=grace_period),
    )
    log = get_logger(task_queue=task_queue)
    running, stopped = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
    log.info("worker started", namespace=client.namespace, concurrency=concurrency)
    try:
        await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopped.cancel()
        if not running.done():
            log.info("worker draining")
            draining = asyncio.create_task(worker.shutdown())  # It never returns if the worker failed to start.
            await asyncio.wait([running])
            draining.cancel()
    if error := running.exception():
        raise ConfigurationError(
            f"The worker stopped: {workflow.without_key(error.__cause__ or error, client.api_key)}. Check "
            "Temporal's namespace and key."
        ) from None
    log.info("worker stopped")
