"""strategraph beside its peers: uv run --group peers python -m benchmarks.peers [--repeats N] [WORK ...]"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from importlib.metadata import version

from . import over_http

SECONDS_EACH = 40  # A measurement is not repeated once it has had this long.
NAMES = {
    "strategraph": "strategraph",
    "compression": "with compression",
    "langgraph": "LangGraph, LangChain",
    "pydantic_ai": "pydantic-ai",
    "burr": "Burr",
    "asyncio": "Bare asyncio",
}
IMPORTS = {
    "strategraph": "strategraph",
    "langgraph": "langgraph.graph",
    "pydantic_ai": "pydantic_ai",
    "burr": "burr.core",
    "asyncio": "asyncio",
}
ENTRANTS = {
    "step": [name for name in NAMES if name != "compression"],
    "turn": list(NAMES),
    "long": ["strategraph", "compression", "asyncio"],  # The peers' turns grow, so 10,000 would take them very long.
    "hold": ["strategraph", "compression"],
    "stored": ["strategraph", "compression", "langgraph"],
    "crowd": list(NAMES),
    "import": list(IMPORTS),
    "http": ["strategraph"],
}
ROWS = [
    ("One step of a bare loop, µs", "step", "cpu", 1e6),
    ("One turn of 1,000, ms", "turn", "cpu", 1e3),
    ("A turn at 1,000 against one at 100", "turn", "growth", 1),
    ("One turn of 10,000, ms", "long", "cpu", 1e3),
    ("The longest hold on the event loop, ms", "hold", "all", 1e3),
    ("The same, without Python's collector, ms", "hold", "own", 1e3),
    ("One turn of 1,000 in SQLite, ms", "stored", "cpu", 1e3),
    ("1,000 agents at once, s", "crowd", "cpu", 1),
    ("The same, on the clock, s", "crowd", "wall", 1),
    ("The same, peak memory, MB", "crowd", "megabytes", 1),
    ("Import, s", "import", "cpu", 1),
    ("100 turns over HTTP, against a bare litellm loop", "http", "ratio", 1),
]


def measure(work, name, url):
    if work == "import":
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-c", f"import {IMPORTS[name]}"], check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return {"cpu": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}
    command = [sys.executable, "-m", f"{__package__}.measure", work, url if work == "http" else name]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(ENTRANTS))
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    if unknown := set(options.works) - ENTRANTS.keys():
        parser.error(f"there is no work {', '.join(unknown)}; choose from {', '.join(ENTRANTS)}")
    server = over_http.server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    samples, spent = {}, Counter()
    for work in options.works or ENTRANTS:
        # The frameworks take turns, so that a slow spell of the machine falls on them all.
        for name in [name for name in ENTRANTS[work] if name in options.only] * options.repeats:
            if spent[work, name] > SECONDS_EACH:
                continue
            began = time.perf_counter()
            samples.setdefault((work, name), []).append(measure(work, name, f"http://127.0.0.1:{server.server_port}"))
            spent[work, name] += time.perf_counter() - began
            print(work, name, samples[work, name][-1], file=sys.stderr)
    print(
        ", ".join(
            f"{name} {version(name)}" for name in ("langgraph", "langchain", "pydantic-ai-slim", "burr", "litellm")
        )
    )
    print(f"\n| Work | {' | '.join(NAMES.values())} |\n|---|" + "--:|" * len(NAMES))
    for title, work, key, scale in ROWS:
        medians = [
            statistics.median(s[key] for s in samples[work, n]) * scale if (work, n) in samples else 0 for n in NAMES
        ]
        if any(medians):
            print(f"| {title} | {' | '.join(f'{median:.3g}' if median else '' for median in medians)} |")


main()
