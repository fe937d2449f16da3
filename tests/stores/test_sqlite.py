import asyncio
import gc
import os
import random
import stat
import threading

import pytest

from strategraph import SessionError, StoreError
from strategraph.stores import sqlite, sqlite_connection
from strategraph.stores.sqlite import SQLiteStore
from tests.stores.helpers import contents, event, on_connect, outsider


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_files_and_new_folders_are_private(tmp_path):
    folder = tmp_path / "a" / "b"
    store = SQLiteStore(folder / "agent.db")
    async with store.claim("s"):
        await store.append("s", 0, [event(1)])
        assert [mode(file) for file in folder.iterdir()] == [0o600] * 4
    assert mode(folder) == mode(folder.parent) == 0o700
    assert sorted(os.listdir(folder)) == ["agent.db", "agent.db-shm", "agent.db-wal"]


async def test_an_empty_file_becomes_a_private_store(store, path):
    path.touch(0o644)
    await store.append("s", 0, [event(1)])
    assert mode(path) == 0o600


@pytest.mark.slow
async def test_a_collected_store_closes_its_connections(path):
    store = SQLiteStore(path)
    await store.append("s", 0, [event(1)])
    await store.read("s")
    del store
    for _ in range(100):  # A worker thread may still be letting go of its last job.
        gc.collect()
        if os.listdir(path.parent) == ["agent.db"]:
            break
        await asyncio.sleep(0.01)
    assert os.listdir(path.parent) == ["agent.db"]


async def test_two_stores_cannot_both_claim_even_through_a_link(store, path):
    (path.parent / "link.db").symlink_to(path)
    async with store.claim("s"):
        with pytest.raises(SessionError, match="busy"):
            await SQLiteStore(path.parent / "link.db").delete("s")


async def test_the_loop_runs_while_a_write_waits_and_the_wait_can_be_cancelled(store, path):
    await store.append("s", 0, [event(1)])
    with outsider(path) as db:
        db.execute("BEGIN IMMEDIATE")
        kept, dropped = (asyncio.create_task(store.append("s", 1, [event(2, {"by": by})])) for by in "ab")
        await asyncio.sleep(0.02)
        assert await store.read("s") == [event(1)]
        assert not kept.done()
        dropped.cancel()
        db.execute("ROLLBACK")
    await kept
    assert dropped.cancelled()
    assert await store.read("s", 1) == [event(2, {"by": "a"})]


async def test_a_cancellation_waits_for_a_write_under_way(path, monkeypatch):
    store, entered, go_on = SQLiteStore(path, sync="full"), threading.Event(), threading.Event()

    def hold(statement):
        if statement.startswith("INSERT INTO events"):
            entered.set()
            go_on.wait(10)

    on_connect(monkeypatch, lambda db: db.set_trace_callback(hold))
    task = asyncio.create_task(store.append("s", 0, [event(1)]))
    await asyncio.to_thread(entered.wait, 10)
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0.005)
    assert not task.done()
    go_on.set()
    await asyncio.wait([task])
    assert task.cancelled()
    assert await store.read("s") == [event(1)]


async def test_a_lock_that_is_never_released_is_an_error(store, path, monkeypatch):
    await store.append("s", 0, [event(1)])
    monkeypatch.setattr(sqlite_connection, "PATIENCE_SECONDS", 0.01)
    with outsider(path) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match=r"keeps the store .* locked"):
            await store.append("s", 1, [event(2)])


async def test_cleared_scratch_and_deleted_sessions_leave_the_files(store, path):
    chance, names = random.Random(0), [f"s{n}" for n in range(6)]

    def text(mark):
        return {"text": mark * chance.choice([2, 10, 40, 150, 900])}

    async with store.claim("any"):
        for seq in range(60):
            for name in names:
                scratch = {f"tool/{chance.randrange(8)}": chance.choice([None, text("RAW-OUTPUT"), text("RAW-OUTPUT")])}
                await store.append(name, seq, [event(seq + 1, text(f"SAID-IN-{name}"), name)], scratch)
        for name in names:
            await store.append(name, 60, [], dict.fromkeys(await store.read_scratch(name)))
    assert not any(b"RAW-OUTPUT" in data for data in contents(path.parent).values())
    for name in names:
        assert f"SAID-IN-{name}".encode() in path.read_bytes()
        await store.delete(name)
        assert not any(f"SAID-IN-{name}".encode() in data for data in contents(path.parent).values())


async def test_the_wal_stays_small_in_a_long_run(store, path, monkeypatch):
    monkeypatch.setattr(sqlite, "BYTES_A_CHECKPOINT", 200_000)
    for seq in range(200):
        await store.append("s", seq, [event(seq + 1)])
    assert os.path.getsize(f"{path}-wal") < 400_000


@pytest.mark.parametrize("bad", [event(2, {"value": object()}), event(2, {"value": 10**5_000}), event(2, time=1e30)])
async def test_an_unstorable_event_writes_nothing(store, bad):
    with pytest.raises(StoreError, match="cannot be stored"):
        await store.append("s", 0, [event(1), bad])
    assert await store.read("s") == []


async def test_a_value_that_holds_itself_writes_nothing(store):
    data = {}
    data["self"] = data
    with pytest.raises(StoreError, match="cannot be stored"):
        await store.append("s", 0, [event(1)], {"value": data})
    assert await store.read("s") == []
