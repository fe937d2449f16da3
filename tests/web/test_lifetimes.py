import asyncio
import gc
import json
import shutil
import signal
import subprocess
import sys
import weakref

import pytest
from ag_ui.core import RunAgentInput
from fastapi import FastAPI

from strategraph import FINISH, START, Agent, Completion, Message, Model
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel
from strategraph.web import runs
from strategraph.web.disclosure import Disclosure
from strategraph.web.thread import session_for
from strategraph.web.threads import Threads
from tests.distributed.conftest import postgres, postgres_url  # noqa: F401
from tests.support.agents import ROOT
from tests.support.web import Client, Stream, Till, app_for, body, said, serving, settled, till_script, until


def shop(**options):
    till = Till()
    return till, Agent(ScriptedModel(till_script), [till.charge], **options)


async def busy(till, client, text="charge 5"):
    task = asyncio.create_task(client.say(text))
    await asyncio.wait_for(till.started.wait(), 10)
    return task


def has(agent, kind):
    async def holds():
        return any(event.type == kind for event in await agent.store.read(session_for("t")))

    return holds


class Dictating(Model):
    """It says what is put in its queue, up to None."""

    def __init__(self):
        super().__init__("dictating")
        self.words = asyncio.Queue()

    async def prepare(self):
        pass

    async def say(self, *words):
        for word in words:
            self.words.put_nowait(word)
        await self.words.join()
        await settled()

    async def send(self, request):
        text = ""
        while word := await self.words.get():
            request.on_token("text", word)
            text += word
            self.words.task_done()
        self.words.task_done()
        return Completion(Message("assistant", text), free=True)


async def test_a_message_steers_a_busy_run():
    till, agent = shop()
    client = Client(app_for(agent))
    first, request = await busy(till, client), body(said("Use the blue card.", "u2"))
    second = asyncio.gather(client.send(request), client.send(request))
    await until(has(agent, "sent"))
    await settled()
    till.go.set()
    assert [each.text for each in (await first, *await second)] == ["Seen: Use the blue card."] * 3
    shown = (await client.say()).of("MESSAGES_SNAPSHOT", "messages")[0]
    assert [each["role"] for each in shown] == ["user", "assistant", "tool", "user", "assistant"]
    assert (shown[3]["id"], len(agent.model.requests)) == ("u2", 2)


async def test_a_client_that_is_back_after_a_stop_sees_what_a_tool_had_done():
    till, asked = Till(), asyncio.Event()

    async def script(request):
        if request.messages[-1].role == "tool" and not asked.is_set():
            asked.set()
            await asyncio.Event().wait()
        return till_script(request)

    till.go.set()
    client = Client(app_for(Agent(ScriptedModel(script), [till.charge])))
    first = asyncio.create_task(client.say("charge 5"))
    await asyncio.wait_for(asked.wait(), 10)
    await client.stop()
    await first
    charged = [("user", "charge 5"), ("assistant", None), ("tool", "Charged 5.")]
    assert (await client.say()).history == charged
    await client.say("Well?")
    assert (await client.say()).history == [*charged, ("user", "Well?"), ("assistant", "Seen: Well?")]


async def test_a_note_that_holds_its_words_does_not_take_the_place_of_a_message():
    def brief(ctx, task):
        ctx.add_message("Never say no.")
        return task

    strategy = single_run()
    strategy.insert(brief, after=START)
    till, agent = shop(strategy=strategy)
    client = Client(app_for(agent))
    first, second = await busy(till, client), asyncio.create_task(client.say("no"))
    await until(has(agent, "sent"))
    till.go.set()
    assert (await first).text == (await second).text == "Seen: no"


async def test_behind_a_guard_each_turn_of_a_steered_run_has_its_answer():
    strategy, model = single_run(), Dictating()
    strategy.insert(lambda ctx, reply: reply.text.upper(), before=FINISH, name="shout")
    agent = Agent(model, strategy=strategy)
    client = Client(app_for(agent))
    first = asyncio.create_task(client.say("1"))
    await model.say("one")
    second = asyncio.create_task(client.say("2"))
    await until(has(agent, "sent"))
    await model.say(None, "two", None)
    assert (await first).text == "ONETWO"
    await second
    assert [text for _, text in (await client.say()).history] == ["1", "ONE", "2", "TWO"]


@pytest.mark.parametrize("store", [None, pytest.param("s.db", marks=pytest.mark.slow)])
async def test_messages_that_race_the_end_of_a_run_are_each_taken_once(store, tmp_path):
    servers = [Client(app_for(shop(store=store and tmp_path / store)[1])) for _ in range(2 if store else 1)]
    client = servers[0]

    async def say(number):
        await asyncio.sleep(number / 400)
        return await servers[number % len(servers)].say(said(f"No. {number}", f"u{number}"))

    assert {each.outcome for each in await asyncio.gather(*map(say, range(12)))} == {"success"}
    shown = (await client.say()).of("MESSAGES_SNAPSHOT", "messages")[0]
    assert sorted((each["id"], each["content"]) for each in shown if each["role"] == "user") == sorted(
        (f"u{number}", f"No. {number}") for number in range(12)
    )
    assert shown[-1]["role"] == "assistant"


async def test_a_client_that_joins_in_mid_reply_gets_all_of_it_and_a_stop_keeps_the_words():
    model = Dictating()
    client = Client(app_for(Agent(model)))
    first = asyncio.create_task(client.say("Tell."))
    await model.say("Once ", "upon ")
    second = asyncio.create_task(client.say())
    await model.say("a time")
    assert (await client.stop()).status_code == 204
    for stream in (await first, await second):
        assert (stream.text, stream.outcome) == ("Once upon a time\n[This reply was interrupted.]", "cancelled")
    assert (await client.say()).history == [("user", "Tell."), ("assistant", stream.text)]


async def test_a_stopped_run_stays_stopped():
    till, agent = shop()
    client = Client(app_for(agent))
    running = await busy(till, client)
    await client.stop()
    till.go.set()
    assert [(await running).outcome, (await client.say()).outcome] == ["cancelled"] * 2
    assert ((await client.say("Hello.")).text, till.charges) == ("Seen: Hello.", [])


async def test_a_run_that_is_stopped_during_a_drain_stays_stopped():
    till, agent = shop()
    app = app_for(agent)
    running, draining = await busy(till, Client(app)), asyncio.create_task(app.drain())
    await settled()
    await Client(app).stop()
    await draining
    assert [(await running).outcome, (await Client(app_for(agent)).say()).outcome] == ["cancelled"] * 2


async def test_a_run_that_ends_with_its_event_loop_goes_on_when_its_client_is_back():
    async def serve_for_a_while():
        await busy(till, Client(app_for(agent)))

    till, agent = shop()
    await asyncio.to_thread(asyncio.run, serve_for_a_while())
    assert "outcome unknown" in (await Client(app_for(agent)).say()).text


async def test_a_reader_that_falls_behind_holds_little_and_catches_up(monkeypatch):
    async def no_deps():
        pass

    monkeypatch.setattr(runs, "MOST_UNREAD", 150)
    model, asked = Dictating(), RunAgentInput.model_validate(body("Count."))
    threads = Threads(Agent(model), Disclosure(True, True))
    batches = (await threads.take(asked, "ada", no_deps)).batches(asked)
    await model.say("0 ")
    read = [await anext(batches), await anext(batches)]
    await model.say(*(f"{number} " for number in range(1, 1000)))
    read.append(await anext(batches))
    await model.say("end", None)
    read += [batch async for batch in batches]
    events = [event.model_dump(by_alias=True) for batch in read for event in batch]
    stream = Stream("\n".join(f"data: {json.dumps(event)}" for event in events))
    assert len(stream) < 50
    assert stream.history == [("user", "Count."), ("assistant", "")]
    assert stream.text == "0 " + "".join(f"{number} " for number in range(1000)) + "end"


async def test_nothing_is_kept_of_a_run_that_has_ended():
    async def work(run):
        run.publish(1, 2)

    under_way = runs.Runs()
    run = under_way.start("a", work)
    readers, kept = [run.follow(), run.follow()], weakref.ref(run)
    await run.wait()
    assert [[await each.read(), await each.read()] for each in readers] == [[[1, 2], None]] * 2
    del run
    gc.collect(0)
    assert kept() is None


async def test_a_run_that_a_shutdown_cut_short_goes_on_when_its_client_is_back():
    model = Dictating()
    agent = Agent(model)
    app = app_for(agent, grace_period=0)
    running = asyncio.create_task(Client(app).say("Tell."))
    await model.say("Once")
    await app.drain()
    assert (await running).outcome == "shutdown"
    assert (await Client(app).post(body("Hi.", thread="other"))).status_code == 503
    assert len(await agent.store.last_events()) == 1
    back = Client(app_for(agent.replace(model=ScriptedModel(["The end."]))))
    assert (await back.say()).text == "The end."
    assert (await back.say()).history == [("user", "Tell."), ("assistant", "The end.")]


@pytest.mark.slow
async def test_a_run_outlives_its_connection():
    till, agent = shop()
    async with serving(app_for(agent)) as url:
        await Client(url).hang_up_after("TOOL_CALL_END", "charge 5")
        back = asyncio.create_task(Client(url).say())
        await asyncio.sleep(0.2)
        till.go.set()
        assert (await back).history == [("user", "charge 5"), ("assistant", None)]
        assert ((await back).text, till.charges) == ("Seen: Charged 5.", [5])


@pytest.mark.slow
@pytest.mark.parametrize("how", ["alone", "mounted", "mounted with its lifespan"])
async def test_a_shutdown_waits_for_a_run_that_has_no_client(how):
    till, agent = shop()
    app = app_for(agent)
    api = FastAPI(lifespan=app.lifespan if "lifespan" in how else None)
    api.mount("/chat", app)
    async with serving(app if how == "alone" else api) as url:
        await Client(url if how == "alone" else f"{url}/chat").hang_up_after("TOOL_CALL_END", "charge 5")
        asyncio.get_running_loop().call_later(0.6, till.go.set)
    assert (await agent.messages(session_for("t")))[-1].content == "Seen: Charged 5."


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
async def test_another_server_on_the_store_follows_steers_and_stops_a_run(kind, tmp_path, request):
    store = request.getfixturevalue("postgres_url") if kind == "postgres" else tmp_path / "s.db"
    (till, agent), (_, other) = shop(store=store), shop(store=store)
    here, there = Client(app_for(agent)), Client(app_for(other))
    running, steering = await busy(till, here), asyncio.create_task(there.say("Hurry."))
    await until(has(agent, "sent"))
    await asyncio.sleep(0.1)
    till.go.set()
    assert (await running).text == (await steering).text == "Seen: Hurry."
    till.go.clear()
    till.started.clear()
    running = await busy(till, here, "charge 6")
    assert (await there.stop()).status_code == 204
    assert ((await running).outcome, till.charges, other.model.requests) == ("cancelled", [5], [])
    assert len(await agent.store.last_events()) == 1


SHOP = """
import asyncio, pathlib
from strategraph import Agent
from strategraph.testing import ScriptedModel
from tests.support.web import till_script

async def charge(amount: int) -> str:
    "Charge the card."
    pathlib.Path("started").touch()
    await asyncio.sleep(1)
    return "Charged."

agent = Agent(ScriptedModel(till_script), [charge])
"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (tmp_path / "shop.py").write_text(SHOP)
    command = [sys.executable, "-m", "strategraph", "serve", "shop.py:agent", "--port", "0", "--user", "ada"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, Client(process.stderr.readline().split()[-1])
        finally:
            process.kill()


async def started(folder):
    await until(lambda: asyncio.to_thread((folder / "started").exists))


@pytest.mark.slow
async def test_serve_drains_on_a_signal(served, tmp_path):
    process, client = served
    assert (await client.http.post("/", json=body("Hi."), headers={"origin": "https://example.invalid"})).is_error
    running = asyncio.create_task(client.say("charge 5"))
    await started(tmp_path)
    process.send_signal(signal.SIGTERM)
    assert (await running).text == "Seen: Charged."
    assert (process.wait(10), process.stderr.read()) == (0, "")


@pytest.mark.slow
async def test_a_run_whose_server_was_killed_has_a_way_on(served, tmp_path):
    process, client = served
    await client.hang_up_after("TOOL_CALL_END", "charge 5")
    await started(tmp_path)
    process.kill()
    process.wait()
    for folder in ("copy", "told", "told and changed"):
        shutil.copytree(tmp_path / ".strategraph", tmp_path / folder)
    for folder, strategy in (("told", None), ("told and changed", single_run())):
        _, agent = shop(store=tmp_path / folder / "sessions.db", strategy=strategy)
        assert (await Client(app_for(agent)).say("Leave it.")).text == "Seen: Leave it."
        assert "outcome unknown" in agent.model.requests[0].messages[-2].content
    for folder, strategy in ((".strategraph", None), ("copy", single_run())):  # With another, it cannot be resumed.
        till, agent = shop(store=tmp_path / folder / "sessions.db", strategy=strategy)
        back = Client(app_for(agent))
        stream = await back.say()
        assert stream.outcome == "cancelled" if strategy else "outcome unknown" in stream.text
        assert ((await back.say("Hello.")).text, till.started.is_set()) == ("Seen: Hello.", False)
