"""Sessions a second through Temporal and PostgreSQL, for 1 and 2 worker processes.

    uv run --all-extras python -m benchmarks.workers

It needs `temporal` and `postgres` on PATH. A session is one tool call between two replies of a scripted model, which
answers at once, so this measures overhead alone. The clock runs from the first submission to the last `run_ended`,
after a round to warm up. Servers, workers and the client share this machine, and PostgreSQL runs without fsync.
"""

import asyncio
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from strategraph import Agent
from strategraph._threads import gather
from strategraph.distributed import Client
from strategraph.testing import ScriptedModel, call

SESSIONS, ROUNDS, AT_ONCE = 200, 3, 20


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def agent() -> Agent:
    return Agent(ScriptedModel(lambda r: "3" if r.messages[-1].role == "tool" else call("add", a=1, b=2)), [add])


async def rate(client: Client) -> float:
    began = time.time()
    sessions = await gather((client.submit("What is 1 + 2?") for _ in range(SESSIONS)), AT_ONCE)
    results = await gather(map(client.result, sessions), AT_ONCE)
    assert all(result.output == "3" for result in results)
    return SESSIONS / (max(result.events[-1].time for result in results) - began)


async def main() -> None:
    from tests.distributed.servers import Postgres
    from tests.distributed.temporal import temporal_server, worker_process

    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} before; {ROUNDS} rounds of {SESSIONS} sessions")
    for workers in (1, 2):
        with contextlib.ExitStack() as stack:
            url, address = stack.enter_context(Postgres()).url, stack.enter_context(temporal_server())
            log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log")
            for _ in range(workers):
                settings = {"STRATEGRAPH_STORE": url, "TEMPORAL_ADDRESS": address}
                stack.enter_context(worker_process("benchmarks.workers:agent", log, **settings))
            client = Client(url, temporal=address)
            rates = [await rate(client) for _ in range(1 + ROUNDS)][1:]
        spread = f"{min(rates):.1f} to {max(rates):.1f}"
        print(f"workers={workers}: {statistics.median(rates):.1f} sessions/s ({spread}), load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    asyncio.run(main())
