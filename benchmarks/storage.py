"""The SQLite store's size on disk, CPU for a turn, and time to resume: python benchmarks/storage.py"""

import argparse
import asyncio
import contextlib
import itertools
import json
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from strategraph import Agent, ModelError, Store, ToolCall
from strategraph.stores.memory import MemoryStore
from strategraph.stores.sqlite import SQLiteStore
from strategraph.testing import Request, ScriptedModel

RESULT_BYTES = 2_048
WINDOW = 128_000


def pages() -> Iterator[str]:
    """Distinct pieces of Python's standard library, as a coding agent might read them."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    sources = [path for path in files if "site-packages" not in path.parts]
    for lap in itertools.count():  # A later lap cuts the files at other places.
        for path in sources:
            text = path.read_bytes().decode("ascii", "ignore")
            for start in range(lap * 97, len(text) - RESULT_BYTES, RESULT_BYTES):
                yield text[start : start + RESULT_BYTES]


def make_agent(store: Store, results: list[str], requested: list[tuple[float, float]] | None = None) -> Agent:
    """Reads every result in turn, and then fails, which leaves the run there to be resumed."""
    numbers = itertools.count()

    async def read_page(number: int) -> str:
        """Read one page."""
        return results[number]

    def script(request: Request) -> str | ToolCall | Exception:
        model.requests.clear()
        if requested is not None:
            requested.append((time.process_time(), time.perf_counter()))
        if not request.tools:
            return "The pages so far are Python source."
        if (number := next(numbers)) == len(results):
            return ModelError("stop here")
        return ToolCall(f"call_{number:024}", "read_page", json.dumps({"number": number}))

    model = ScriptedModel(script, context_window=WINDOW)
    return Agent(model, [read_page], store=store, max_steps=None)


async def run(store: Store, results: list[str]) -> tuple[float, float]:
    """Milliseconds of CPU, in all threads, and of the clock, for a turn."""
    agent = make_agent(store, results)
    cpu, clock = time.process_time(), time.perf_counter()
    with contextlib.suppress(ModelError):
        await agent.run("Read every page.", session="s")
    return (time.process_time() - cpu) * 1000 / len(results), (time.perf_counter() - clock) * 1000 / len(results)


async def seconds_to_resume(path: str) -> tuple[float, float]:
    """CPU and clock, from building the agent to its first request."""
    make_agent(MemoryStore(), [])  # The first agent of a process pays for imports.
    requested: list[tuple[float, float]] = []
    cpu, clock = time.process_time(), time.perf_counter()
    with contextlib.suppress(ModelError):
        await make_agent(SQLiteStore(path), [], requested).resume("s")
    return requested[0][0] - cpu, requested[0][1] - clock


async def report_turns(folder: Path) -> None:
    results = list(itertools.islice(pages(), 1_000))
    await run(MemoryStore(), results[:200])
    normal, full = SQLiteStore(folder / "normal.db"), SQLiteStore(folder / "full.db", sync="full")
    for name, store in {"in memory": MemoryStore(), "sync=normal": normal, "sync=full": full}.items():
        cpu, clock = await run(store, results)
        print(f"A turn, {name}: {cpu:.2f} ms of CPU, {clock:.2f} ms on the clock")
    size = sum(file.stat().st_size for file in folder.glob("normal.db*"))
    print(f"1,000 turns: {size:,} bytes on disk, {size / (1_000 * RESULT_BYTES):.2f} times the results")


def report_resume(path: str) -> None:
    command = [sys.executable, __file__, "--resume", path]
    cpu, clock = map(min, zip(*(json.loads(subprocess.check_output(command)) for _ in range(3)), strict=True))
    print(f"Resuming 10,000 turns, best of 3: {cpu:.2f} s of CPU, {clock:.2f} s on the clock")


async def main(folder: Path) -> None:
    await report_turns(folder)
    store = SQLiteStore(folder / "long.db")
    await run(store, list(itertools.islice(pages(), 10_000)))
    store.close()
    report_resume(store.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where to put the temporary files, to measure another disk")
    parser.add_argument("--resume", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.resume:
        print(json.dumps(asyncio.run(seconds_to_resume(options.resume))))
    else:
        with tempfile.TemporaryDirectory(dir=options.folder) as name:
            asyncio.run(main(Path(name)))
