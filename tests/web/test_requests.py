import asyncio
import json

import pytest
from starlette.exceptions import HTTPException

from strategraph import Agent, ConfigurationError, Context, Event, SessionError
from strategraph.log.scope import snapshot_of
from strategraph.log.session import Session
from strategraph.memory import Memory
from strategraph.nodes import Approve
from strategraph.strategies import single_run, with_memory
from strategraph.testing import ScriptedModel, call
from strategraph.web import ag_ui_app
from strategraph.web.app import ONLY_USER
from strategraph.web.thread import session_for
from tests.support.agents import python, read
from tests.support.web import Client, Till, answering, app_for, body, said, till_script

JSON = {"content-type": "application/json"}


def echo(**options):
    return Agent(ScriptedModel(till_script), **options)


async def test_nobody_else_can_read_continue_answer_or_stop_a_thread(tmp_path):
    def server():
        strategy = single_run()
        strategy.insert(Approve(), before="execute_tool")
        return app_for(echo(tools=[till.charge], strategy=strategy, store=tmp_path / "s.db"))

    till = Till()
    paused = await Client(server()).say("charge 5")
    restarted = server()
    bob = Client(restarted, "bob")
    tries = [bob.post(body()), bob.post(body("Hi.")), bob.post(body(**answering(paused, True))), bob.stop()]
    assert [(await each).status_code for each in tries] == [403] * 4
    assert (await Client(restarted).say()).interrupt == paused.interrupt
    assert not till.started.is_set()


async def test_of_users_who_name_a_thread_at_once_one_gets_it(tmp_path):
    apps = [app_for(echo(store=tmp_path / "s.db")) for _ in range(2)]
    responses = await asyncio.gather(*(Client(apps[n % 2], f"u{n}").post(body(f"I am u{n}.")) for n in range(6)))
    assert sorted(each.status_code for each in responses) == [200, 403, 403, 403, 403, 403]


async def test_a_session_made_elsewhere_is_no_thread():
    agent = echo()
    client = Client(app_for(agent))
    await agent.run("Private.", session="payroll")
    await agent.run("Private.", session=session_for("squatted"))
    assert (await client.say(thread="payroll")).history == []
    assert (await client.post(body(thread="squatted"))).status_code == 403
    assert len(await agent.store.last_events()) == 2  # To look makes no thread.


async def test_the_owner_outlasts_trimming():
    agent = echo()
    app, name = app_for(agent), session_for("t")
    await Client(app).say("Hi.")
    session = await Session(name, agent.store).refreshed()
    data = snapshot_of(session.run) | {"owner": "", "state": session.state}
    await agent.store.trim(name, session.seq, Event(name, session.seq, "", "", 0, "snapshot", 0.0, data))
    assert (await Client(app, "bob").post(body())).status_code == 403
    assert (await Client(app).say("More.")).history == [("user", "Hi."), ("assistant", "Seen: Hi."), ("user", "More.")]


async def test_the_last_message_is_not_taken_again_after_tidying():
    agent = Agent(ScriptedModel([RuntimeError()]))
    client, message = Client(app_for(agent)), said("Pay.")
    await client.say(message)
    assert (await Memory(agent.store).gc(keep_events=2)).events_deleted
    assert ((await client.say(message)).history, len(agent.model.requests)) == ([("user", "Pay.")], 1)


async def test_each_user_has_a_memory_of_their_own(tmp_path, monkeypatch):
    def script(request):
        if (last := request.messages[-1]).role == "tool":
            return last.content
        return call("memory_write", type="fact", content=last.content) if "9911" in last.content else searching

    monkeypatch.chdir(tmp_path)
    searching, agent = call("search_events", query="PIN"), Agent(ScriptedModel(script), strategy=with_memory())
    app = app_for(agent)
    await Client(app).say("My PIN is 9911.")
    assert "9911" not in (await Client(app, "bob").say("Which PIN?", thread="bobs")).raw
    await Memory(agent.store, user="ada").gc(keep_events=2)
    assert (await Client(app).say("Which PIN?")).outcome == "success"
    assert "9911" in (await Client(app).say("Which PIN?", thread="another")).text
    await Client(ag_ui_app(agent, user=lambda request: ONLY_USER)).say("Port 9911.", thread="local")
    assert [entry.content for entry in await Memory(agent.store).entries()] == ["Port 9911."]


@pytest.mark.parametrize("odd", ["../a/b", " ", "a\0b|c\n", "語" * 256])
async def test_an_id_is_any_text(odd, tmp_path):
    client = Client(app_for(echo(store=tmp_path / "s.db")))
    assert (await client.say(said("Hi.", odd), thread=odd))[-1]["threadId"] == odd
    assert (await client.say(thread=odd)).of("MESSAGES_SNAPSHOT", "messages")[0][0]["id"] == odd


async def test_a_request_that_is_sent_again_runs_once(tmp_path):
    models = [ScriptedModel(till_script) for _ in range(2)]
    one, two = (Client(app_for(Agent(model, store=tmp_path / "s.db"))) for model in models)
    request = body("Hi.")
    await asyncio.gather(one.send(request), one.send(request))
    for again in (request, request | {"runId": "other"}, request | {"messages": [said("Hi.")]}):
        assert (await two.send(again)).history == [("user", "Hi."), ("assistant", "Seen: Hi.")]
    assert [len(model.requests) for model in models] == [1, 0]
    assert (await two.send(request | {"messages": [said("Another.")]})).text == "Seen: Another."


async def test_a_request_id_is_taken_once():
    till = Till()
    agent = echo(tools=[till.charge])
    async for event in agent.stream("charge 1", session="s", request_id="a"):
        if event.type == "tool_started":
            await asyncio.gather(*(agent.send("s", "Hurry.", request_id=each) for each in "abb"))
            till.go.set()
    await agent.send("s", "Hurry.", request_id="b")
    with pytest.raises(SessionError, match="request_id"):
        [event async for event in agent.stream("Hurry.", session="s", request_id="b")]
    assert [each.content for each in await agent.messages("s") if each.role == "user"] == ["charge 1", "Hurry."]


def attaching(kind, source):
    return {"json": body(said([{"type": kind, "source": source}]))}


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        ({"content": b"{", "headers": JSON}, 400, "not JSON"),
        ({"content": b"\xff\xfe", "headers": JSON}, 400, "not JSON"),
        ({"content": b"[" * 1500, "headers": JSON}, 400, "not JSON"),
        ({"json": []}, 400, "object"),
        ({"json": {"runId": "r", "messages": []}}, 400, "threadId"),
        ({"json": body({"id": "1", "role": "king"})}, 400, "messages.0"),
        ({"json": body("Hi.", thread="x" * 257)}, 400, "1 to 256"),
        ({"json": body(said("Hi.", "x" * 257))}, 400, "1 to 256"),
        ({"json": body(said([1] * 501))}, 400, "500 parts"),
        ({"json": body("  ")}, 400, "empty"),
        (attaching("image", {"type": "url", "value": "https://example.invalid/a.png"}), 400, "not a URL"),
        (attaching("image", {"type": "data", "value": "?", "mimeType": "image/png"}), 400, "base64"),
        ({"json": body("x" * 2000)}, 413, "2,000 bytes"),
        ({"content": b"{}", "headers": {"content-type": "text/plain"}}, 415, "application/json"),
        ({"json": body("Hi."), "headers": {"x-user": ""}}, 401, "Sign in"),
    ],
)
async def test_a_bad_request_is_refused_and_leaves_nothing(sent, status, words):
    agent = echo()
    response = await Client(app_for(agent, max_body=2000)).http.post("/", **sent)
    assert (response.status_code, await agent.store.last_events()) == (status, [])
    assert words in response.json()["detail"]


@pytest.mark.parametrize("messages", [["Hi."] * 101, [said([{"type": "text", "text": "Hi."}] * 251)] * 2])
async def test_too_much_that_is_new_is_refused_and_not_cut(messages):
    response = await Client(app_for(echo())).post(body(*messages))
    assert (response.status_code, "parts in all" in response.text) == (400, True)


async def test_a_body_of_no_stated_length_is_not_read_to_its_end():
    async def endless():
        while True:
            yield b" " * 1000

    response = await Client(app_for(echo(), max_body=2000)).http.post("/", content=endless(), headers=JSON)
    assert response.status_code == 413


def raising(error):
    async def function(request):
        raise error

    return function


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"user": raising(KeyError("INTERNAL"))}, 500),
        ({"user": lambda request: object()}, 500),
        ({"user": lambda request: True}, 500),
        ({"user": lambda request: 7, "deps": raising(KeyError("INTERNAL"))}, 500),
        ({"user": raising(HTTPException(402, "Pay first."))}, 402),
    ],
)
async def test_a_failure_of_the_callers_functions_runs_nothing(options, status):
    agent = echo()
    response = await Client(ag_ui_app(agent, **options)).post(body("Hi."))
    assert (response.status_code, await agent.store.last_events()) == (status, [])
    assert "INTERNAL" not in response.text


@pytest.mark.parametrize("options", [{"user": "ada"}, {"user": str, "max_body": 0}, {"user": str, "grace_period": -1}])
def test_a_wrong_setting_is_refused(options):
    with pytest.raises(ConfigurationError):
        ag_ui_app(echo(), **options)


def test_an_agent_that_would_lack_its_deps_is_refused():
    def stock(ctx: Context[dict]) -> int: ...

    agent = Agent(ScriptedModel([]), [stock])
    app_for(agent, deps=lambda request: {})
    app_for(agent.replace(deps={}))
    with pytest.raises(ConfigurationError, match=r"stock takes Context\[dict\].*Pass deps="):
        app_for(agent)


@pytest.mark.slow
def test_without_the_extra_the_error_names_it():
    hidden = "import sys; sys.modules['ag_ui'] = None; "
    serve = "from strategraph.cli import main; sys.argv[1:] = ['serve', 'chat']; main()"
    for program in ("import strategraph.web", serve):
        assert ".[web]" in python("-c", hidden + program).stderr


async def test_a_malformed_request_is_shown_one_that_works():
    async def example_for(request):
        return json.loads((await client.post(request)).json()["detail"].partition("for example, ")[2])

    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    client = Client(app_for(Agent(ScriptedModel([call("read", i=1), "Done."]), [read], strategy=strategy)))
    paused = await client.send(message := await example_for({"message": "Hi."}))
    answer = await example_for(message | {"resume": {"approved": True}})
    answer["resume"][0]["interruptId"] = paused.interrupt["id"]
    assert (await client.send(answer)).text == "Done."
