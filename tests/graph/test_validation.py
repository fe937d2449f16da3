from typing import Any, Protocol

import pytest

from strategraph import FINISH, START, Agent, GraphError, Reply, Strategy, ToolResult
from strategraph.nodes import CallLLM, CheckHistory, ExecuteTool, SendToolResult, on_text, on_tool_results
from strategraph.strategies import single_run, single_run_with_history_compression
from tests.support.agents import chain


def passing(ctx, value):
    return value


def problems(strategy):
    with pytest.raises(GraphError) as caught:
        strategy.validate()
    return caught.value.problems


def test_all_problems_are_reported_at_once_when_the_agent_is_built():
    s = Strategy("broken")
    for name in ("a", "island", "end", "ping", "pong"):
        s.add(passing, name=name)
    for source, target in [(START, "a"), ("a", FINISH), ("a", "end"), ("island", FINISH), ("ping", "pong")]:
        s.edge(source, target)
    s.edge("a", "ping", when=bool)
    s.edge("pong", "ping")
    with pytest.raises(GraphError) as caught:
        Agent("openai/x", strategy=s)
    assert caught.value.problems == (
        "'island' is unreachable from START. Add an edge to it, or remove it.",
        "'end' is a dead end. Add an edge from it to another node or to FINISH.",
        "The loop of 'ping', 'pong' has no way out. Add a conditional edge that leaves it.",
        "'a' has two \"otherwise\" edges, to 'finish' and to 'end'. Give one a condition with when=, or remove it.",
    )
    assert all(problem in str(caught.value) for problem in caught.value.problems)


def test_an_empty_strategy_says_how_to_begin():
    assert any("edge(START" in problem for problem in problems(Strategy()))


def test_an_edge_after_conditions_that_cover_every_reply_is_dead_unless_it_goes_first():
    late, early = single_run(), single_run()
    late.edge("call_llm", FINISH, when=lambda reply: reply.cut_off, label="cut off")
    early.edge("call_llm", FINISH, when=lambda reply: reply.cut_off, first=True)
    early.validate()
    (problem,) = problems(late)
    assert "[cut off] is never taken" in problem
    assert "first=True" in problem


def test_a_repeated_condition_or_a_narrower_error_edge_is_dead():
    s = single_run_with_history_compression()
    s.edge("compress", FINISH, when=on_tool_results)
    s.edge("execute_tool", FINISH, on_error=LookupError)
    s.edge("execute_tool", "compress", on_error=KeyError)
    assert ["never taken, because" in problem for problem in problems(s)] == [True, True]


def test_a_condition_that_cannot_match_the_value_is_dead():
    s = single_run()
    s.edge("execute_tool", FINISH, when=on_text)
    assert "never true of ToolResults" in problems(s)[0]


def test_types_that_cannot_meet_are_found_even_past_a_node_that_hands_its_value_on():
    (problem,) = problems(chain(CallLLM(), CheckHistory(), SendToolResult()))
    assert "carries Reply, but 'send_tool_result' takes list" in problem


def test_a_transform_decides_what_an_edge_carries():
    def text(reply: Reply) -> str:
        return reply.text

    def length(reply: Reply) -> int:
        return len(reply.text)

    def looping(transform):
        s = chain(CallLLM())
        s.edge("call_llm", "call_llm", when=lambda reply: reply.cut_off, transform=transform)
        return s

    looping(text).validate()
    looping(lambda reply: reply.text).validate()
    assert "carries int" in problems(looping(length))[0]
    assert "carries Reply" in problems(looping(None))[0]


def test_an_error_edge_carries_the_nodes_input():
    s = single_run()
    s.edge("send_tool_result", "execute_tool", on_error=Exception)
    assert "carries ToolResults, but 'execute_tool' takes Reply" in problems(s)[0]


class Sized(Protocol):
    def __len__(self) -> int: ...


@pytest.mark.parametrize("hint", [Any, object, "Unresolvable", Sized, list[ToolResult], list[ToolResult] | None])
def test_loose_annotations_are_no_problem(hint):
    def node(ctx, value):
        return value

    node.__annotations__ = {"value": hint, "return": hint}
    assert chain(CallLLM(), ExecuteTool(), node, SendToolResult()).validate() is None
