"""What every store does about trimming, owners and memory entries."""

import pytest

from strategraph.errors import SessionError, StoreError
from tests.stores.helpers import event, found, say, snapshot, typed


@pytest.fixture
def store(any_store):
    return any_store


async def test_a_snapshot_takes_the_place_of_what_precedes_it_again_and_again(store):
    await store.append("s", 0, [event(seq) for seq in range(1, 7)], {"value": {}})
    await store.trim("s", 6, snapshot(4), [event(7)])
    log = [snapshot(4), event(5), event(6), event(7)]
    assert await store.read("s") == log
    for after, limit, expected in [(0, 0, []), (0, 1, log[:1]), (3, 2, log[:2]), (4, 1, log[1:2]), (7, 1, [])]:
        assert await store.read("s", after, limit) == expected
    await store.append("s", 7, [event(8)])
    await store.trim("s", 8, snapshot(4, again=True))
    assert await store.read("s", limit=1) == [snapshot(4, again=True)]
    await store.trim("s", 8, snapshot(8))
    await store.trim("s", 8, None, [event(9)])
    assert await store.read("s") == [snapshot(8), event(9)]
    assert (await store.last_events(), await store.read_scratch("s")) == ([event(9)], {"value": {}})


async def test_a_new_log_can_begin_with_a_snapshot(store):
    await store.trim("s", 0, snapshot(40, owner="me"), [event(41)])
    await store.append("s", 41, [event(42)])
    assert (await store.read("s"), await store.owners()) == (
        [snapshot(40, owner="me"), event(41), event(42)],
        {"s": "me"},
    )


async def test_a_refused_trim_changes_nothing(store):
    await say(store, "one", "two", "three", "four")
    await store.trim("s", 4, snapshot(2))
    before = await store.read("s"), await store.owners(), await found(store, "three")
    for error, message, arguments in [
        (SessionError, "Another writer", (3, snapshot(3, owner="me"))),
        (StoreError, "runs from 2 to 4", (4, snapshot(1, owner="me"))),
        (StoreError, "runs from 2 to 4", (4, snapshot(5, owner="me"))),
        (StoreError, "Give a snapshot", (4, event(3))),
        (StoreError, "cannot be stored", (4, snapshot(3, value=object()))),
        (StoreError, "cannot be stored", (4, snapshot(3, owner="me"), [event(5), event(6, {"value": object()})])),
    ]:
        with pytest.raises(error, match=message):
            await store.trim("s", *arguments)
        assert (await store.read("s"), await store.owners(), await found(store, "three")) == before


async def test_the_first_owner_stands_until_the_session_is_deleted(store):
    await store.append("s", 0, [typed(1, "custom.note", owner="no one")])
    assert await store.owners() == {"s": ""}
    with pytest.raises(SessionError):
        await store.append("s", 0, [snapshot(1, owner="late")])
    await say(store, owner="first\0\ud800")
    await say(store, owner="second")
    await store.trim("s", 3, snapshot(3, owner="third"))
    assert await store.owners() == {"s": "first\0\ud800"}
    await store.delete("s")
    await say(store, "again")
    assert await store.owners() == {"s": ""}


async def test_entries_keep_their_order_and_their_owner(store):
    odd = 'é\0"\ud800'
    await store.change_entries("me", {"b": {"v": 1}, "a": {}, "c": {}})
    await store.change_entries(odd, {odd: {odd: odd}, "c": {}})
    await store.change_entries("me", {"b": {"v": [2]}, "c": None, "never set": None})
    (await store.read_entries("me"))["b"]["v"].clear()
    assert list((await store.read_entries("me")).items()) == [("b", {"v": [2]}), ("a", {})]
    assert (await store.read_entries(odd), await store.read_entries("")) == ({odd: {odd: odd}, "c": {}}, {})
    assert await store.entry_owners() == ["me", odd]
    await store.change_entries("me", {"a": None, "b": None})
    assert await store.entry_owners() == [odd]


async def test_entries_are_written_all_or_none(store):
    await store.change_entries("me", {"a": {}})
    with pytest.raises(StoreError, match="cannot be stored"):
        await store.change_entries("me", {"a": None, "b": {}, "c": {"value": object()}})
    assert await store.read_entries("me") == {"a": {}}
