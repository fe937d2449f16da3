import asyncio
import os
from pathlib import Path

import pytest
from fastapi import FastAPI

from strategraph import Agent
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel
from tests.support.web import app_for, serving, till_script


def script(request):
    if request.messages[-1].content == "stumble":
        request.on_token("reasoning", "Wrong.")
        request.on_token("text", "Wrong.")
        request.on_retry({"model": "scripted", "error": "ServerError", "wait": 0})
        request.on_token("reasoning", "Right.")
    return till_script(request)


@pytest.mark.slow
async def test_the_protocols_own_client(tmp_path):
    if not os.environ.get("AG_UI_CLIENT"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set AG_UI_CLIENT to the folder of @ag-ui/client")
    charges, go = [], {7: asyncio.Event(), 8: asyncio.Event()}

    async def charge(amount: int) -> str:
        """Charge the card."""
        if amount in go:
            await go[amount].wait()
        charges.append(amount)
        return f"Charged {amount}."

    async def let_the_tool_end():
        go[8 if 7 in charges else 7].set()

    strategy = single_run()
    strategy.insert(Approve(when=lambda call: call.arguments["amount"] >= 100), before="execute_tool")
    chat = app_for(Agent(ScriptedModel(script), [charge], strategy=strategy, store=tmp_path / "s.db"), grace_period=0)
    api = FastAPI(lifespan=chat.lifespan)
    api.mount("/chat", chat)
    api.post("/go")(let_the_tool_end)
    async with serving(api) as url:
        node = await asyncio.create_subprocess_exec(
            "node", Path(__file__).with_name("client.cjs"), url, stdout=asyncio.subprocess.PIPE
        )
        try:
            output = (await asyncio.wait_for(node.communicate(), 60))[0].decode()
        finally:
            if node.returncode is None:
                node.kill()
    assert (node.returncode, output.count("passed: ")) == (0, 6), output
    assert charges == [1, 2, 100, 7, 8]
