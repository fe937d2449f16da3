"""Kills a running agent with SIGKILL at random moments, resumes it, and checks what is left.

Every child is forked from the calling process, which must have no other threads.
"""

import asyncio
import contextlib
import dataclasses
import json
import os
import random
import signal
import sqlite3
import tempfile
import time
import traceback
import zlib
from collections import Counter
from pathlib import Path

from strategraph import Agent, ToolCall
from strategraph.log.journal import OUTCOME_UNKNOWN
from strategraph.stores.sqlite import SQLiteStore
from strategraph.testing import ScriptedModel

TURNS = 16
MOST_KILLS_A_RUN = 4


def calls_of(turn):
    return [f"{turn}-{n}" for n in range(3 if turn % 2 else 1)]


def result_of(job):
    return f"done {job} " + "and a good deal of output " * 40


def script(request):
    """Depends on the request alone, as it must for a new process to carry on."""
    if not request.tools:
        return "Some jobs are done."
    asked = [call.id for message in request.messages for call in message.tool_calls]
    answered = [message.tool_call_id for message in request.messages if message.role == "tool"]
    assert asked == answered, "a request has a call without its result"
    turn = int(answered[-1].split("-")[0]) + 1 if answered else 0
    if turn == TURNS:
        return "all done"
    names = ["blocking_job", "async_job", "blocking_job"]
    return [ToolCall(job, names[n], json.dumps({"job": job})) for n, job in enumerate(calls_of(turn))]


def digest(event):
    return zlib.crc32(json.dumps(dataclasses.astuple(event)).encode())


def work(folder, pipe, sync):
    class Reporting(SQLiteStore):
        async def append(self, session, expected_seq, events, scratch=None):
            await super().append(session, expected_seq, events, scratch)
            os.write(pipe, f"{json.dumps([(event.seq, digest(event)) for event in events])}\n".encode())

    def take_effect(job):
        with open(folder / "effects", "a") as effects:
            effects.write(f"{job}\n")

    def blocking_job(job: str) -> str:
        take_effect(job)
        time.sleep(0.001)
        return result_of(job)

    async def async_job(job: str) -> str:
        await asyncio.sleep(0.002)
        take_effect(job)
        return result_of(job)

    async def main():
        store = Reporting(folder / "agent.db", sync=sync)
        agent = Agent(ScriptedModel(script, context_window=4_000), [blocking_job, async_job], store=store)
        os.write(pipe, b"[]\n")
        started = await store.read("s", limit=1)
        result = await (agent.resume("s") if started else agent.run("Do the jobs.", session="s"))
        assert result.output == "all done"

    asyncio.run(main())


def in_child(function):
    if pid := os.fork():
        return pid
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def attempt(folder, chance, sync, kill):
    """Whether the child was killed, and the events that it said it had committed."""
    reading, writing = os.pipe()
    pid = in_child(lambda: work(folder, writing, sync))
    os.close(writing)
    with open(reading) as reports:
        lines = []
        if kill:
            # One kill in five falls while the file is being created or recovered.
            lines = [reports.readline() for _ in range(1 if chance.random() < 0.2 else chance.randint(2, 70))]
            time.sleep(chance.uniform(0, 0.008 if len(lines) == 1 else 0.002))
            os.kill(pid, signal.SIGKILL)
        lines += reports.readlines()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), "the run failed"
    return code != 0, [pair for line in lines if line for pair in json.loads(line)]


def check(folder, committed):
    store = SQLiteStore(folder / "agent.db", create=False)
    events = asyncio.run(store.read("s"))
    assert all(digest(events[seq - 1]) == expected for seq, expected in committed), "a committed event was lost"
    assert [event.data["status"] for event in events if event.type == "run_ended"] == ["finished"]
    assert asyncio.run(store.read_scratch("s")) == {}

    effects = Counter((folder / "effects").read_text().split())
    assert max(effects.values()) == 1, "a tool ran twice"
    results = [event.data for event in events if event.type == "message" and event.data["role"] == "tool"]
    finished = {event.data["call_id"] for event in events if event.type == "tool_finished"}
    assert [result["tool_call_id"] for result in results] == [job for n in range(TURNS) for job in calls_of(n)]
    assert finished <= set(effects)
    for result in results:
        job = result["tool_call_id"]
        assert result["content"] == (result_of(job) if job in finished else OUTCOME_UNKNOWN)

    store.close()
    with contextlib.closing(sqlite3.connect(store.path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert sorted(os.listdir(folder)) == ["agent.db", "effects"]
    compressions = sum(event.type == "compression" for event in events)
    assert compressions
    counts = {"events": len(committed), "compressions": compressions, "outcome unknown": len(results) - len(finished)}
    (folder / "counts").write_text(json.dumps(counts))


def one_run(chance, most_kills):
    sync, kills, committed = chance.choice(["normal", "full"]), 0, []
    with tempfile.TemporaryDirectory() as name:
        folder, killed = Path(name), True
        while killed:
            killed, reported = attempt(folder, chance, sync, kill=kills < most_kills)
            kills += killed
            committed += reported
        assert os.waitpid(in_child(lambda: check(folder, committed)), 0)[1] == 0, "a check failed"
        return {"runs": 1, "kills": kills, **json.loads((folder / "counts").read_text())}


def warm_up():
    """Import here, once, what every child would otherwise import."""

    async def job(job: str) -> str:
        return result_of(job)

    model = ScriptedModel([ToolCall("1", "job", '{"job": "1"}'), "done"])
    asyncio.run(Agent(model, [job]).run("Do the job."))


def soak(kills, seed):
    warm_up()
    chance, totals = random.Random(seed), Counter()
    while totals["kills"] < kills:
        totals.update(one_run(chance, min(MOST_KILLS_A_RUN, kills - totals["kills"])))
    return dict(totals)
