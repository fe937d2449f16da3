"""One measurement, in a process of its own: python -m benchmarks.peers.measure WORK FRAMEWORK [URL]"""

import asyncio
import gc
import importlib
import json
import resource
import statistics
import sys
import tempfile
import time

from . import over_http
from .workload import Script

STEPS = 10_000


async def cpu_of(run, expected):
    began = time.process_time()
    output = await run()
    spent = time.process_time() - began
    if output != expected:
        raise RuntimeError(f"The run gave {output!r}, not {expected!r}.")
    return spent


async def turns(framework, count, *database):
    """CPU seconds a turn, and how the last tenth of the run compares with the tenth around a tenth of the way."""
    await framework.agent(Script(5), *(f"{path}.warm" for path in database))()
    script = Script(count)
    spent = await cpu_of(framework.agent(script, *database), "Done.")
    if script.served != count:
        raise RuntimeError(f"The tool ran {script.served} times, not {count}.")
    tenth, clock = count // 10, script.clock
    growth = (clock[-1] - clock[-1 - tenth]) / (clock[tenth * 3 // 2] - clock[tenth // 2])
    return {"cpu": spent / count, "growth": growth}


async def step(framework):
    await framework.counter(10)()
    return {"cpu": await cpu_of(framework.counter(STEPS), STEPS) / STEPS}


async def turn(framework):
    return await turns(framework, 1_000)


async def long(framework):
    return await turns(framework, 10_000)


async def hold(framework):
    """The longest that another task waits in 1,000 turns: in all, and without the time of Python's collector."""
    await framework.agent(Script(5))()
    collecting, holds = [0.0], []

    def count(phase, info):
        collecting[0] += time.process_time() * (-1 if phase == "start" else 1)

    run = asyncio.ensure_future(cpu_of(framework.agent(Script(1_000, latency=1e-6)), "Done."))
    gc.callbacks.append(count)
    while not run.done():
        began, collected = time.process_time(), collecting[0]
        await asyncio.sleep(0)
        holds.append((held := time.process_time() - began, held - (collecting[0] - collected)))
    await run
    return dict(zip(("all", "own"), map(max, zip(*holds, strict=True)), strict=True))


async def stored(framework):
    with tempfile.TemporaryDirectory() as folder:
        return await turns(framework, 1_000, f"{folder}/runs.db")


async def crowd(framework):
    await framework.agent(Script(5))()
    script = Script(10, agents=1_000, latency=0.05)
    run, began = framework.agent(script), time.perf_counter()
    spent = await cpu_of(lambda: asyncio.gather(*(run() for _ in range(script.agents))), ["Done."] * script.agents)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return {"cpu": spent, "wall": time.perf_counter() - began, "megabytes": megabytes}


async def http(url):
    """The two take turns in one process, so that both meet the same machine."""
    spent = {over_http.ours: [], over_http.by_hand: []}
    for make in [*spent, *reversed(spent)] * 4:
        spent[make].append(await cpu_of(make(Script(over_http.TURNS), url), "Done."))
    ours, by_hand = (statistics.median(times[1:]) for times in spent.values())  # The first of each only warms up.
    return {"cpu": ours, "by_hand": by_hand, "ratio": ours / by_hand}


if __name__ == "__main__":
    work, subject = sys.argv[1:3]
    given = subject if work == "http" else importlib.import_module(f"{__package__}.with_{subject}")
    print(json.dumps(asyncio.run(globals()[work](given))))
