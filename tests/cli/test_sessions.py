import asyncio
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from strategraph.distributed import requests
from strategraph.log.session import Session
from strategraph.stores.opening import open_store
from tests.support.agents import page
from tests.support.provider import Fail, Provider, Say

READ = Say(calls=[("read_file", {"path": "notes.txt"})])
OWN = """
from strategraph import Agent
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call

def pay(amount: int):
    return f"paid {amount}"

def script(request):
    last = request.messages[-1]
    return last.content if last.role == "tool" else call("pay", amount=9)

strategy = single_run()
strategy.insert(Approve(), before="execute_tool")
agent = Agent(ScriptedModel(script), [pay], strategy=strategy)
"""


def server(provider):
    return "--api-base", provider.api_base("openai")


@pytest.mark.slow
def test_a_sessions_life(command):
    subprocess.run(["git", "init", "-q"], check=True)
    assert "No sessions" in command("sessions", "list").err
    with Provider([READ, Fail(400, "broken"), "First.", "Second.", "Forked."]) as provider:
        failed = command(
            "run", "Read \x1b[2Jit", "--session", "s", "--model", "openai/a", *server(provider), "--trace", "t.html"
        )
        assert (failed.code, "strategraph resume s" in failed.err, "broken" in Path("t.html").read_text()) == (
            1,
            True,
            True,
        )
        assert "Pass --api-base again" in command("resume", "s").err
        assert command("resume", "s", *server(provider)).out == "First.\n"
        assert command("run", "More", "--session", "s", *server(provider)).out == "Second.\n"
        assert command("fork", "s", "--at", "m3", "--name", "f").out == "f\n"
        assert (
            command("resume", "f", "--model", "openai/b", "--strategy", "single_run", *server(provider)).out
            == "Forked.\n"
        )
    assert [(seen.body["model"], len(seen.messages)) for seen in provider.accepted] == [
        ("a", 2),
        ("a", 4),
        ("a", 6),
        ("b", 4),
    ]
    listed = command("sessions", "list").out.splitlines()
    assert [(line.split()[0], line.split(None, 3)[3]) for line in listed] == [
        (n, "finished     Read \\x1b[2Jit") for n in "fs"
    ]
    assert "m5 assistant First." in command("sessions", "show", "s").out
    assert json.loads(command("sessions", "export", "s", "--format", "openai").out)[-1]["content"] == "Second."
    command("sessions", "export", "s", "-o", "s.jsonl")
    assert json.loads(command("compare", "s.jsonl", "--window", 4_000, "--json").out)["results"][0]["turns"] == 3
    assert "2 runs, 5 turns" in command("compare", ".strategraph/sessions.db", "--window", 4_000).out
    assert (command("trace", "s").code, "Second." in Path("trace.html").read_text()) == (0, True)
    assert "no session 'nope'" in command("sessions", "delete", "s", "nope").err
    assert command("sessions", "delete", "s").code == 0
    assert [line.split()[0] for line in command("sessions", "list").out.splitlines()] == ["f"]
    assert ".strategraph" not in subprocess.run(["git", "status", "--short"], capture_output=True, text=True).stdout


def test_a_pause_with_nobody_there_is_answered_by_a_later_command(command):
    Path("own_agent.py").write_text(OWN)
    own = "--agent", "own_agent.py:agent"
    paused = command("run", "Pay", "--session", "s", *own)
    assert (paused.code, paused.out, 'Paused: Run pay with {"amount": 9}?' in paused.err) == (3, "", True)
    assert "strategraph resume s --agent own_agent.py:agent --question " in paused.err
    assert "Add --abandon" in command("run", "Other", "--session", "s", *own).err
    assert "Waiting for an answer" in command("sessions", "show", "s").out
    assert "agent of your own" in command("resume", "s", "--answer", "yes").err
    assert "still paused" in command("resume", "s", "--answer", "perhaps", *own).err
    assert command("resume", "s", "--answer", 'edit: {"amount": 2} less', *own).out.endswith(
        "They said: less]\npaid 2\n"
    )
    command("run", "Pay", "--session", "s", *own)
    assert (command("resume", "s", "--abandon").code, "abandoned" in command("sessions", "list").out) == (0, True)


def test_nothing_is_stored_if_asked_and_reading_creates_nothing(command):
    with Provider(["Hi."]) as provider:
        assert command("run", "go", "--no-store", "--model", "openai/a", *server(provider)).out == "Hi.\n"
    for arguments in (["resume", "s"], ["trace", "s"], ["fork", "s"], ["sessions", "show", "s", "--store", "x.db"]):
        assert command(*arguments).code == 1
    assert list(Path().iterdir()) == []


def test_chat_compresses_when_asked_and_outlives_an_error(command, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.StringIO("/compress\none\ntwo\n/compress\n/what\nthree\n/resume\n/exit\nunsent\n")
    )
    with Provider([page(1), page(2), "Two pages.\nNext: more.", Fail(400, "broken"), "Three."]) as provider:
        done = command("chat", "--session", "s", "--model", "openai/a", *server(provider))
    assert done.out == f"{page(1)}\n{page(2)}\nThree.\n"
    assert all(text in done.err for text in ("nothing to compress", "tokens with Briefing", "broken"))
    assert ("Two pages." in provider.accepted[-1].text, page(1) in provider.accepted[-1].text) == (True, False)


@pytest.mark.slow
def test_chat_at_a_real_terminal_edits_lines_and_asks_for_approval(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "strategraph", "chat", "--agent", "own.py:agent", "--session", "s"]
    options = {"cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, stderr=theirs, **options) as process:
        os.close(theirs)
        for awaited, typed in [
            (b"> ", b"ay\x01P\n"),
            (b"REASON > ", b"no: not today\n"),
            (b"today\r\n", b""),
            (b"> ", b"\x04"),
        ]:
            seen = b""
            while not seen.endswith(awaited):
                seen += os.read(ours, 1)
            os.write(ours, typed)
        assert process.wait(60) == 0
    shown = subprocess.run([*arguments[:3], "sessions", "show", "s"], capture_output=True, text=True, **options).stdout
    assert "user      Pay\n" in shown
    assert "They said: not today" in shown


def test_a_session_that_waits_for_a_worker_says_so(command):
    session, store = Session("s", open_store("queue.db")), ("--store", "queue.db")
    asyncio.run(requests.add(session, {"kind": "task", "queue": "q"}, "Go."))
    assert "queued" in command("sessions", "list", *store).out
    assert command("sessions", "show", "s", *store).out == "s: queued, 0 messages\n"
    asyncio.run(requests.refuse(session, {"type": "ConfigurationError", "message": "No such graph."}))
    assert command("sessions", "show", "s", *store).out == "s: failed, 0 messages\nStopped by: No such graph.\n"


WAITING = """
import asyncio
from strategraph import Agent, Context
from strategraph.testing import ScriptedModel, call

async def wait(ctx: Context) -> str:
    ctx.progress("waiting")
    while not any(event.type == "sent" for event in await ctx.store.read(ctx.session)):
        await asyncio.sleep(0.01)
    return "waited"

def script(request):
    return call("wait") if len(request.messages) == 1 else f"Heard {request.messages[-1].content}"

agent = Agent(ScriptedModel(script), [wait])
"""


@pytest.mark.slow
def test_in_chat_a_line_that_is_typed_meanwhile_steers_the_run(tmp_path):
    (tmp_path / "own.py").write_text(WAITING)
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "strategraph", "chat", "--agent", "own.py:agent"]
    options = {"cwd": tmp_path, "env": {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}}
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, stderr=theirs, **options) as process:
        os.close(theirs)
        for awaited, typed in [
            (b"> ", b"Go\n"),
            (b"waiting", b"blue\n"),
            (b"Heard", b""),
            (b"blue", b""),
            (b"> ", b"\x04"),
        ]:
            seen = b""
            while not seen.endswith(awaited):
                seen += os.read(ours, 1)
            os.write(ours, typed)
        assert process.wait(60) == 0
