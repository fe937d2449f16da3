"""What every store does."""

import asyncio
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import Agent
from strategraph.errors import SessionError
from strategraph.log.events import Event
from strategraph.testing import ScriptedModel
from tests.stores.helpers import event


@pytest.fixture
def store(any_store):
    return any_store


async def test_an_unknown_session_is_empty(store):
    assert (await store.read("s"), await store.read_scratch("s"), await store.last_events()) == ([], {}, [])


async def test_reads_any_stretch_in_order(store):
    events = [event(seq) for seq in range(1, 1_201)]
    await store.append("s", 0, events[:700])
    await store.append("other", 0, [event(1, session="other")])
    await store.append("s", 700, events[700:])
    assert await store.read("s") == events
    for after, limit in [(0, 0), (0, 1), (3, 500), (3, 1_001), (1_199, 5), (1_200, 1), (9_999, 1)]:
        assert await store.read("s", after, limit) == events[after : after + limit]


@pytest.mark.parametrize("expected", [0, 2])
async def test_a_stale_writer_changes_nothing(store, expected):
    await store.append("s", 0, [event(1)], {"value": {"v": 1}})
    with pytest.raises(SessionError, match="Another writer"):
        await store.append("s", expected, [event(expected + 1)], {"value": None, "new": {}})
    assert (await store.read("s"), await store.read_scratch("s")) == ([event(1)], {"value": {"v": 1}})


async def test_scratch_is_set_replaced_and_cleared(store):
    await store.append("s", 0, [], {"a": {"v": 1}, "b": {}, "c": {"v": 3}})
    assert await store.last_events() == []
    await store.append("s", 0, [event(1)], {"a": {"v": 2}, "c": None, "never set": None})
    assert await store.read_scratch("s") == {"a": {"v": 2}, "b": {}}
    assert await store.read_scratch("other") == {}


@pytest.mark.parametrize("text", ["a\0b", "\ud800 and \\\udfff", 'é😀","\\u0041\n', ""])
async def test_awkward_values_come_back(store, text):
    data = {text: text, "numbers": [2**64, -(10**400), 0.1 + 0.2, 5e-324, 1.0, float("inf")], "none": None}
    stored = Event(text, 1, text, text, 2**40, text, 1_798_182_035.3100195, data, version=7)
    await store.append(text, 0, [stored], {text: data})
    assert repr(await store.read(text)) == repr(await store.last_events()) == repr([stored])
    assert await store.read_scratch(text) == {text: data}


async def test_last_events_are_most_recent_first(store):
    for name, time in [("a", 2.5), ("b", 3.5), ("c", 1.5)]:
        await store.append(name, 0, [event(1, session=name, time=9.0), event(2, session=name, time=time)])
    assert [(last.session, last.seq) for last in await store.last_events()] == [("b", 2), ("a", 2), ("c", 2)]


async def test_a_claim_excludes_others_until_it_ends(store):
    async with store.claim("s"), store.claim("S"):
        for _ in range(2):  # A refusal must not release the holder's claim.
            with pytest.raises(SessionError, match="busy"):
                await store.delete("s")
    with pytest.raises(KeyError):
        async with store.claim("s"):
            raise KeyError
    async with store.claim("s"):
        await store.append("s", 0, [event(1)])
    assert await store.read("s") == [event(1)]


async def test_delete_removes_one_session_and_frees_its_name(store):
    for name in ("other", "s"):
        await store.append(name, 0, [event(1, session=name)], {"value": {}})
    await store.delete("s")
    await store.delete("never there")
    assert await store.last_events() == [event(1, session="other")]
    await store.append("s", 0, [event(1, {"new": True})])
    assert (await store.read("s"), await store.read_scratch("s")) == ([event(1, {"new": True})], {})


async def test_a_cancelled_write_never_lands_later(store):
    for turns in range(12):
        before = len(await store.read("s"))
        task = asyncio.create_task(store.append("s", before, [event(before + 1, {"text": "x" * 100_000})]))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        settled = len(await store.read("s"))
        await store.append("s", settled, [event(settled + 1)])
        assert settled in (before, before + 1)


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
