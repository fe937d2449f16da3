"""`strategraph sessions copy`, and the other commands on the copy."""

import pytest

from strategraph import StoreError
from strategraph._threads import run_blocking as wait
from strategraph.stores.copying import Outcome, copy_session
from strategraph.stores.opening import open_store
from tests.cli.conftest import command  # noqa: F401
from tests.stores.helpers import event, say, snapshot

_AGENT = """
from strategraph import START, Agent
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel

def confirm(ctx, task):
    return task and ctx.ask("Sure?")

strategy = single_run()
strategy.insert(confirm, after=START)
agent = Agent(ScriptedModel(lambda request: "All done."), strategy=strategy)
"""


@pytest.fixture
def cli(request):
    return request.getfixturevalue("command")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def target(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "target.db")


@pytest.fixture
def source(tmp_path):
    store = open_store(tmp_path / "source.db")
    wait(say(store, "a\0b\ud800", session="owned", owner="me"))
    wait(store.append("killed", 0, [event(1, session="killed")], {"value": {"v": 1}}))
    wait(store.trim("trimmed", 0, snapshot(40, "trimmed", owner="you"), []))
    wait(store.append("trimmed", 40, [event(41, session="trimmed")], {"value": {"v": 2}}))
    wait(store.change_entries("me", {"a": {"time": 5}, "b": {"time": 5}}))
    return store


def everything(store):
    sessions = {
        name: (owner, wait(store.read(name)), wait(store.read_scratch(name)))
        for name, owner in wait(store.owners()).items()
    }
    return sessions, {owner: wait(store.read_entries(owner)) for owner in wait(store.entry_owners())}


def test_all_is_copied_and_a_second_copy_adds_what_is_new(cli, source, target):
    first = cli("sessions", "copy", source.path, target)
    assert (first.code, first.out) == (0, "Sessions: 3 copied.\nMemory entries: 2 copied, 0 already there or newer.\n")
    assert everything(open_store(target)) == everything(source)
    wait(source.append("killed", 1, [event(2, session="killed")], {"value": None}))
    assert "1 brought up to date, 2 already there" in cli("sessions", "copy", source.path, target).out
    assert everything(open_store(target)) == everything(source)


def test_nothing_different_newer_or_in_use_is_touched(cli, source, target):
    there = open_store(target)
    wait(say(there, "someone else's", session="owned"))
    wait(there.change_entries("me", {"a": {"time": 9}, "b": {"time": 1}}))
    before, claim = wait(there.read("owned")), there.claim("killed")
    wait(claim.__aenter__())
    result = cli("sessions", "copy", source.path, target)
    wait(claim.__aexit__(None, None, None))
    assert (result.code, "1 copied, 1 different in the target, 1 in use" in result.out) == (1, True)
    assert (wait(there.read("owned")), wait(there.read("killed"))) == (before, [])
    assert wait(there.read_entries("me")) == {"a": {"time": 9}, "b": {"time": 5}}


def test_an_interrupted_copy_is_finished_by_the_next(source, target):
    async def fail(*_):
        raise StoreError("cut off")

    broken, there = open_store(target), open_store(target)
    broken.trim = fail
    with pytest.raises(StoreError):
        wait(copy_session(source, broken, "trimmed"))
    assert wait(there.last_events()) == []
    assert wait(copy_session(source, there, "trimmed")) == Outcome.COPIED
    assert everything(there)[0]["trimmed"] == everything(source)[0]["trimmed"]


@pytest.mark.services
def test_a_paused_run_goes_on_from_the_copy_and_no_password_is_shown(
    cli, postgres, postgres_url, tmp_path, monkeypatch
):
    (tmp_path / "asking.py").write_text(_AGENT)
    agent, store = ("--agent", "asking.py:agent"), ("--store", postgres_url)
    cli("run", "go", *agent, "--session", "s", "--store", "old.db")
    results = [
        cli("sessions", "copy", "old.db", postgres_url),
        cli("resume", "s", *agent, *store, "--answer", "yes"),
        cli("sessions", "list", *store),
        cli("sessions", "show", "s", *store),
        cli("sessions", "export", "s", *store),
        cli("trace", "s", *store),
        cli("fork", "s", *store),
        cli("memory", "search", "done", *store),
        cli("sessions", "delete", "s", *store),
    ]
    assert [result.code for result in results] == [0] * len(results)
    assert "All done." in results[1].out
    by_option = cli("run", "go", *agent, *store)
    assert postgres_url.replace(f":{postgres.password}", "") in by_option.err
    monkeypatch.setenv("STRATEGRAPH_STORE", postgres_url)
    by_variable = cli("run", "go", *agent)
    assert ("strategraph resume" in by_variable.err, "--store" in by_variable.err) == (True, False)
    assert postgres.password not in repr([*results, by_option, by_variable, cli("run", "--help")])
