"""What trimming, entries and search do to the file."""

import asyncio
import random

import pytest

from strategraph import StoreError
from strategraph.stores import fts, sqlite
from strategraph.stores.memory import MemoryStore
from tests.stores.helpers import contents, event, found, on_connect, outsider, say, snapshot


def readable(path, text):
    return any(text.encode() in data for data in contents(path.parent).values())


@pytest.mark.parametrize("seq", [2, 4], ids=["at the snapshot", "at the last event"])
async def test_a_fault_in_mid_trim_changes_nothing(store, path, seq):
    await say(store, "one", "two", "three")
    assert await found(store, "one") == [1]
    with outsider(path) as db:
        db.execute(f"""CREATE TRIGGER fault AFTER INSERT ON events
            WHEN new.seq = {seq} AND NOT EXISTS (SELECT 1 FROM events WHERE seq = 1)
            BEGIN SELECT RAISE(FAIL, 'injected'); END""")
        before = list(db.iterdump())
        with pytest.raises(StoreError, match=r"refused a change \(injected\)"):
            await store.trim("s", 3, snapshot(2, owner="me"), [event(4)])
        assert list(db.iterdump()) == before
    assert await found(store, "one") == [1]


@pytest.mark.parametrize(("trimmed", "lost"), [(False, 1), (True, 3), (True, 4)])
async def test_any_other_gap_is_damage(store, path, trimmed, lost):
    await say(store, *"abcde")
    await store.trim("s", 5, snapshot(3) if trimmed else None)
    with outsider(path) as db:
        db.execute("DELETE FROM events WHERE seq = ?", (lost,))
    with pytest.raises(StoreError, match="is damaged"):
        await store.read("s")


@pytest.mark.parametrize("spoil", ["UPDATE events SET data = '7'", "DELETE FROM search_data WHERE id > 10"])
async def test_damage_is_not_passed_off_as_no_hits(store, path, spoil):
    await say(store, "word")
    await found(store, "word")
    await say(store, "word")
    store.close()
    with outsider(path) as db:
        db.execute(spoil)
    with pytest.raises(StoreError, match="is damaged"):
        await found(store, "word")


@pytest.mark.parametrize("rounds", [1, 2, 9])
async def test_a_deleted_session_leaves_the_index_and_the_file(store, path, rounds):
    secrets = {"a": "xylophonist", "b": "quarrelsome", "c": "jabberwocky"}
    for n in range(rounds):
        for name, secret in secrets.items():
            await say(store, *(f"{secret} w{n}{name}{k}" for k in range(40)), session=name)
        await found(store, "word")
    for name, secret in secrets.items():
        assert readable(path, secret)
        await store.delete(name)
        assert not readable(path, secret[1:])  # The index stores a word without what it shares with the one before.


async def test_a_deleted_entry_leaves_the_file(store, path):
    chance = random.Random(0)
    for _ in range(3):
        await store.change_entries(
            "me", {f"{n}": {"text": f"SECRET-{n}-" * chance.choice([1, 30, 600])} for n in range(9)}
        )
    for n in range(9):
        assert readable(path, f"SECRET-{n}-")
        await store.change_entries("me", {f"{n}": None})
        assert not readable(path, f"SECRET-{n}-")


async def test_indexing_lets_other_writers_in(store, path, monkeypatch):
    monkeypatch.setattr(sqlite, "EVENTS_A_STEP", 2)
    statements = []
    on_connect(monkeypatch, lambda db: db.set_trace_callback(statements.append))

    def steps():
        return sum(statement.startswith("UPDATE search_progress") for statement in statements)

    await say(store, *["word"] * 19)
    search = asyncio.create_task(found(store, "word", limit=99))
    while not steps():
        await asyncio.sleep(0.001)
    await store.append("other", 0, [event(1)])
    steps_so_far = steps()
    assert len(await search) == 19
    assert steps_so_far < steps()


async def test_without_fts5_only_search_fails_and_the_index_recovers(store, monkeypatch):
    await say(store, "old", "old", "old")
    await found(store, "old")
    with monkeypatch.context() as patch:
        patch.setattr(fts, "available", lambda: False)
        for each in (store, MemoryStore()):
            await each.delete("s")
            await say(each, "new", "new")
            await each.trim("s", 2, snapshot(1))
            with pytest.raises(StoreError, match=r"FTS5.*Use a Python that has it"):
                await found(each, "new")
    assert (await found(store, "old"), await found(store, "new")) == ([], [2])
