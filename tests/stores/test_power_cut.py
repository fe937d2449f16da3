"""A power cut, played by keeping only what had been flushed."""

import errno
import os
import shutil
import threading

import pytest

from strategraph import Agent, StoreError, tool
from strategraph.testing import ScriptedModel, call
from tests.support.agents import results_in


class Bank:
    """The power goes while it pays or refunds: `after` gets the store as of its last flush."""

    def __init__(self, folder, monkeypatch):
        self.path, self.after, self.flushed = folder / "a.db", folder / "after.db", b""
        self.done, self.threads = [], set()
        fsync = os.fsync

        def flush(descriptor):
            fsync(descriptor)
            self.threads.add(threading.current_thread())
            wal = folder / "a.db-wal"
            if os.path.samestat(os.fstat(descriptor), wal.stat()):
                self.flushed = wal.read_bytes()

        monkeypatch.setattr(os, "fsync", flush)

    def act(self, what):
        self.done.append(what)
        shutil.copy(self.path, self.after)
        self.after.with_name("after.db-wal").write_bytes(self.flushed)

    def agent(self, store, *script):
        pay = tool(lambda: self.act("pay"), name="pay", undo=lambda: self.act("refund"))
        return Agent(ScriptedModel(script), [pay], store=store)


@pytest.fixture
def bank(tmp_path, monkeypatch):
    return Bank(tmp_path, monkeypatch)


async def test_a_tool_that_had_started_is_not_run_again(bank):
    await bank.agent(bank.path, call("pay"), "Done.").run("Pay.", session="s")
    result = await bank.agent(bank.after, "Check the account.").resume("s")
    assert results_in(result.messages)[0].startswith("Interrupted, outcome unknown")
    assert bank.done == ["pay"]
    assert threading.current_thread() not in bank.threads


async def test_nor_is_an_undo(bank):
    agent = bank.agent(bank.path, call("pay"), "Done.")
    await agent.run("Pay.", session="s")
    await agent.roll_back("s", to="m1")
    report = await bank.agent(bank.after).roll_back("s", to="m1")
    assert [why for _, why in report.not_undone] == ["its undo was interrupted, with the outcome unknown"]
    assert bank.done == ["pay", "refund"]


async def test_a_tool_does_not_run_if_its_start_cannot_be_flushed(bank, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="the disk is full"):
        await bank.agent(bank.path, call("pay"), "Done.").run("Pay.", session="s")
    assert (await bank.agent(bank.path, "Check the account.").resume("s")).status == "finished"
    assert bank.done == []
