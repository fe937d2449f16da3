import asyncio

import pytest

from strategraph import Agent, tool
from strategraph.testing import ScriptedModel, call

pytestmark = pytest.mark.services


async def test_two_agents_on_postgres_undo_a_shared_call_once(postgres_url):
    refunds = []
    pay = tool(lambda: "paid", name="pay", undo=lambda: refunds.append("refund"))
    first, second = (Agent(ScriptedModel([call("pay"), "Done."]), [pay], store=postgres_url) for _ in range(2))
    await first.run("Pay.", session="s")
    await first.fork("s", name="t")
    reports = await asyncio.gather(first.roll_back("s", to="m1"), second.roll_back("t", to="m1"))
    assert [len(report.undone) for report in reports] == [1, 1]
    assert refunds == ["refund"]
