"""A trial that workers run, charged to the cap as its log grows."""

import contextlib
import secrets
from typing import Any

from strategraph.distributed import Client
from strategraph.errors import StrategraphError
from strategraph.experiments.live.cap import Cap
from strategraph.experiments.live.metered import MeteredRun
from strategraph.runtime.result import RunResult


async def run_on_workers(client: Client, task: Any, meter: MeteredRun, cap: Cap) -> RunResult:
    session, cancelled, ended = f"trial-{secrets.token_hex(8)}", False, False
    try:
        await client.submit(task, session=session)
        async for event in client.watch(session):
            meter.count(event)
            if not cancelled and cap.reached():
                cancelled = True
                await client.cancel(session)  # And go on watching: what it spends until then counts too.
        result = await client.result(session)
        ended = result.status != "paused"
    finally:
        if not ended:  # Nobody will answer it, or count what it spends.
            with contextlib.suppress(StrategraphError):
                await client.cancel(session)
    meter.stopped = cancelled and result.status == "cancelled"
    return result
