"""SQLite's WAL-reset bug needs a checkpoint that begins on a WAL that has all been moved. None of ours may."""

import os
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import Agent
from strategraph.testing import ScriptedModel
from tests.stores.helpers import output_of, outsider

ANOTHER_RUN = """
from strategraph import Agent
from strategraph.testing import ScriptedModel
Agent(ScriptedModel(["Done."]), store=path).run_sync("Go.")
"""


@pytest.fixture
def checkpoints(path, monkeypatch):
    """Runs an agent, and gives the WAL's frames (all, moved) as each of its checkpoints begins."""
    connect, descriptors = sqlite3.connect, []

    def frames():
        descriptors.append(os.open(f"{path}-shm", os.O_RDONLY))  # Closing it now would drop SQLite's locks.
        return struct.unpack("=16xI76xI", os.read(descriptors[-1], 100))

    async def run(before_the_first):
        seen = []

        def trace(statement):
            if "wal_checkpoint" in statement:
                if not seen:
                    monkeypatch.setattr(sqlite3, "connect", connect)
                    seen.append(frames())
                    before_the_first()
                seen.append(frames())

        def traced(*arguments, **options):
            db = connect(*arguments, **options)
            db.set_trace_callback(trace)
            return db

        monkeypatch.setattr(sqlite3, "connect", traced)
        await Agent(ScriptedModel(["Done."]), store=path).run("Go.")
        return seen

    yield run
    for descriptor in descriptors:
        os.close(descriptor)


async def test_a_checkpoint_that_is_tried_again_has_something_to_move(path, checkpoints, monkeypatch):
    """A reader lets the first try move everything, but not finish."""
    monkeypatch.setattr("strategraph.stores.sqlite_connection.time", Ticks())
    reader = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    seen = await checkpoints(lambda: [reader.execute(sql).fetchall() for sql in ("BEGIN", "SELECT * FROM sessions")])
    reader.close()
    assert len(seen) > 2
    assert all(moved < total for total, moved in seen)


class Ticks:
    """A clock that allows a few tries, however slow the machine is."""

    now = 0.0

    def monotonic(self):
        self.now += 0.03
        return self.now


@pytest.mark.parametrize("other", ["thread", pytest.param("process", marks=pytest.mark.slow)])
async def test_others_commit_but_move_nothing_while_a_checkpoint_begins(path, checkpoints, other):
    def another_run():
        if other == "process":
            output_of(ANOTHER_RUN, path)
        else:
            with ThreadPoolExecutor() as pool:
                pool.submit(exec, ANOTHER_RUN, {"path": path}).result()

    before, after, *_ = await checkpoints(another_run)
    assert after[0] > before[0]
    assert after[1] == before[1]
    with outsider(path) as db:
        assert db.execute("SELECT count(*) FROM events WHERE type = 'run_ended'").fetchone() == (2,)
