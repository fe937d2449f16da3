"""The checks that every store must pass, ours and a user's."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from strategraph._callables import awaited
from strategraph.errors import SessionError, StoreError
from strategraph.log.events import Event, EventType
from strategraph.log.store import Hit, IndexedStore, Store


async def check_store(make_store: Callable[[], Store | Awaitable[Store]], *, timeout: float = 60.0) -> None:
    """Test a store of your own. Raises `AssertionError`, which lists every rule that the store breaks.

    It needs no test framework. It runs on one event loop, so it does not test crashes, threads or other processes.

    Args:
        make_store: Gives a new, empty store each time; it may be async. An `IndexedStore` gets more checks.
        timeout: Seconds for each check.
    """
    failures: dict[str, Exception] = {}
    checks: list[Callable[[Any], Awaitable[None]]] = [*_OF_EVERY_STORE]
    for check in checks:
        store = await awaited(make_store())
        if check is checks[0] and isinstance(store, IndexedStore):
            checks += _OF_AN_INDEXED_STORE
        try:
            async with asyncio.timeout(timeout):
                await check(store)
        except Exception as error:
            failures[str(check.__name__).replace("_", " ").strip()] = error
    if failures:
        lines = "".join(f"\n- {rule}: {type(error).__name__}: {error}" for rule, error in failures.items())
        causes = ExceptionGroup("The failed checks", list(failures.values()))
        raise AssertionError(f"The store breaks {len(failures)} of {len(checks)} rules:{lines}") from causes


def _expect(what: str, got: object, expected: object) -> None:
    if got != expected:
        raise AssertionError(f"{what} gave {got!r:.400}, and should give {expected!r:.400}")


@contextlib.contextmanager
def _refused(what: str, error: type[Exception] = SessionError) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"{what} should raise strategraph.{error.__name__}")


def _event(seq: int, session: str = "s", kind: str = "custom.note", **data: Any) -> Event:
    return Event(session, seq, "run", "", seq, kind, 1_800_000_000.1234567, data)


def _snapshot(seq: int, **data: Any) -> Event:
    return _event(seq, "s", EventType.SNAPSHOT, **data)


# Every store


async def _an_unknown_session_is_empty(store: Store) -> None:
    _expect("read", await store.read("s"), [])
    _expect("read_scratch", await store.read_scratch("s"), {})
    _expect("last_events", await store.last_events(), [])


async def _any_stretch_of_a_log_is_read_in_order(store: Store) -> None:
    events = [_event(seq) for seq in range(1, 1_201)]
    await store.append("s", 0, events[:700])
    await store.append("other", 0, [_event(1, "other")])
    await store.append("s", 700, events[700:])
    _expect("read", await store.read("s"), events)
    for after, limit in [(0, 0), (0, 1), (3, 500), (3, 1_001), (1_199, 5), (1_200, 1), (9_999, 1)]:
        _expect(f"read({after=}, {limit=})", await store.read("s", after, limit), events[after : after + limit])


async def _what_was_read_is_a_copy(store: Store) -> None:
    await store.append("s", 0, [_event(1)], {"value": {}})
    (await store.read("s")).clear()
    (await store.read_scratch("s")).clear()
    _expect("read, after its list was cleared,", await store.read("s"), [_event(1)])
    _expect("read_scratch, after its dict was cleared,", await store.read_scratch("s"), {"value": {}})


async def _values_come_back_exactly(store: Store) -> None:
    data = {
        "text": 'a\0b \ud800 é😀"\\u0041\n',
        "numbers": [2**64, 0.1 + 0.2, 1.0, True],
        "a": None,
        "big": "x" * 500_000,
    }
    event = Event("s", 1, "run", "outer/inner[2]", 7, "custom.é", 1_798_182_035.3100195, data, version=7)
    await store.append("s", 0, [event], {"outer/inner[2]/value": data})
    # The order of keys counts, and so does the difference between 1, 1.0 and True.
    _expect("read", repr(await store.read("s")), repr([event]))
    _expect("read_scratch", repr(await store.read_scratch("s")), repr({"outer/inner[2]/value": data}))


async def _similar_names_are_different_sessions(store: Store) -> None:
    names = ["a", "A", "a/b", "a_b", "a%", "a.b", "a b", "it's", "é", "e", "日本"]
    for name in names:
        await store.append(name, 0, [_event(1, name)], {"value": {"of": name}})
    for name in names:
        _expect(f"read({name!r})", await store.read(name), [_event(1, name)])
        _expect(f"read_scratch({name!r})", await store.read_scratch(name), {"value": {"of": name}})


async def _a_stale_append_is_refused_and_changes_nothing(store: Store) -> None:
    await store.append("s", 0, [_event(1)], {"value": {"v": 1}})
    for session, expected_seq, events in [("s", 0, [_event(1)]), ("s", 2, [_event(3)]), ("s", 0, []), ("t", 1, [])]:
        with _refused(f"append({session!r}, {expected_seq=}) of {len(events)} events"):
            await store.append(session, expected_seq, events, {"value": None, "new": {}})
    _expect("read", await store.read("s"), [_event(1)])
    _expect("read_scratch", await store.read_scratch("s"), {"value": {"v": 1}})


async def _one_of_several_appends_at_once_wins(store: Store) -> None:
    async def wins(event: Event) -> list[Event]:
        with contextlib.suppress(SessionError):
            await store.append("s", event.seq - 1, [event])
            return [event]
        return []

    for seq in range(1, 6):
        outcomes = await asyncio.gather(*(wins(_event(seq, writer=writer)) for writer in range(4)))
        winners = [event for won in outcomes for event in won]
        _expect("counting the appends that were accepted", len(winners), 1)
        _expect("read", await store.read("s", seq - 1), winners)


async def _a_cancelled_append_is_whole_and_never_lands_later(store: Store) -> None:
    for turns in range(12):
        before = len(await store.read("s"))
        events = [_event(before + n, text="x" * 50_000) for n in (1, 2)]
        task = asyncio.ensure_future(store.append("s", before, events, {"value": {"seq": before + 2}}))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        settled = len(await store.read("s"))
        _expect("counting the events of half an append", (settled - before) % 2, 0)
        _expect("read_scratch", await store.read_scratch("s"), {"value": {"seq": settled}} if settled else {})
        await asyncio.sleep(0.01)
        _expect("counting the events a moment later", len(await store.read("s")), settled)


async def _scratch_is_set_replaced_and_deleted_by_key(store: Store) -> None:
    await store.append("s", 0, [], {"a": {"v": 1, "w": 1}, "b": {}, "c": {"v": 3}})
    _expect("last_events, with scratch and no events,", await store.last_events(), [])
    await store.append("s", 0, [_event(1)], {"a": {"v": 2}, "c": None, "never set": None})
    await store.append("s", 1, [_event(2)])
    _expect("read_scratch", await store.read_scratch("s"), {"a": {"v": 2}, "b": {}})


async def _last_events_come_most_recent_first(store: Store) -> None:
    for name, time in [("a", 2.5), ("b", 3.5), ("c", 1.5)]:
        await store.append(name, 0, [_event(1, name), dataclasses.replace(_event(2, name), time=time)])
    found = [(last.session, last.seq) for last in await store.last_events()]
    _expect("last_events, as sessions and numbers,", found, [("b", 2), ("a", 2), ("c", 2)])


async def _delete_removes_one_session_and_frees_its_name(store: Store) -> None:
    for name in ("other", "s"):
        await store.append(name, 0, [_event(1, name)], {"value": {}})
    await store.delete("s")
    await store.delete("never there")
    _expect("last_events", await store.last_events(), [_event(1, "other")])
    await store.append("s", 0, [_event(1, new=True)])
    _expect("read", await store.read("s"), [_event(1, new=True)])
    _expect("read_scratch", await store.read_scratch("s"), {})


async def _a_claim_excludes_others_until_it_ends(store: Store) -> None:
    async with store.claim("s"), store.claim("S"), store.claim("undo\nrun"):  # A rollback claims such a name.
        await store.append("s", 0, [_event(1)])
        for _ in range(2):  # A refusal must not release the holder's claim.
            with _refused("a second claim"):
                async with store.claim("s"):
                    pass
    with _refused("an error inside a claim", StoreError):
        async with store.claim("s"):
            raise StoreError("on purpose")
    async with store.claim("s"):
        _expect("read", await store.read("s"), [_event(1)])


async def _delete_refuses_a_claimed_session(store: Store) -> None:
    async with store.claim("s"):
        await store.append("s", 0, [_event(1)])
        with _refused("delete"):
            await store.delete("s")
    _expect("read", await store.read("s"), [_event(1)])


# An indexed store


async def _a_snapshot_replaces_what_precedes_it(store: IndexedStore) -> None:
    await store.append("s", 0, [_event(seq) for seq in range(1, 7)], {"value": {}})
    await store.trim("s", 6, _snapshot(4), [_event(7)])
    log = [_snapshot(4), _event(5), _event(6), _event(7)]
    for after, limit, expected in [(0, None, log), (0, 0, []), (0, 1, log[:1]), (3, 2, log[:2]), (4, 1, log[1:2])]:
        _expect(f"read({after=}, {limit=})", await store.read("s", after, limit), expected)
    await store.append("s", 7, [_event(8)])
    await store.trim("s", 8, _snapshot(4, again=True))
    _expect("read", await store.read("s", limit=1), [_snapshot(4, again=True)])
    await store.trim("s", 8, _snapshot(8))
    await store.trim("s", 8, None, [_event(9)])
    _expect("read", await store.read("s"), [_snapshot(8), _event(9)])
    _expect("last_events", await store.last_events(), [_event(9)])
    _expect("read_scratch", await store.read_scratch("s"), {"value": {}})


async def _a_new_log_can_begin_with_a_snapshot(store: IndexedStore) -> None:
    await store.trim("s", 0, _snapshot(40, owner="me"), [_event(41)])
    await store.append("s", 41, [_event(42)])
    _expect("read", await store.read("s"), [_snapshot(40, owner="me"), _event(41), _event(42)])
    _expect("owners", await store.owners(), {"s": "me"})


async def _a_refused_trim_changes_nothing(store: IndexedStore) -> None:
    await store.append("s", 0, [_event(seq) for seq in range(1, 5)])
    await store.trim("s", 4, _snapshot(2))
    with _refused("a trim with a stale expected_seq"):
        await store.trim("s", 3, _snapshot(3, owner="me"))
    for what, snapshot, events in [
        ("a trim before the log's start", _snapshot(1, owner="me"), []),
        ("a trim after the log's end", _snapshot(5, owner="me"), []),
        ("a trim to an event that is no snapshot", _event(3), []),
        ("a trim with a value that is not JSON", _snapshot(3, owner="me"), [_event(5), _event(6, value=object())]),
    ]:
        with _refused(what, StoreError):
            await store.trim("s", 4, snapshot, events)
    _expect("read", await store.read("s"), [_snapshot(2), _event(3), _event(4)])
    _expect("owners", await store.owners(), {"s": ""})


async def _the_first_owner_stands_until_the_session_is_deleted(store: IndexedStore) -> None:
    await store.append("s", 0, [_event(1, owner="no one")])
    _expect("owners", await store.owners(), {"s": ""})
    for seq, owner in [(2, "first"), (3, "second")]:
        await store.append("s", seq - 1, [_event(seq, "s", EventType.MEMORY_OPENED, owner=owner)])
    await store.trim("s", 3, _snapshot(3, owner="third"))
    _expect("owners", await store.owners(), {"s": "first"})
    await store.delete("s")
    await store.append("s", 0, [_event(1)])
    _expect("owners, after a delete,", await store.owners(), {"s": ""})


async def _entries_keep_their_order_and_their_owner(store: IndexedStore) -> None:
    await store.change_entries("me", {"b": {"v": 1}, "a": {}, "c": {}})
    await store.change_entries("you", {"c": {}})
    await store.change_entries("me", {"b": {"v": [2]}, "c": None, "never set": None})
    (await store.read_entries("me"))["b"]["v"].clear()
    _expect("read_entries", list((await store.read_entries("me")).items()), [("b", {"v": [2]}), ("a", {})])
    _expect("read_entries of an unknown owner", await store.read_entries(""), {})
    _expect("entry_owners", sorted(await store.entry_owners()), ["me", "you"])
    await store.change_entries("me", {"a": None, "b": None})
    _expect("entry_owners", await store.entry_owners(), ["you"])


async def _entries_are_written_all_or_none(store: IndexedStore) -> None:
    await store.change_entries("me", {"a": {}})
    with _refused("change_entries with a value that is not JSON", StoreError):
        await store.change_entries("me", {"a": None, "b": {}, "c": {"value": object()}})
    _expect("read_entries", await store.read_entries("me"), {"a": {}})


async def _search_finds_the_owners_messages_while_they_are_there(store: IndexedStore) -> None:
    async def found(query: str, owners: list[str], session: str | None = None, limit: int = 10) -> list[str]:
        return sorted(hit.session for hit in await store.search(query, owners, session, limit))

    for name, owner in [("s", "me"), ("t", "me"), ("theirs", "them")]:
        message = _event(2, name, EventType.MESSAGE, id=7, role="user", origin="user", content="red fox")
        await store.append(name, 0, [_event(1, name, EventType.MEMORY_OPENED, owner=owner), message])
    _expect("search", await store.search("fox", ["them"]), [Hit("theirs", 2, "m7", "user", message.time, "red fox")])
    _expect("search of one owner", await found("fox", ["me"]), ["s", "t"])
    _expect("search of no owner", await found("fox", []), [])
    _expect("search of one session", await found("fox", ["me"], "t"), ["t"])
    _expect("search of another owner's session", await found("fox", ["me"], "theirs"), [])
    _expect("counting the hits with limit=1", len(await found("fox", ["me"], limit=1)), 1)
    _expect("search for what is not there", await found('"wolf* (', ["me"]), [])
    await store.trim("s", 2, _snapshot(2))
    await store.delete("t")
    _expect("search, after a trim and a delete,", await found("fox", ["me"]), [])


_OF_EVERY_STORE = (
    _an_unknown_session_is_empty,
    _any_stretch_of_a_log_is_read_in_order,
    _what_was_read_is_a_copy,
    _values_come_back_exactly,
    _similar_names_are_different_sessions,
    _a_stale_append_is_refused_and_changes_nothing,
    _one_of_several_appends_at_once_wins,
    _a_cancelled_append_is_whole_and_never_lands_later,
    _scratch_is_set_replaced_and_deleted_by_key,
    _last_events_come_most_recent_first,
    _delete_removes_one_session_and_frees_its_name,
    _a_claim_excludes_others_until_it_ends,
    _delete_refuses_a_claimed_session,
)
_OF_AN_INDEXED_STORE = (
    _a_snapshot_replaces_what_precedes_it,
    _a_new_log_can_begin_with_a_snapshot,
    _a_refused_trim_changes_nothing,
    _the_first_owner_stands_until_the_session_is_deleted,
    _entries_keep_their_order_and_their_owner,
    _entries_are_written_all_or_none,
    _search_finds_the_owners_messages_while_they_are_there,
)
