import networkx as nx
import pytest

from strategraph import FINISH, START, Agent, GraphError, Strategy
from strategraph.nodes import CallLLM, Compress, on_text
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel
from tests.support.agents import chain


def passing(ctx, value):
    return value


def listing(strategy):
    return [str(edge) for edge in strategy.edges]


def test_nodes_are_named_after_their_class_or_function():
    s = Strategy()
    assert [s.add(CallLLM()), s.add(passing), s.add(passing, name="other")] == ["call_llm", "passing", "other"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.edge("call_lm", FINISH), "Did you mean 'call_llm'"),
        (lambda s: s.replace("ExecuteTool", passing), "Did you mean 'execute_tool'"),
        (lambda s: s.insert(passing, after="exec_tool"), "Did you mean 'execute_tool'"),
        (lambda s: s.insert(passing, before="finsh"), "Did you mean 'finish'"),
        (lambda s: s.remove("zzz"), "Choose from: call_llm, execute_tool"),
        (lambda s: s.redirect("call_llm", FINISH, "send_tool"), "Did you mean 'send_tool_result'"),
        (lambda s: s.remove_edge("execute_tool", FINISH), "has: execute_tool -> send_tool_result"),
        (lambda s: s.add(CallLLM()), "'call_llm' is taken"),
        (lambda s: s.add(passing, name="start"), "is taken"),
        (lambda s: s.add(passing, name="a/b"), "without '/'"),
        (lambda s: s.add(CallLLM), r"write CallLLM\(\)"),
        (lambda s: s.add(lambda value: value), r"takes \(ctx, value\)"),
        (lambda s: s.edge(FINISH, "call_llm"), "leave FINISH"),
        (lambda s: s.edge(passing, FINISH), "name that add"),
        (lambda s: s.edge("call_llm", FINISH, when=True), "must be a function"),
        (lambda s: s.edge("call_llm", FINISH, when=lambda: True), r"\(value\) or \(ctx, value\)"),
        (lambda s: s.edge("call_llm", FINISH, on_error="oops"), "exception class"),
        (lambda s: s.insert(passing), "exactly one of"),
        (lambda s: s.insert(passing, between="call_llm"), "pair of names"),
        (lambda s: s.insert(CallLLM(), after="execute_tool"), "is taken"),
        (lambda s: s.remove(START), "part of every strategy"),
    ],
)
def test_a_bad_edit_names_the_remedy_and_changes_nothing(edit, message):
    s = single_run()
    with pytest.raises(GraphError, match=message):
        edit(s)
    assert (listing(s), list(s.nodes)) == (listing(single_run()), list(single_run().nodes))


def test_insert_before_takes_every_incoming_edge():
    s = single_run_with_history_compression()
    assert s.insert(passing, before="compress") is None
    assert [edge for edge in listing(s) if "passing" in edge] == [
        "check_history -> passing [too big]",
        "call_llm -> passing [error: context overflow]",
        "send_tool_result -> passing [error: context overflow]",
        "passing -> compress",
    ]


def test_insert_after_leaves_error_edges_where_they_are():
    s = single_run_with_history_compression()
    s.insert(passing, after="call_llm")
    assert [edge for edge in listing(s) if edge.startswith(("call_llm", "passing"))] == [
        "call_llm -> passing",
        "call_llm -> compress [error: context overflow]",
        "passing -> execute_tool [tool calls]",
        "passing -> finish [text]",
    ]


def test_insert_between_takes_one_edge_and_asks_which_if_there_are_two():
    s = single_run()
    s.edge("call_llm", FINISH, when=lambda reply: reply.cut_off, label="cut off", first=True)
    with pytest.raises(GraphError, match="label=: 'cut off', 'text'"):
        s.insert(passing, between=("call_llm", FINISH))
    s.insert(passing, between=("call_llm", FINISH), label="text")
    assert listing(s)[1:4] == [
        "call_llm -> finish [cut off]",
        "call_llm -> execute_tool [tool calls]",
        "call_llm -> passing [text]",
    ]


@pytest.mark.parametrize("node", list(single_run_with_history_compression().nodes))
@pytest.mark.parametrize("side", ["before", "after"])
def test_remove_undoes_insert(node, side):
    s = single_run_with_history_compression()
    s.insert(passing, **{side: node})
    s.validate()
    s.remove("passing")
    assert listing(s) == listing(single_run_with_history_compression())


def test_removing_a_branch_leaves_a_graph_that_runs():
    s = single_run_with_history_compression()
    s.remove("compress")
    assert Agent(ScriptedModel(["hi"]), strategy=s).run_sync("hello").path == ["check_history", "call_llm"]


def test_replace_keeps_the_name_and_edges_and_a_copy_is_independent():
    original = single_run_with_history_compression()
    variant, node = original.copy("variant"), Compress()
    variant.replace("compress", node)
    assert listing(variant) == listing(original)
    assert variant.nodes["compress"] is node is not original.nodes["compress"]
    variant.remove_edge("call_llm", "compress")
    variant.redirect("send_tool_result", FINISH, "call_llm")
    assert len(original.edges) == len(variant.edges) + 1
    assert "send_tool_result -> call_llm [text]" in set(listing(variant)) - set(listing(original))


def test_an_agent_is_not_reached_by_later_edits():
    s = chain(passing)
    agent = Agent(ScriptedModel([]), strategy=s)
    s.replace("passing", lambda ctx, value: "changed")
    assert agent.run_sync("same").output == "same"


def test_to_networkx_keeps_parallel_edges_and_their_order():
    s = single_run()
    s.edge("call_llm", FINISH, when=lambda reply: reply.cut_off, label="cut off", first=True)
    graph = s.to_networkx()
    assert isinstance(graph, nx.MultiDiGraph)
    tried = sorted((data["order"], data["label"]) for _, _, data in graph.out_edges("call_llm", data=True))
    assert tried == [(0, "cut off"), (1, "tool calls"), (2, "text")]
    assert graph.nodes["call_llm"]["node"] is s.nodes["call_llm"]
    assert graph.edges["send_tool_result", FINISH, 0]["when"] is on_text
