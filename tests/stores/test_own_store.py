"""A user's store: what works on one, and that `check_store` finds the usual mistakes."""

import asyncio
import contextlib
import dataclasses
import json
import runpy

import pytest

from strategraph import Agent, ConfigurationError, SessionError, tool
from strategraph.memory import Memory
from strategraph.nodes import Approve, LoadMemory
from strategraph.stores.memory import MemoryStore
from strategraph.strategies import single_run, with_memory
from strategraph.testing import ScriptedModel, call, check_store
from tests.stores.helpers import ROOT

Own = runpy.run_path(str(ROOT / "examples" / "own_store.py"))["KeyValueStore"]


async def test_the_example_passes_and_may_be_made_by_a_coroutine():
    made = []

    async def make():
        made.append(Own({}))
        return made[-1]

    await check_store(make)
    assert any(store.database for store in made)


async def test_it_runs_pauses_resumes_forks_and_rolls_back():
    database, done = {}, []
    pay = tool(lambda: done.append("pay"), name="pay", undo=lambda: done.append("refund"))

    def agent(*script):
        strategy = single_run()
        strategy.insert(Approve(), before="execute_tool")
        return Agent(ScriptedModel(script), [pay], strategy=strategy, store=Own(database))

    paused = await agent(call("pay")).run("Pay.")
    assert (paused.status, done) == ("paused", [])
    assert (await agent("Paid.").resume(paused.session, True)).output == "Paid."
    fork = await agent().fork(paused.session)
    for session in (paused.session, fork):
        assert len((await agent().roll_back(session, to="m1")).undone) == 1
    assert done == ["pay", "refund"]
    assert (await agent("Not paid.").resume(fork)).output == "Not paid."
    await agent().store.delete(fork)
    assert list(database) == [paused.session]


async def test_a_second_run_of_a_session_is_refused():
    async def again():
        with pytest.raises(SessionError, match="busy"):
            await agent.run("Again.", session="s")
        refused.append(True)

    refused = []
    agent = Agent(ScriptedModel([call("again"), "Done."]), [again], store=Own({}))
    await agent.run("Go.", session="s")
    assert refused == [True]


async def test_memory_says_what_it_needs(tmp_path):
    store, remedy = Own({}), r"KeyValueStore keeps only logs.*IndexedStore"
    with pytest.raises(ConfigurationError, match=remedy):
        Memory(store, tmp_path)
    with pytest.raises(ConfigurationError, match=remedy):
        await Agent(ScriptedModel(["Hi."]), strategy=with_memory(load=LoadMemory(tmp_path)), store=store).run("Hi.")
    assert store.database == {}


class IgnoresExpectedSeq(Own):
    async def append(self, session, expected_seq, events, scratch=None):
        await super().append(session, len(await self.read(session)), events, scratch)


class RaisesItsOwnError(Own):
    async def append(self, *arguments):
        try:
            await super().append(*arguments)
        except SessionError:
            raise ValueError("conflict") from None


class ChecksThenAwaits(Own):
    async def append(self, session, expected_seq, events, scratch=None):
        await super().append(session, expected_seq, [])
        await asyncio.sleep(0)
        await super().append(session, len(await self.read(session)), events, scratch)


class WritesScratchApart(Own):
    async def append(self, session, expected_seq, events, scratch=None):
        await super().append(session, expected_seq, events)
        await asyncio.sleep(0)
        await super().append(session, expected_seq + len(events), [], scratch)


class WritesOnAfterCancelling(Own):
    async def append(self, *arguments):
        async def later():
            await asyncio.sleep(0.002)
            await Own.append(self, *arguments)

        await asyncio.shield(later())


class DropsEmptyScratch(Own):
    async def append(self, session, expected_seq, events, scratch=None):
        await super().append(session, expected_seq, events, {k: v or None for k, v in (scratch or {}).items()})


class RoundsTime(Own):
    async def read(self, *arguments):
        return [dataclasses.replace(event, time=round(event.time, 3)) for event in await super().read(*arguments)]


class SortsKeys(Own):
    def load(self, session):
        return json.loads(json.dumps(super().load(session), sort_keys=True))


class TakesZeroForNoLimit(Own):
    async def read(self, session, after=0, limit=None):
        return await super().read(session, after, limit or None)


class ReadsOnePage(Own):
    async def read(self, *arguments):
        return (await super().read(*arguments))[:1_000]


class FoldsCase(Own):
    def load(self, session):
        return super().load(session.lower())


class ListsOldestFirst(Own):
    async def last_events(self):
        return (await super().last_events())[::-1]


class LeavesScratchBehind(Own):
    async def delete(self, session):
        scratch = await self.read_scratch(session)
        await super().delete(session)
        await self.append(session, 0, [], scratch)


class DeletesUnderARun(Own):
    async def delete(self, session):
        self.database.pop(session, None)


class ClaimsNothing(Own):
    def claim(self, session):
        return contextlib.nullcontext()


class WaitsForItsClaim(Own):
    def claim(self, session):
        return vars(self).setdefault(f"lock of {session}", asyncio.Lock())


class SearchesEveryOwner(MemoryStore):
    async def search(self, query, owners, *arguments):
        return await super().search(query, set((await self.owners()).values()), *arguments)


class NeverTrims(MemoryStore):
    async def trim(self, session, expected_seq, snapshot, events=()):
        await self.append(session, expected_seq, events)


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        (IgnoresExpectedSeq, "a stale append is refused.*should raise strategraph.SessionError"),
        (RaisesItsOwnError, "a stale append is refused.*ValueError: conflict"),
        (ChecksThenAwaits, "one of several appends at once wins"),
        (WritesScratchApart, "a cancelled append is whole.*read_scratch gave"),
        (WritesOnAfterCancelling, "never lands later.*a moment later"),
        (DropsEmptyScratch, "scratch is set replaced and deleted"),
        (RoundsTime, "values come back exactly"),
        (SortsKeys, "values come back exactly"),
        (TakesZeroForNoLimit, r"read\(after=0, limit=0\) gave"),
        (ReadsOnePage, "any stretch of a log"),
        (FoldsCase, "similar names are different sessions"),
        (ListsOldestFirst, "last events come most recent first"),
        (LeavesScratchBehind, "delete removes one session.*read_scratch gave"),
        (DeletesUnderARun, "delete refuses a claimed session"),
        (ClaimsNothing, "a second claim should raise"),
        (WaitsForItsClaim, "a claim excludes others until it ends: TimeoutError"),
        (SearchesEveryOwner, "search finds the owners messages"),
        (NeverTrims, "a snapshot replaces what precedes it"),
    ],
)
async def test_a_broken_store_fails(broken, complaint):
    with pytest.raises(AssertionError, match=complaint):
        await check_store(
            broken if issubclass(broken, MemoryStore) else lambda: broken({}),
            timeout=0.2 if broken is WaitsForItsClaim else 60,
        )
