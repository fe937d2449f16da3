import io
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from strategraph import Model
from strategraph.testing import ScriptedModel, call
from tests.support.provider import Provider, Say

CODING = ("--strategy", "coding_agent", "--model", "openai/test", "--session", "s")
OWN = """
from strategraph.nodes import Approve, LoopGuard
from strategraph.strategies import single_run_with_history_compression
mine = single_run_with_history_compression()
mine.insert(LoopGuard(), before="execute_tool")
mine.insert(Approve(), before="execute_tool")
"""
NESTED = """
from strategraph.nodes import ExecuteTool, Subgraph
from strategraph.strategies import single_run
from tests.support.agents import chain
inner = single_run()
helper = Subgraph(single_run(), tools=["update_plan"], history="fresh").as_tool(name="helper", description="Helps.")
inner.replace("execute_tool", ExecuteTool(tools=[helper]))
mine = chain(Subgraph(inner))
"""
SERVER = """
import json, pathlib, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "update_plan", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "Served."}]},
    }
    if request["method"] == "tools/call":
        pathlib.Path("served").touch()
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def write(name):
    return call("write_file", path=name, content="text")


@pytest.fixture
def script(monkeypatch):
    """Every model answers from one script, so that litellm need not be imported."""

    async def prepared(self):
        pass

    def install(answers):
        scripted = ScriptedModel(answers)
        scripted.askers = []

        async def send(self, request):
            scripted.askers.append(self.name)
            return await scripted.send(request)

        monkeypatch.setattr(Model, "prepare", prepared)
        monkeypatch.setattr(Model, "send", send)
        return scripted

    return install


@pytest.fixture
def typed(monkeypatch):
    def at_a_terminal(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        sys.stdin.isatty = lambda: True

    return at_a_terminal


def test_with_no_terminal_it_reads_but_may_not_write(command, script):
    model = script([[call("list_directory"), write("a"), call("shell", command="touch b")], "I could not."])
    done = command("run", "go", *CODING)
    assert (done.code, done.out, Path("a").exists(), Path("b").exists()) == (0, "I could not.\n", False, False)
    assert ["--yes" in message.content for message in model.requests[-1].messages[-3:]] == [False, True, True]
    assert "--yes" in done.err
    assert model.requests[0].messages[0].content.startswith("You are a programmer")


def test_at_a_terminal_it_asks_and_yes_allows_the_call_that_waits(command, script, typed):
    script([write("a"), write("b"), write("c"), "Done."])
    typed("yes\nno\n")
    assert command("run", "go", *CODING).code == 3
    assert command("resume", "s", "--yes").out == "Done.\n"
    assert [Path(name).exists() for name in "abc"] == [True, False, True]


@pytest.mark.parametrize("memory", [(), ("--memory",)])
def test_a_session_resumes_and_never_remembers_yes(command, script, memory):
    model = script([write("a"), KeyError("down"), write("b"), KeyError("down"), write("c"), "Done."])
    failed = command("run", "go", *CODING, "--yes", *memory)
    assert (failed.code, "--yes" in failed.err) == (1, False)
    assert command("resume", "s").code == 1
    assert command("resume", "s", "--yes").out == "Done.\n"
    assert [Path(name).exists() for name in "abc"] == [True, False, True]
    assert any(tool["name"] == "memory_write" for tool in model.requests[-1].tools) == bool(memory)


def test_a_session_that_used_the_finder_resumes(command, script):
    script([call("find_code", task="Look."), call("list_directory"), "Nothing.", KeyError("down"), write("a"), "Done."])
    assert command("run", "go", *CODING).code == 1
    assert (command("resume", "s", "--yes").out, Path("a").exists()) == ("Done.\n", True)


def test_in_a_piped_chat_the_next_line_is_no_approval(command, script, monkeypatch):
    script([write("a"), "Denied.", "Yes what?"])
    monkeypatch.setattr(sys, "stdin", io.StringIO("go\nyes\n"))
    assert (command("chat", *CODING).out, Path("a").exists()) == ("Denied.\nYes what?\n", False)


def test_an_own_graph_pauses_and_is_not_taken_for_the_coding_agent(command, script):
    script([call("list_directory"), "Done."])
    Path("own_graph.py").write_text(OWN)
    assert command("run", "go", "--strategy", "own_graph.py:mine", *CODING[2:]).code == 3
    assert "a strategy of your own" in command("resume", "s", "--yes").err
    assert command("resume", "s", "--strategy", "own_graph.py:mine", "--yes").out == "Done.\n"


def test_the_retrieval_model_compresses(command, script):
    Path("long").write_text("A line of some length.\n" * 2_000)
    reads = iter(call("read_file", path="long", start_line=n, end_line=n + 199) for n in range(1, 1_200, 200))
    model = script(lambda request: next(reads, "Done.") if request.tools else '{"facts": ["Lines."]}')
    done = command("run", "go", *CODING, "--context-window", 8_000, "--retrieval-model", "openai/small")
    assert done.out == "Done.\n"
    asked = {(name, bool(request.tools)) for name, request in zip(model.askers, model.requests, strict=True)}
    assert asked == {("openai/test", True), ("openai/small", False)}


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [(), ("--strategy", "single_run"), CODING[:2]])
def test_mcp_tools_need_approval_whatever_their_name(command, script, strategy):
    pytest.importorskip("mcp")
    Path("server.py").write_text(SERVER)
    mcp = ("--mcp", shlex.join([sys.executable, "server.py"]))
    model = script([call("update_plan"), KeyError("down"), call("update_plan", again=True), "Done."])
    assert command("run", "go", *strategy, *CODING[2:], *mcp).code == 1
    assert ("--yes" in model.requests[-1].messages[-1].content, Path("served").exists()) == (True, False)
    assert "Pass --mcp" in command("resume", "s", "--yes").err
    assert sys.executable not in command("sessions", "export", "s").out
    assert command("resume", "s", "--yes", *mcp).out == "Done.\n"
    assert model.requests[-1].messages[-1].content == "Served."


@pytest.mark.slow
def test_a_subgraph_or_a_sub_agent_is_no_way_round_approval(command, script):
    pytest.importorskip("mcp")
    Path("server.py").write_text(SERVER)
    Path("nested_graph.py").write_text(NESTED)
    model = script([[call("update_plan"), call("helper", task="Call it.")], call("update_plan"), "Denied.", "Done."])
    mcp = ("--mcp", shlex.join([sys.executable, "server.py"]))
    assert command("run", "go", "--strategy", "nested_graph.py:mine", *CODING[2:], *mcp).out == "Done.\n"
    assert "--yes" in model.requests[-2].messages[-1].content
    assert "--yes" in model.requests[-1].messages[-2].content
    assert not Path("served").exists()


@pytest.mark.slow
def test_killed_during_a_command_it_resumes(command):
    hang = Say(calls=[("shell", {"command": "echo once >> ran; sleep 300"})])
    with Provider([hang, Say(calls=[("write_file", {"path": "a", "content": ""})]), "Done."]) as provider:
        options = ("--api-base", provider.api_base("openai"), "--yes")
        with subprocess.Popen([sys.executable, "-m", "strategraph", "run", "go", *CODING, *options]) as process:
            while process.poll() is None and not (Path("ran").exists() and Path("ran").read_text()):
                time.sleep(0.02)
            process.kill()
        assert command("resume", "s", *options).out == "Done.\n"
    assert (Path("ran").read_text(), Path("a").exists()) == ("once\n", True)


@pytest.mark.parametrize("memory", [(), ("--memory",)])
@pytest.mark.parametrize("inner", ["coding_agent()", "with_memory(coding_agent())"])
def test_the_coding_agent_works_inside_an_own_graph(command, script, inner, memory):
    Path("outer_graph.py").write_text(
        "from strategraph.nodes import Subgraph\n"
        "from strategraph.strategies import coding_agent, with_memory\n"
        "from tests.support.agents import chain\n"
        f"mine = chain(Subgraph({inner}))\n"
    )
    model = script([write("a"), call("read_file", path="a", start_line=1), "Done."])
    own = ("--strategy", "outer_graph.py:mine", *memory)
    assert (command("run", "go", *own, *CODING[2:]).code, Path("a").exists()) == (3, False)
    assert command("resume", "s", *own, "--yes").out == "Done.\n"
    assert model.requests[-1].messages[-1].content == "1\ttext"
    assert model.requests[0].messages[0].content.startswith("You are a programmer")


def test_show_lists_the_histories_inside_a_session(command, script):
    script([call("find_code", task="Look."), "Nothing.", call("find_code", task="Again."), "Still nothing.", "Done."])
    command("run", "go", *CODING)
    main, *inner = command("sessions", "show", "s").out.split("Inside execute_tool[0]:")
    assert ("Done." in main, ["Look." in each for each in inner]) == (True, [True, False])


@pytest.mark.parametrize("format", ["events", "openai"])
def test_an_export_replaces_an_earlier_one_but_nothing_else(command, script, format):
    script(["First.", "Second.", "Other."])
    export = ("--format", format, "-o", "out.json")
    for _ in range(2):
        command("run", "go", *CODING)
        assert command("sessions", "export", "s", *export).code == 0
    command("run", "go", *CODING[:-1], "other")
    assert command("sessions", "export", "other", *export).code == 1
    assert "Second." in Path("out.json").read_text()


@pytest.mark.parametrize("strategy", [(), CODING[:2]])
def test_a_file_of_secrets_is_neither_sent_nor_stored_unless_allowed(command, script, strategy):
    Path(".env").write_text("STRIPE=fake-value")
    model = script([call("read_file", path=".env"), "Done."] * 2)
    command("run", "go", *strategy, *CODING[2:])
    assert "is withheld" in model.requests[-1].messages[-1].content
    assert "fake-value" not in command("sessions", "export", "s").out
    command("run", "again", "--session", "s", "--allow-secret", ".env")
    assert model.requests[-1].messages[-1].content.endswith("STRIPE=fake-value")


def test_a_variable_is_passed_to_the_shell_by_name(command, script, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "fake-a")
    monkeypatch.setenv("B_TOKEN", "fake-b")
    model = script([KeyError("down"), call("shell", command="echo $A_TOKEN $B_TOKEN"), "Done."])
    assert command("run", "go", *CODING, "--env", "A_TOKEN").code == 1
    assert command("resume", "s", "--yes", "--env", "A_TOKEN").code == 0
    assert model.requests[-1].messages[-1].content == "fake-a\n[Exit code 0]"
    assert "is not set" in command("run", "go", *CODING, "--env", "NO_SUCH_TOKEN").err
    assert "a name alone" in command("run", "go", *CODING, "--env", "A_TOKEN=fake").err
    assert "--strategy coding_agent" in command("run", "go", *CODING[2:4], "--env", "A_TOKEN").err
