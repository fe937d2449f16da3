"""How fast search is over a long history, and how much room its index takes.

python benchmarks/search.py FOLDER_OF_RECORDED_RUNS [EVENTS]

The runs in the folder's subfolders are written over and over, as new sessions of one owner.
"""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from strategraph import Event, Message
from strategraph.experiments import load_transcripts
from strategraph.log.events import Data, EventType
from strategraph.stores.search import searched_text
from strategraph.stores.sqlite import SQLiteStore

OWNER, REPEATS = "project", 5
QUERIES = {
    "rare": ["zeppelin", "pve-01", "ZeroDivisionError", "nowhereatall"],
    "common": ["the", "to", "self", "bash", "return", "the to", "import test"],
    "many words": [
        "cancel my reservation and refund the gift card",
        "why does the test fail with a TypeError when the value is None and how did we fix it the last time",
        "the a to of in and is for that with it on as be this if not or you from",
        "the to of and nowhereatall",
    ],
    "path": ["src/api/users.py", "users.py", "__init__.py", "/testbed/tests", "get_reservation_details"],
    "Japanese": ["の", "修正", "ファイル", "認証エラーを修正してください"],
}
NEEDLE = "The zeppelin host pve-01 fails in src/api/users.py: 認証エラー"


def data_of(number: int, message: Message) -> Data:
    data: Data = {"id": number, "role": message.role, "origin": message.origin, "content": message.content}
    if message.tool_calls:
        data["tool_calls"] = [{"id": c.id, "name": c.name, "arguments": c.arguments_json} for c in message.tool_calls]
    if message.tool_call_id:
        data["tool_call_id"] = message.tool_call_id
    return data


def sessions(folder: Path, count: int) -> Iterator[list[Event]]:
    runs = [run.messages for part in sorted(folder.iterdir()) if part.is_dir() for run in load_transcripts(part)]
    for n, messages in enumerate(itertools.cycle([[Message.user(NEEDLE)], *runs])):
        entries: list[tuple[str, Data]] = [(EventType.MEMORY_OPENED, {"owner": OWNER})]
        entries += [(EventType.MESSAGE, data_of(*numbered)) for numbered in enumerate(messages, 1)]
        yield [
            Event(f"s{n}", seq, "76522fb7", "", seq, kind, time.time(), data)
            for seq, (kind, data) in enumerate(entries[:count], 1)
        ]
        if (count := count - len(entries)) <= 0:
            return


async def timed(store: SQLiteStore, query: str) -> tuple[float, float, int]:
    wall, cpu = time.perf_counter(), time.process_time()
    hits = await store.search(query, [OWNER])
    return (time.perf_counter() - wall) * 1_000, (time.process_time() - cpu) * 1_000, len(hits)


def size_of(store: SQLiteStore) -> int:
    store.close()  # Moves the WAL into the file.
    return Path(store.path).stat().st_size


async def measure(store: SQLiteStore, folder: Path, count: int) -> None:
    text = messages = 0
    for events in sessions(folder, count):
        await store.append(events[0].session, 0, events)
        text += sum(len(searched_text(event.data).encode()) for event in events)
        messages += len(events) - 1
    print(f"{count:,} events, {messages:,} of them messages; {text / 1e6:.1f} MB of searched text")
    print(f"File without the index: {size_of(store) / text:.2f} times the text")
    wall, cpu, _ = await timed(store, "first")
    print(f"First search: {wall / 1_000:.1f} s, CPU {cpu / 1_000:.1f} s")
    print(f"File with the index: {size_of(store) / 1e6:.1f} MB, {size_of(store) / text:.2f} times the text")
    everything = []
    for kind, queries in QUERIES.items():
        for query in queries:
            everything += (times := [await timed(store, query) for _ in range(REPEATS)])
            print(f"{kind:10} {summary(times)}; {times[0][2]:2} hits: {query:.40}")
    print(f"{'all':10} {summary(everything)}")


def summary(times: list[tuple[float, float, int]]) -> str:
    wall, cpu, _ = zip(*times, strict=True)
    return (
        f"median {statistics.median(wall):5.1f} ms (CPU {statistics.median(cpu):5.1f}), "
        f"worst {max(wall):5.1f} ms (CPU {max(cpu):5.1f})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        events = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
        asyncio.run(measure(SQLiteStore(Path(name, "agent.db")), Path(sys.argv[1]), events))
