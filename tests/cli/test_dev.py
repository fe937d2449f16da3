import socket
import sys
import threading
import webbrowser

import pytest
from starlette.testclient import TestClient

from strategraph.web import local


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "watchfiles", None)
    for name in ("app", "source"):
        monkeypatch.delitem(sys.modules, f"strategraph.dev.{name}", raising=False)
    assert 'pip install ".[web]"' in command("dev").err


def test_a_port_that_is_taken_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in command("dev", "--port", taken.getsockname()[1]).err


@pytest.mark.parametrize(("text", "said"), [("raise SystemExit", "called sys.exit"), ("\n1 / 0", "line 2")])
def test_a_file_that_never_loaded_ends_the_command(command, tmp_path, text, said):
    (tmp_path / "never_loads.py").write_text(text)
    done = command("dev", "never_loads.py:agent", "--port", 0)
    assert (done.code, said in done.err) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("target", [[], ["coding_agent"]])
def test_the_browser_is_opened_with_a_ticket_that_works_once(command, monkeypatch, target):
    opened, has_opened, answers = [], threading.Event(), []

    def use(server, sockets):
        assert has_opened.wait(10)
        assert sockets[0].getsockname()[0] == "127.0.0.1"
        client = TestClient(server.config.app, base_url="http://127.0.0.1")
        answers.extend(client.post("/token", json={"ticket": opened[0].partition("#ticket=")[2]}) for _ in range(2))

    monkeypatch.setattr(webbrowser, "open", lambda address: (opened.append(address), has_opened.set()))
    monkeypatch.setattr(local.Server, "run", use)
    monkeypatch.setattr("uvicorn.Config.configure_logging", lambda self: None)
    token = command("dev", *target, "--port", 0, "--model", "openai/gpt-4.1-mini").out.strip().partition("#token=")[2]
    assert (answers[0].json(), answers[1].status_code) == ({"token": token}, 401)
    assert token not in opened[0]
