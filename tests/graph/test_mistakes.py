"""Mistakes that would otherwise show up late, or not at all."""

import pytest

from strategraph import FINISH, Agent, ConfigurationError, Context, GraphError
from strategraph.compression import Ledger, SlidingWindow, WholeHistory, messages_over
from strategraph.nodes import Approve, CheckHistory, Compress
from strategraph.strategies import react, single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel


@pytest.mark.parametrize("place", [{"after": "call_llm"}, {"between": ("call_llm", "execute_tool")}])
def test_an_approval_that_later_calls_would_go_around(place):
    strategy = single_run()
    strategy.insert(Approve(), **place)
    with pytest.raises(GraphError, match="calls of 'send_tool_result' reach 'execute_tool' without passing 'approve'"):
        strategy.validate()


def test_an_approval_before_the_tools_or_on_a_condition_is_valid():
    everywhere, sometimes = react(), single_run()
    everywhere.insert(Approve(), before="execute_tool")
    sometimes.edge(sometimes.add(Approve()), "execute_tool")
    for asker in ("call_llm", "send_tool_result"):
        sometimes.edge(asker, "approve", when=lambda reply: len(reply.tool_calls) > 1, first=True)
    assert (everywhere.validate(), sometimes.validate()) == (None, None)


def test_too_big_with_nothing_that_measures():
    strategy = single_run_with_history_compression()
    strategy.replace("check_history", Compress())
    with pytest.raises(GraphError, match="Add a CheckHistory"):
        strategy.validate()


@pytest.mark.parametrize("compressor", [Ledger(), SlidingWindow(), WholeHistory()])
def test_a_compressor_in_place_of_its_node(compressor):
    with pytest.raises(GraphError, match="Wrap it in Compress"):
        single_run_with_history_compression().replace("compress", compressor)


def test_a_trigger_that_was_not_called():
    with pytest.raises(ConfigurationError, match=r"messages_over\(...\)"):
        CheckHistory(messages_over)


async def test_deps_that_a_tool_needs_and_the_run_lacks():
    def count(ctx: Context[list]) -> int:
        return len(ctx.deps)

    with pytest.raises(ConfigurationError, match=r"count takes Context\[list\]"):
        await Agent(ScriptedModel([]), [count]).run("go")


async def test_a_question_stands_for_its_id():
    strategy = single_run()
    strategy.insert(lambda ctx, reply: ctx.ask("Sure?"), before=FINISH)
    agent = Agent(ScriptedModel(["hi"]), strategy=strategy)
    paused = await agent.run("go")
    assert (await agent.resume(paused.session, "yes", question=paused.question)).output == "yes"
