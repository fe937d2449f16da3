import asyncio
import secrets
import signal
import socket
import subprocess
import sys

import pytest

from strategraph import Agent, Model
from strategraph.testing import ScriptedModel, call
from strategraph.web import local
from strategraph.web.thread import session_for
from tests.support.web import Client, body, until


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("STRATEGRAPH_TOKEN", raising=False)


def test_another_address_needs_a_token(command, monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    done = command("serve", "chat", "--host", "0.0.0.0")
    assert done.code == 1
    assert "STRATEGRAPH_TOKEN" in done.err


def test_a_port_that_is_taken_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in command("serve", "chat", "--port", taken.getsockname()[1]).err


@pytest.mark.slow
def test_an_approval_goes_to_the_client_though_there_is_no_terminal(command, monkeypatch, tmp_path):
    async def prepared(self):
        pass

    async def use(app):
        client = Client(app)
        paused = await client.say("Write it.")
        assert not (tmp_path / "a.txt").exists()
        done = await client.answer(paused, {"approved": True})
        assert (done.text, "a.txt" in done.of("TOOL_CALL_RESULT", "content")[0]) == ("Written.", True)

    monkeypatch.setattr(Model, "prepare", prepared)
    monkeypatch.setattr(Model, "send", ScriptedModel([call("write_file", path="a.txt", content="A"), "Written."]).send)
    monkeypatch.setattr(local.Server, "run", lambda self, sockets: asyncio.run(use(self.config.app)))
    monkeypatch.setattr("uvicorn.Config.configure_logging", lambda self: None)
    assert command("serve", "coding_agent", "--port", 0, "--model", "openai/gpt-4.1-mini").code == 0
    assert (tmp_path / "a.txt").read_text() == "A"


def test_an_agent_that_lacks_its_deps_is_refused_before_it_is_served(command, tmp_path, monkeypatch):
    monkeypatch.delattr(local, "Server")
    (tmp_path / "shop.py").write_text(
        "from strategraph import Agent, Context\n"
        "from strategraph.testing import ScriptedModel\n"
        "def stock(ctx: Context[dict]) -> int: ...\n"
        "agent = Agent(ScriptedModel([]), [stock])\n"
    )
    done = command("serve", f"{tmp_path / 'shop.py'}:agent", "--port", 0, "--no-store")
    assert (done.code, "stock takes Context[dict]" in done.err) == (1, True)


HANGING = """
import asyncio, pathlib, threading
from strategraph import Agent
from strategraph.testing import ScriptedModel, call

def hang() -> None:
    pathlib.Path("hanging").touch()
    threading.Event().wait()

async def hang_in_a_thread() -> None:
    await asyncio.to_thread(hang)

def script(request):
    return call(said) if (said := request.messages[-1].content).startswith("hang") else "Ok."

agent = Agent(ScriptedModel(script), [hang, hang_in_a_thread], store="s.db")
"""


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["hang", "hang_in_a_thread"])
async def test_a_second_ctrl_c_ends_it_though_a_tool_hangs(tmp_path, tool):
    (tmp_path / "hanging.py").write_text(HANGING)
    # A job in the background inherits an ignored SIGINT.
    program = "import runpy, signal as s; s.signal(s.SIGINT, s.default_int_handler); runpy.run_module('strategraph')"
    arguments = [sys.executable, "-c", program, "serve", "hanging.py:agent", "--port", "0"]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(process.stderr.readline().split()[-1])
            await client.hang_up_after("TOOL_CALL_END", tool)
            await until(lambda: asyncio.to_thread((tmp_path / "hanging").exists))
            process.send_signal(signal.SIGINT)
            async with asyncio.timeout(10):
                while (await client.post(body("Go.", thread=secrets.token_hex(4)))).status_code != 503:
                    pass
            process.send_signal(signal.SIGINT)
            assert (process.wait(20), process.stderr.read()) == (0, "")
        finally:
            process.kill()
    events = await Agent(ScriptedModel([]), store=tmp_path / "s.db").store.read(session_for("t"))
    assert events[-1].data["shutdown"]
