"""How long the local models take to fetch, start and answer: python benchmarks/local_models.py

It needs the `local` extra, and downloads 4.1 GB into a temporary cache.
"""

import os
import tempfile
import time

import httpx

from strategraph.llm.local import serve
from strategraph.llm.local.server import stop_all
from strategraph.llm.local.sources import model_file

QUESTION = "The tide comes in twice a day, and the harbour closes at night. " * 30 + "Write a long story about that."


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def row(size: str) -> str:
    source = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    fetching, starting = seconds(lambda: model_file(source)), seconds(lambda: serve(source))
    server, body = serve(source), {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 64}
    headers = {"authorization": f"Bearer {server.api_key}"}
    reply = httpx.post(f"{server.api_base}/chat/completions", json=body, headers=headers, timeout=600, trust_env=False)
    stop_all()
    speeds = (f"{reply.json()['timings'][f'{part}_per_second']:.0f}" for part in ("prompt", "predicted"))
    megabytes = model_file(source).stat().st_size / 1e6
    return f"| {size} | {megabytes:,.0f} MB | {fetching:.0f} s | {starting:.1f} s | {' | '.join(speeds)} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STRATEGRAPH_CACHE"] = cache
        print("| SmolLM2 | Cached | Download and conversion | Start | Prompt tokens/s | Reply tokens/s |")
        print(*map(row, ("360M", "1.7B")), sep="\n")
