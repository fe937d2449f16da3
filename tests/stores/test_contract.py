"""Our stores pass the checks that a user's must, and go beyond them."""

import asyncio
import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import Agent, Event, SessionError, StoreError
from strategraph.stores.opening import open_store
from strategraph.testing import ScriptedModel, check_store
from tests.stores.helpers import event, say, snapshot


@pytest.fixture
def store(any_store):
    return any_store


@pytest.mark.parametrize("where", [None, "{}.db", "sqlite:///{}.db?sync=full"])
async def test_memory_and_sqlite_keep_the_contract(where, tmp_path):
    numbers = itertools.count()
    await check_store(lambda: open_store(where and where.format(tmp_path / str(next(numbers)))))


@pytest.mark.services
async def test_postgres_keeps_the_contract(postgres, postgres_url):
    def emptied():
        postgres.execute("DROP SCHEMA IF EXISTS strategraph CASCADE", postgres_url)
        return open_store(postgres_url)

    await check_store(emptied)


@pytest.mark.parametrize("text", ["a\0b", "\ud800 and \\\udfff", 'é😀","\\u0041\n', ""])
async def test_awkward_values_come_back(store, text):
    data = {text: text, "numbers": [2**64, -(10**400), 0.1 + 0.2, 5e-324, 1.0, float("inf")], "none": None}
    stored = Event(text, 1, text, text, 2**40, text, 1_798_182_035.3100195, data, version=7)
    await store.append(text, 0, [stored], {text: data})
    assert repr(await store.read(text)) == repr(await store.last_events()) == repr([stored])
    assert await store.read_scratch(text) == {text: data}


async def test_any_text_can_name_an_owner_or_an_entry(store):
    odd = 'é\0"\ud800'
    await say(store, owner=odd)
    await store.change_entries(odd, {odd: {odd: odd}})
    assert (await store.owners(), await store.entry_owners()) == ({"s": odd}, [odd])
    assert await store.read_entries(odd) == {odd: {odd: odd}}


async def test_a_refusal_says_why(store):
    await say(store, "one", "two", "three", "four")
    await store.trim("s", 4, snapshot(2))
    for error, message, arguments in [
        (SessionError, "Another writer", (3, snapshot(3))),
        (StoreError, "runs from 2 to 4", (4, snapshot(1))),
        (StoreError, "runs from 2 to 4", (4, snapshot(5))),
        (StoreError, "Give a snapshot", (4, event(3))),
        (StoreError, "cannot be stored", (4, snapshot(3, value=object()))),
    ]:
        with pytest.raises(error, match=message):
            await store.trim("s", *arguments)
    assert [hit.seq for hit in await store.search("three", [""])] == [3]
    async with store.claim("s"):
        with pytest.raises(SessionError, match="busy"):
            await store.delete("s")


def test_one_writer_wins_each_place_among_threads_and_loops(store):
    async def compete(writer):
        won = []
        for seq in range(1, 21):
            try:
                await store.append("s", seq - 1, [dataclasses.replace(event(seq), run=writer)])
            except SessionError:
                continue
            won.append((seq, writer))
        return won

    with ThreadPoolExecutor(4) as pool:
        wins = sorted(win for won in pool.map(lambda writer: asyncio.run(compete(writer)), "abcd") for win in won)
    assert [(stored.seq, stored.run) for stored in asyncio.run(store.read("s"))] == wins
    assert len(wins) == 20


async def test_agents_share_it_at_once_and_through_run_sync(store):
    def agent():
        return Agent(ScriptedModel(lambda request: str(len(request.messages))), store=store)

    first = agent()
    results = await asyncio.gather(*(first.run("hello", session=f"s{n}") for n in range(8)))
    assert [result.output for result in results] == ["1"] * 8
    assert agent().run_sync("again", session="s3").output == "3"
