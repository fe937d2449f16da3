from pathlib import Path

import pytest

from strategraph import strategies
from tests.support.agents import python

MINE = """
from strategraph import Agent
from strategraph.strategies import single_run
print("noise")
def broken():
    s = single_run()
    s.remove_edge("execute_tool", "send_tool_result")
    return s
agent = Agent("openai/mine", strategy=single_run())
"""


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.mmd", b"flowchart"),
        ("a.dot", b"digraph"),
        ("a.svg", b"<svg"),
        ("a.PNG", b"\x89PNG"),
        ("a.html", b"<!doctype"),
    ],
)
def test_the_extension_picks_the_format(command, name, start):
    if start not in (b"flowchart", b"digraph"):
        pytest.importorskip("pygraphviz")
    assert (command("draw", "single_run", "-o", name).out, Path(name).read_bytes()[: len(start)]) == ("", start)


def test_a_target_may_be_an_agent_a_function_or_in_a_module(command):
    Path("graphs_of_mine.py").write_text(MINE)
    drawn = command("draw", "graphs_of_mine.py:agent").out
    assert ("model: openai/mine" in drawn, "noise" in drawn) == (True, False)
    assert "dead end" in command("draw", "graphs_of_mine:broken").out
    assert command("diff", "single_run", "graphs_of_mine:agent").out == "No differences.\n"
    changes = command("diff", "single_run", "graphs_of_mine:broken", "-o", "d.mmd").out
    assert changes == "removed edge execute_tool → send_tool_result [always]\n"
    good, bad = command("check", "graphs_of_mine:agent"), command("check", "graphs_of_mine:broken")
    assert (good.code, good.out, bad.code) == (0, "single_run is valid: 3 nodes, 6 edges.\n", 1)
    assert "'execute_tool' is a dead end" in bad.err


@pytest.mark.parametrize("name", strategies.__all__)
@pytest.mark.slow
def test_an_ejected_prebuilt_runs_and_is_the_same_graph(command, name):
    source = command("eject", name).out
    Path(f"my_{name}.py").write_text(source)
    assert "strategraph.runtime" not in source
    if name == "handoffs":  # It has no graph until it is given agents.
        assert "transfer_to_billing → billing" in python("my_handoffs.py").stdout
        return
    assert python(f"my_{name}.py").stdout == command("draw", name).out
    assert command("diff", name, f"my_{name}.py:{name}").out == "No differences.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["draw", "single_run", "-o", "a.jpg"], "End it in"),
        (["draw", "single_run", "-o", "nowhere/a.dot"], "Cannot write"),
        (["eject", "singel_run"], "Did you mean"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    done = command(*arguments)
    assert (done.code, done.err.count("\n"), message in done.err) == (1, 1, True)
