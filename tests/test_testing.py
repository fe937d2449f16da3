import pytest

from strategraph import FINISH, START, Agent, GraphError, ModelError, Strategy
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, assert_edge, assert_no_edge, assert_path, assert_visited, call


def greet(name: str) -> str:
    return f"Hello, {name}"


def test_a_script_may_be_a_function_of_the_request():
    model = ScriptedModel(lambda r: r.messages[-1].content if len(r.messages) > 1 else call("greet", name="Ada"))
    assert Agent(model, [greet]).run_sync("go").output == "Hello, Ada"
    assert [len(request.messages) for request in model.requests] == [1, 3]


def test_a_script_that_runs_out_says_so():
    with pytest.raises(ModelError, match="no answer for request 2"):
        Agent(ScriptedModel([call("greet", name="Ada")]), [greet]).run_sync("go")


def test_each_assertion_can_pass_and_fail():
    s = single_run()
    result = Agent(ScriptedModel([call("greet", name="Ada"), "done"]), [greet], strategy=s).run_sync("go")
    assert_edge(s, "call_llm", FINISH, "text")
    assert_no_edge(s, "execute_tool", FINISH)
    assert_path(result, "call_llm", "execute_tool", ..., "send_tool_result")
    assert_path(result, ..., "execute_tool", ...)
    assert_visited(result, "execute_tool", times=1)
    for failing in (
        lambda: assert_edge(s, "call_llm", FINISH, "tool calls"),
        lambda: assert_no_edge(s, "call_llm", FINISH),
        lambda: assert_path(result, "call_llm", "execute_tool"),
        lambda: assert_path(result, ..., "execute_tool", ..., "call_llm", ...),
        lambda: assert_visited(result, "compress"),
        lambda: assert_visited(result, "call_llm", times=0),
    ):
        with pytest.raises(AssertionError):
            failing()
    with pytest.raises(GraphError, match="Did you mean"):
        assert_no_edge(s, "execute_tol", FINISH)


@pytest.mark.parametrize("ends", [("work/call_llm", "work/execute_tool"), (FINISH, "work"), ("work", START)])
def test_ends_that_no_edge_of_the_graph_could_have_are_refused(ends):
    s = Strategy("outer")
    s.edge(START, s.add(single_run(), "work"))
    s.edge("work", FINISH)
    with pytest.raises(GraphError):
        assert_no_edge(s, *ends)
