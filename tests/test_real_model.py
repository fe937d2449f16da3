import pytest

from strategraph import Agent, Model
from strategraph.compression import WholeHistory, messages_over
from strategraph.nodes import Compress, LoopGuard
from strategraph.strategies import single_run_with_history_compression
from tests.support.agents import assert_valid, events_of

pytestmark = pytest.mark.model


def read_file(path: str) -> str:
    """Read a text file."""
    return "The door code is 4172."


async def test_a_real_model_calls_a_tool_and_goes_on_after_a_compression():
    strategy = single_run_with_history_compression(messages_over(4))
    strategy.replace("compress", Compress(WholeHistory(), recall=False))
    strategy.insert(LoopGuard(max_repeats=1, warnings=0), before="execute_tool")
    model = Model("local/HuggingFaceTB/SmolLM2-360M-Instruct", max_tokens=120)
    agent = Agent(model, [read_file], strategy=strategy)

    first = await agent.run("Use the read_file tool to read notes.txt. What is the door code?", session="s")
    second = await agent.run("Thank you. Now say goodbye.", session="s")

    assert events_of(first, "tool_finished")[0]["is_error"] is False
    assert "4172" in first.output
    compressions = events_of(first, "compression") + events_of(second, "compression")
    # This model's summaries are poor, so one may be refused. It must have been asked all the same.
    assert any(compression["model_calls"] for compression in compressions)
    assert any(c["after"]["tokens"] < c["before"]["tokens"] for c in compressions)
    assert second.output.strip()
    assert_valid(second.messages)
