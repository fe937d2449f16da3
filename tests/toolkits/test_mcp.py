import asyncio
import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from strategraph import Agent, ConfigurationError
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import MCPServer
from tests.support.agents import results_in

pytestmark = pytest.mark.slow  # Each server is a process.
COMMAND = [sys.executable, Path(__file__).with_name("mcp_server.py")]
HEADERS = {"Authorization": "Bearer header-secret"}
posix = pytest.mark.skipif(os.name != "posix", reason="uses signals")


@pytest.fixture(scope="module")
def server():
    with MCPServer(COMMAND, env={"KEY": "env-secret"}) as server:
        yield server


@pytest.fixture(scope="module")
def odd():
    with MCPServer([*COMMAND, "odd"]) as server:
        yield server


async def answers(server, *calls):
    result = await Agent(ScriptedModel([*calls, "Done."]), server.tools).run("Go.")
    return [message for message in result.messages if message.role == "tool"]


def approving(**settings):
    strategy = single_run()
    strategy.insert(Approve(["write"], **settings), before="execute_tool")
    return strategy


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


@contextlib.contextmanager
def http_server(port=0):
    with subprocess.Popen([*COMMAND, str(port)], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


async def test_every_page_is_listed_under_valid_names(server):
    names = [tool.name for tool in server.tools]
    assert len(set(names)) == 12
    assert (names[9], names[10], len(names[11])) == ("a_b", "c_d", 64)
    got = await answers(server, *map(call, names[8:]))
    assert results_in(got) == ["ran a.b", "ran a_b", "ran c/d", "ran " + "x" * 80]


def test_schemas_are_passed_as_they_are(server):
    from tests.toolkits.mcp_server import SCHEMA

    assert server.tools[1].schema == {"name": "write", "description": "Do write.", "parameters": SCHEMA}


async def test_schemas_that_providers_refuse_are_rewritten_and_still_enforced(odd):
    bare, lists, either = (tool.schema["parameters"] for tool in odd.tools[:3])
    assert bare == {"type": "object", "properties": {}}
    assert lists["properties"]["ids"] == lists["$defs"]["Where"]["properties"]["tags"] == {"type": "array", "items": {}}
    string = {"type": "string"}
    assert either == {"type": "object", "properties": {"id": string, "email": string}, "required": []}
    got = await answers(odd, call("either", id="7"), call("either"))
    assert [message.is_error for message in got] == [False, True]


def test_a_tool_that_is_not_for_models_is_hidden(odd):
    assert [tool.name for tool in odd.tools] == ["bare", "lists", "either", "for_both"]


@pytest.mark.parametrize(
    ("texts", "value", "kept"),
    [
        (["Found two."], [1, 2], True),
        (["Done."], "K7Q", True),
        (["1"], [1, 2], True),
        (["1", "a"], [1, "a"], False),
        (["1", "2"], [[1], [2]], False),
        (["Found two.", "[1, 2]"], [1, 2], False),
        (["7"], "7", False),
    ],
)
async def test_a_wrapped_result_is_kept_unless_the_text_repeats_it(odd, texts, value, kept):
    [got] = await answers(odd, call("bare", texts=texts, data={"result": value}))
    assert got.content.splitlines() == texts + [json.dumps({"result": value})] * kept


async def test_arguments_with_one_meaning_are_accepted(odd, monkeypatch):
    seen, strategy = [], single_run()
    monkeypatch.setattr(odd.tools[1], "undo", lambda **arguments: seen.append(arguments))
    strategy.insert(Approve(when=lambda call: seen.append(call.arguments)), before="execute_tool")
    script = [call("lists", ids="[1]", where='{"tags": "[2]", "n": null}', limit=None, text="[3]"), "Done."]
    agent = Agent(ScriptedModel(script), odd.tools, strategy=strategy)
    result = await agent.run("Go.")
    await agent.roll_back(result.session, result.messages[0].id)
    meant = {"ids": [1], "where": {"tags": [2]}, "text": "[3]"}
    assert results_in(result.messages) == [json.dumps(meant)]
    assert seen == [meant | {"limit": 5}] * 2


async def test_kinds_of_result(server):
    calls = call("mixed"), call("structured", text='{"n":1}'), call("structured", text="Found one.")
    mixed, repeated, captioned = await answers(server, *calls)
    assert mixed.content.splitlines() == [
        "Look.",
        "[Audio: 3 bytes of audio/wav, not shown]",
        "[Resource notes: file:///notes]",
        "[Resource file:///a]",
        "Inside.",
    ]
    assert [image.url for image in mixed.images] == ["data:image/png;base64,AAAA"]
    assert (repeated.content, captioned.content) == ('{"n":1}', 'Found one.\n{"n": 1}')


async def test_errors_are_failed_results_without_secrets(server):
    failed, refused, invalid = got = await answers(server, call("fail"), call("refuse"), call("write"))
    assert all(message.is_error for message in got)
    assert failed.content == "Error: bad key ***"
    assert refused.content.endswith("failed this call: not with ***")
    assert "'path' is a required property" in invalid.content


def test_tools_work_from_any_loop(server):
    blocking = Agent(ScriptedModel([call("pid"), "Done."]), server.tools).run_sync("Go.")
    for _ in range(2):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            assert results_in(runner.run(answers(server, call("pid")))) == results_in(blocking.messages)


async def test_approve_judges_what_the_server_would_get(server, tmp_path):
    path = tmp_path / "calls"
    script = [call("write", path=str(path), **more) for more in ({}, {"force": "true"}, {"force": True})]
    strategy = approving(when=lambda call: call.arguments["force"] is True)
    result = await Agent(ScriptedModel(script), server.tools, strategy=strategy).run("Go.")
    assert result.status == "paused"
    assert "force: 'true' is not of type 'boolean'" in results_in(result.messages)[1]
    assert path.read_text() == "write\n"


async def test_rollback(server, tmp_path, monkeypatch):
    undone, path = [], str(tmp_path / "calls")
    monkeypatch.setattr(server.tools[1], "undo", lambda path, force: undone.append((path, force)))
    agent = Agent(ScriptedModel([call("write", path=path), call("pid"), "Done."]), server.tools)
    result = await agent.run("Go.")
    report = await agent.roll_back(result.session, result.messages[0].id)
    assert undone == [(path, False)]
    assert [call.name for call, _ in report.not_undone] == ["pid"]


@pytest.mark.parametrize(
    ("where", "options", "message"),
    [
        ("", {}, "empty"),
        ("run 'open", {}, "No closing quotation"),
        ("KEY=secret run", {}, "Use env="),
        ("ws://127.0.0.1/?key=secret", {}, "looks like https"),
        ("run", {"headers": {"A": "secret"}}, "headers= is for a URL"),
        ("run", {"env": {"A": None}}, "must be text"),
        ("run", {"prefix": "a b"}, "prefix="),
        ("http://127.0.0.1", {"env": {"A": "secret"}}, "env= is for a command"),
        ("http://127.0.0.1", {"headers": {"A": "secret\n"}}, "one line"),
    ],
)
def test_bad_settings(where, options, message):
    with pytest.raises(ConfigurationError, match=message) as caught:
        MCPServer(where, **options)
    assert "secret" not in str(caught.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "strategraph.toolkits.mcp_connection", raising=False)
    with pytest.raises(ConfigurationError, match="the mcp extra"), MCPServer("run"):
        pass


def test_a_command_that_does_not_exist(tmp_path):
    with pytest.raises(ConfigurationError, match=r"nothing` could not be started"), MCPServer([tmp_path / "nothing"]):
        pass


def test_a_command_that_ends_at_once():
    script = "import os, sys; sys.exit('no such key: ' + os.environ['KEY'])"
    server = MCPServer([sys.executable, "-c", script], env={"KEY": "env-secret"})
    with pytest.raises(ConfigurationError, match=r"(?s)ended before it answered.*no such key: \*\*\*$"), server:
        pass


@posix
async def test_a_command_that_never_answers_is_ended():
    with pytest.raises(ConfigurationError, match="did not answer in 1 seconds") as caught:
        async with MCPServer("sh -c 'echo $$ >&2; exec sleep 600'", timeout=1):
            pass
    assert not is_running(str(caught.value).splitlines()[-1])


@posix
async def test_cancelling_the_start_ends_the_process(tmp_path):
    path = tmp_path / "pid"
    task = asyncio.create_task(MCPServer(["sh", "-c", 'echo $$ > "$0"; exec sleep 600', path]).__aenter__())
    await until(lambda: path.exists() and path.read_text())
    task.cancel()
    await asyncio.wait([task])
    assert not is_running(path.read_text())


@pytest.mark.parametrize("mode", ["endless", "stuck"])
def test_a_list_that_never_ends(mode):
    with pytest.raises(ConfigurationError, match="never ends"), MCPServer([*COMMAND, mode]):
        pass


@posix
async def test_a_server_that_dies_is_started_again(tmp_path):
    path = tmp_path / "calls"
    async with MCPServer(COMMAND, env={"KEY": "env-secret"}, prefix="t") as server:
        calls = call("t_pid"), call("t_die", path=str(path)), [call("t_pid"), call("t_pid")]
        first, died, second, same = await answers(server, *calls)
        assert died.is_error
        assert died.content.endswith("out of memory, key ***")
        assert path.read_text() == "die\n"
        assert first.content != second.content == same.content

        os.kill(int(second.content), signal.SIGKILL)
        await until(lambda: not server._connections[-1].is_usable())  # noqa: SLF001
        [third] = await answers(server, call("t_pid"))
        assert is_running(third.content)
    assert not is_running(third.content)
    assert "is closed" in (await answers(server, call("t_pid")))[0].content


async def test_a_call_that_times_out_leaves_the_server_usable(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(server._connections[-1], "_timeout", 0.1)  # noqa: SLF001
        assert "did not answer in 0.1 seconds" in (await answers(server, call("hang")))[0].content
    assert not (await answers(server, call("pid")))[0].is_error


async def test_a_run_resumes_with_a_new_server_process(tmp_path):
    path = tmp_path / "calls"

    def agent(server, *script):
        return Agent(ScriptedModel(script), server.tools, strategy=approving(), store=f"sqlite:///{tmp_path}/log.db")

    async with MCPServer(COMMAND) as server:
        paused = await agent(server, call("pid"), call("write", path=str(path))).run("Go.", session="s")
    assert paused.status == "paused"
    async with MCPServer(COMMAND) as server:
        task = asyncio.create_task(agent(server, call("hang", path=str(path))).resume("s", True))
        await until(lambda: path.exists() and "hang" in path.read_text())
        task.cancel()
        await asyncio.wait([task])
    async with MCPServer(COMMAND) as server:
        result = await agent(server, call("pid"), "Done.").resume("s")
    first, wrote, _, last = results_in(result.messages)
    assert (result.output, wrote, path.read_text()) == ("Done.", "ran write", "write\nhang\n")
    assert first != last


async def test_http(caplog):
    caplog.set_level(logging.DEBUG)
    async with contextlib.AsyncExitStack() as stack:
        with http_server() as port:
            url = f"http://127.0.0.1:{port}/mcp?key=url-secret"
            with pytest.raises(ConfigurationError, match=r"HTTP 401.*headers=") as caught:
                await stack.enter_async_context(MCPServer(url, headers={"Authorization": "Bearer wrong-secret"}))
            server = await stack.enter_async_context(MCPServer(url, headers=HEADERS))
            assert len(server.tools) == 12
            got = await answers(server, call("pid"), call("die"), call("pid"))
        assert [message.is_error for message in got] == [False, True, True]
        assert "may or may not have taken effect" in got[1].content
        assert "This call was not run" in got[2].content
        with http_server(port):
            assert results_in(await answers(server, call("a_b"))) == ["ran a_b"]
    assert "HTTP Request" in caplog.text
    assert "-secret" not in f"{caplog.text} {caught.value} {got} {server}"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", "fake-key"],
        ["--token=fake-key"],
        ["postgresql://me:fake-key@example.com/db"],
        ["--header", "Authorization: Bearer fake-key"],
    ],
)
def test_a_key_among_the_arguments_is_masked(arguments):
    server = MCPServer([sys.executable, "-c", "import sys; sys.exit(' '.join(sys.argv[1:]))", *arguments, "./data"])
    with pytest.raises(ConfigurationError) as caught, server:
        pass
    assert str(caught.value).endswith(" ".join(arguments).replace("fake-key", "***") + " ./data")


async def test_a_successful_result_loses_a_key_and_keeps_a_setting():
    async with MCPServer(COMMAND, env={"KEY": "fake-key", "FOLDER": "/srv/data"}) as server:
        assert results_in(await answers(server, call("a_b", show=True))) == ["*** in /srv/data"]


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("JIRA_PROJECT_KEY", "PLATFORM", "PLATFORM"),
        ("AUTH_USER", "ann@example.com", "ann@example.com"),
        ("AUTH0_DOMAIN", "shop.example.com", "shop.example.com"),
        ("OS_AUTH_URL", "https://ann:fake-key@example.com/v3", "https://ann:***@example.com/v3"),
        ("AUTH_TOKEN", "fake-key", "***"),
        ("DB_PASSWORD", "OPENSESAME", "***"),
        ("PROJECT_KEY", "fake-key-4821", "***"),
    ],
)
async def test_a_setting_that_is_named_like_a_key_stays_in_a_result(name, value, shown):
    async with MCPServer(COMMAND, env={"KEY": "none", "FOLDER": value, name: value}) as server:
        assert results_in(await answers(server, call("a_b", show=True))) == [f"none in {shown}"]
