"""What the PostgreSQL store does beyond the contract in tests/stores."""

import asyncio
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import traceback

import pytest

from strategraph import START, Agent, ConfigurationError, SessionError, StoreError
from strategraph.memory import Memory
from strategraph.stores.opening import open_store
from strategraph.strategies import with_memory
from strategraph.testing import ScriptedModel, call
from tests.stores.helpers import ROOT, event, found, say, snapshot

pytestmark = pytest.mark.services
_CLIENTS = "FROM pg_stat_activity WHERE application_name = 'strategraph' AND datname = current_database()"
_PRELUDE = """
import asyncio, os, sys, psycopg
from strategraph.stores.opening import open_store
from tests.stores.helpers import event
store = open_store(sys.argv[1])
"""


@pytest.fixture
def store(postgres_url):
    return open_store(postgres_url)


@pytest.fixture
def pool(postgres):
    from strategraph.stores import postgres_connection

    return postgres_connection


@contextlib.contextmanager
def child(code, *arguments):
    command = [sys.executable, "-W", "error", "-c", _PRELUDE + code, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.05)


async def is_free(store, name="s"):
    with contextlib.suppress(SessionError):
        async with store.claim(name):
            return True
    return False


async def test_an_agent_pauses_resumes_remembers_and_is_tidied(postgres_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def confirm(ctx, task):
        return task and f"{task} {ctx.ask('Which?')}"

    def agent(*script):
        strategy = with_memory()
        strategy.insert(confirm, after=START)
        return Agent(ScriptedModel(list(script)), strategy=strategy, store=postgres_url)

    assert (await agent().run("deploy", session="s")).status == "paused"
    remember = call("memory_write", type="fact", content="The zeppelin uses port 81")
    assert (await agent(remember, "done").resume("s", "zeppelin")).output == "done"
    memory = Memory(postgres_url)
    assert [hit.session for hit in await memory.search_events("deploy zeppelin")] == ["s"]
    await memory.gc(keep_events=2)
    assert (await open_store(postgres_url).read("s"))[0].type == "snapshot"
    assert [entry.content for entry in await memory.entries()] == ["The zeppelin uses port 81"]
    await agent().run("again", session="s")
    assert agent("more").resume_sync("s", "please").output == "more"
    assert os.listdir() == []


@pytest.mark.parametrize("crash", [False, True])
async def test_runs_outlast_a_restart_on_a_few_connections(postgres, postgres_url, crash):
    ran, halfway = [], asyncio.Event()

    async def work(name: str):
        ran.append(name)
        if len(ran) == 30:
            halfway.set()

    def model(request):
        done = sum(message.role == "tool" for message in request.messages)
        task = next(message.content for message in request.messages if message.role == "user")
        return call("work", name=f"{task}.{done}") if done < 3 else "done"

    agent = Agent(ScriptedModel(model), [work], store=postgres_url)
    runs = asyncio.gather(*(agent.run(f"s{n}", session=f"s{n}") for n in range(25)))
    await asyncio.wait_for(halfway.wait(), 60)
    assert postgres.execute(f"SELECT count(*) {_CLIENTS}", postgres_url)[0][0] <= 9
    await asyncio.to_thread(postgres.restart, crash)
    assert [result.output for result in await runs] == ["done"] * 25
    assert sorted(ran) == sorted(f"s{n}.{step}" for n in range(25) for step in range(3))
    for n in range(25):
        assert [e.type for e in await agent.store.read(f"s{n}")].count("tool_started") == 3


@pytest.mark.parametrize("trims", [False, True])
@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("rival", [False, True])
async def test_a_write_cut_off_from_its_reply_finds_out_what_happened(
    store, postgres_url, pool, monkeypatch, trims, landed, rival
):
    await store.append("s", 0, [event(1)])
    attempt = pool.Pool.attempt

    def cut_off(self, work):
        def cut(db):
            monkeypatch.setattr(pool.Pool, "attempt", attempt)
            if landed:
                work(db)
            if rival:  # Even an equal event is not ours.
                asyncio.run(open_store(postgres_url).append("s", 1 + landed, [event(2 + landed)]))
            db.execute("SELECT pg_terminate_backend(pg_backend_pid())")

        return attempt(self, cut)

    monkeypatch.setattr(pool.Pool, "attempt", cut_off)
    refused = rival and not landed
    with pytest.raises(SessionError, match="Another writer") if refused else contextlib.nullcontext():
        await store.trim("s", 1, snapshot(1) if trims else None, [event(2)])
    first = snapshot(1) if trims and not refused else event(1)
    assert await store.read("s") == [first, event(2), *([event(3)] if landed and rival else [])]


async def test_a_server_that_stays_away_is_an_error_and_its_return_is_noticed(postgres, store, pool, monkeypatch):
    await store.append("s", 0, [event(1)])
    postgres.stop()
    waiting = asyncio.create_task(open_store(postgres.url).append("s", 0, [event(1)]))
    await asyncio.sleep(0.05)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    with monkeypatch.context() as patch:
        patch.setattr(pool, "PATIENCE_SECONDS", 0.2)
        with pytest.raises(StoreError, match=r"server is running.*may have been committed") as caught:
            await store.append("s", 1, [event(2)])
        errors = await asyncio.gather(*(store.read("s") for _ in range(50)), return_exceptions=True)
    assert {type(error) for error in errors} == {StoreError}
    assert postgres.password not in "".join(traceback.format_exception(caught.value))
    postgres.start()
    await store.append("s", 1, [event(2)])


async def test_a_claim_is_taken_again_after_a_restart(postgres, postgres_url, store):
    async def is_locked():
        return postgres.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1")

    other = open_store(postgres_url)
    async with store.claim("s"):
        assert (await is_free(other), await is_free(other, "t")) == (False, True)
        postgres.restart()
        await until(is_locked)
        assert not await is_free(other)
    assert await is_free(other)


async def test_a_frozen_writer_blocks_no_one_and_is_fenced_off(postgres_url, store):
    code = """
async def main():
    async with store.claim("s"):
        for seq in range(1, 10**6):
            await store.append("s", seq - 1, [event(seq)])
            if seq == 5:
                print(flush=True)
asyncio.run(main())
"""

    async def takes_over():
        with contextlib.suppress(SessionError):  # A statement that was on its way may still land.
            last = len(await store.read("s"))
            await store.append("s", last, [event(last + 1, {"by": "replacement"})])
            return True

    with child(code, postgres_url) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        assert not await is_free(store)
        await until(takes_over)
        process.send_signal(signal.SIGCONT)
        assert "Another writer" in process.communicate(timeout=60)[1]
    assert (await store.read("s"))[-1].data == {"by": "replacement"}


async def test_a_claim_dies_with_its_process_though_a_forked_child_lives(postgres_url, store):
    code = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
async def main():
    async with store.claim("s"):
        if not os.fork():
            print(flush=True)
        sys.stdin.read()
        os._exit(0)
asyncio.run(main())
"""
    with child(code, postgres_url) as process:
        process.stdout.readline()
        assert not await is_free(store)
        process.kill()
        await until(lambda: is_free(store))


async def test_processes_make_the_tables_at_once_and_exit_quietly(postgres_url, store):
    code = """
print(flush=True)
sys.stdin.read()
async def main():
    async with store.claim(sys.argv[2]):
        await store.append(sys.argv[2], 0, [event(1)])
asyncio.run(main())
"""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(child(code, postgres_url, name)) for name in "abcd"]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [(process.stderr.read(), process.wait()) for process in processes] == [("", 0)] * 4
    assert sorted(await store.owners()) == list("abcd")


async def test_what_cannot_be_used_says_why_without_the_password(postgres, postgres_url, store):
    async def refused(url, reason, **options):
        with pytest.raises((StoreError, ConfigurationError), match=reason) as caught:
            await open_store(url, **options).read("s")
        assert postgres.password not in "".join(traceback.format_exception(caught.value))

    secret = postgres.password
    await refused(postgres_url, "There is no store at", create=False)
    await refused(postgres_url.replace(secret, f"{secret}x"), "Check the user and the password")
    await refused(f"{postgres_url}_missing", "must exist already")
    await refused(f"{postgres_url}?sslmode=sometimes", "URL's options")
    await refused(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"), "ENCODING 'UTF8'")
    for odd in (f"a@{secret}", f"a/{secret}", f"%zz{secret}", f"a?{secret}", f"{secret}\ud800"):
        await refused(postgres_url.replace(secret, odd), "percent-encode")
    await say(store, "one", "two", "three")
    assert secret not in repr(store)
    postgres.execute("DELETE FROM strategraph.events WHERE seq = 2", postgres_url)
    await refused(postgres_url, "damaged.*events missing")
    postgres.execute("UPDATE strategraph.version SET version = 99", postgres_url)
    await refused(postgres_url, "newer format.*Upgrade")


async def test_huge_messages_long_names_and_long_histories_are_searched(store):
    name = random.Random(0).randbytes(5_000).hex()
    await say(store, " ".join(f"word{n}x" for n in range(200_000)) + " src/last.py", *["filler"] * 2_100, session=name)
    await say(store, "needle", session=name)
    await store.append(name, 2_102, [], {name: {}})
    assert (await found(store, "src/last.py"), await found(store, "needle")) == ([1], [2_102])


async def test_a_message_that_commits_late_is_still_indexed(postgres_url, store):
    import psycopg

    await store.owners()
    with psycopg.connect(postgres_url) as slow:
        rows = json.dumps([[1, 1, "run", "", 1, "message", 0, '{"content": "word"}']])
        slow.execute("SELECT strategraph.write('slow', 'slow', 0, 1, '', NULL, %s, '[]')", (rows,))
        await say(store, "word")
        assert len(await found(store, "word")) == 1
    assert len(await found(store, "word")) == 2


async def test_hits_and_their_order_are_those_of_sqlite(store):
    chance, reference = random.Random(0), open_store(None)
    vocabulary = [f"w{n}" for n in range(60)] + ["getUser", "a/b.py", "認証"]
    texts = [" ".join(chance.choices(vocabulary, k=chance.randrange(1, 30))) for _ in range(200)]
    for each in (store, reference):
        await say(each, *texts)
    for _ in range(30):
        query = " ".join(chance.sample(vocabulary, chance.randrange(1, 5)))
        assert await store.search(query, [""]) == await reference.search(query, [""])


async def test_a_server_that_stops_answering_is_an_error(store, postgres_url, pool, monkeypatch):
    import psycopg

    await store.append("s", 0, [event(1)])
    with monkeypatch.context() as patch, psycopg.connect(postgres_url) as blocker:
        patch.setattr(pool, "PATIENCE_SECONDS", 0.2)
        patch.setattr(pool, "REPLY_SECONDS", 0.3)
        blocker.execute("LOCK TABLE strategraph.entries")
        with pytest.raises(StoreError, match=r"no reply in 0.3 seconds.*may have been committed"):
            await store.change_entries("me", {"a": {}})
    await store.append("s", 1, [event(2)])
