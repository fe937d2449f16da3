import json
from pathlib import Path

import pytest

from tests.support.provider import Provider, Say

WRITE = Say(calls=[("memory_write", {"type": "fact", "content": "Port \x1b[2J8080.", "related_files": ["app.py"]})])


def at(provider):
    return "--model", "openai/test", "--api-base", provider.api_base("openai")


@pytest.mark.slow
def test_memory_from_one_command_to_the_next(command):
    Path("app.py").write_text("x = 1")
    Path("agents.md").write_text("Answer in French.", encoding="utf-16")
    with Provider([WRITE, "Saved the 設定ファイル.", "a", "b", "c"]) as provider:
        assert command("run", "Learn", "--memory", "--session", "s", *at(provider)).code == 0
        for switches in (["--memory"], [], ["--memory", "--user", "bob"]):
            command("run", "Fix app.py", *switches, *at(provider))
    sent = [json.dumps(seen.messages) for seen in provider.accepted[2:]]
    assert [("8080" in text, "in French" in text) for text in sent] == [(True, True), (False, False), (False, True)]

    listed = command("memory", "list").out
    assert r"Port \x1b[2J8080. [app.py]" in listed
    assert command("memory", "search", "設定").out.startswith("s  m")
    assert listed[:8] in command("memory", "search", "port").out
    assert [command("memory", "search", odd).code for odd in ('say "hi', "(", "", "--no-verify", "-v")] == [0] * 5
    assert "no entry" in command("memory", "forget", "nope").err
    Path("app.py").unlink()
    assert "stale: Port" in command("memory", "list").out
    assert listed[:8] in command("memory", "forget", "--stale").err
    assert command("memory", "list").out == ""


@pytest.mark.slow
def test_a_trimmed_session_keeps_its_model_graph_and_memory(command):
    Path("app.py").write_text("x = 1")
    with Provider([WRITE, "First.", "Second."]) as provider:
        command("run", "Learn", "--memory", "--session", "s", *at(provider))
        assert "Deleted 0 events" in command("memory", "gc").err
        assert "Deleted 0 events" not in command("memory", "gc", "--keep-events", "3").err
        assert "finished     Learn" in command("sessions", "list").out
        assert "First." in command("sessions", "show", "s").out
        assert command("trace", "s", "-o", "trace.html").code == 0
        assert command("run", "More", "--session", "s", *at(provider)).out == "Second.\n"
    assert "memory_write" in json.dumps(provider.accepted[-1].tools)
