import contextlib

import pytest

from strategraph import Agent
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import ROOT
from tests.support.docs import code_blocks, run_blocks

pytestmark = pytest.mark.services


def refund() -> str:
    return "Refunded."


def answer(request):
    return call("refund") if request.messages[-1].content.startswith("Refund order") else "yes"


@pytest.mark.parametrize(
    ("page", "queues"), [("deploying.md", ["strategraph"]), ("live-experiments.md", ["ledger", "window"])]
)
async def test_code_blocks_run(page, queues, fleet, postgres_url, monkeypatch, capsys):
    monkeypatch.setenv("TEMPORAL_ADDRESS", fleet.address)
    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    blocks = code_blocks(ROOT / "docs" / page, with_workers=True)
    async with contextlib.AsyncExitStack() as workers:
        for fleet.queue in queues:
            agent = Agent(ScriptedModel(answer), [refund], strategy=strategy)
            await workers.enter_async_context(fleet.worker(agent, store=postgres_url))
        await run_blocks(
            [each.replace("postgresql://agents@db.internal/agents", postgres_url) for each in blocks], page
        )
    assert ("question" if page == "deploying.md" else "100%") in capsys.readouterr().out
