import asyncio
import socket

import pytest

from strategraph import Model
from strategraph.testing import ScriptedModel, call
from strategraph.web import local
from tests.support.web import Client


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
