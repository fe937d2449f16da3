"""Databases written by earlier versions must open, whole, in this one. Never regenerate a kept file.

To keep one for a new format: python -m tests.stored.test_old_databases tests/stored/format_N.db
"""

import asyncio
import dataclasses
import json
import shutil
import sys
from pathlib import Path

import pydantic
import pytest

from strategraph import Agent, Image, LimitExceededError, Message, ToolCall, tool
from strategraph.compression import TrimToolOutputs, messages_over
from strategraph.nodes import Approve
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.support.agents import assert_valid, chain, page, results_in


class Order(pydantic.BaseModel):
    items: list[str]


@tool(undo=lambda: None)
def read(i: int) -> str:
    return page(i, 600 if i == 9 else 6)


def confirm(ctx, order: Order):
    return {"order": order, "answer": ctx.ask("Sure?")}


def agent(store, script=(), approve=False, **settings):
    strategy = single_run_with_history_compression(messages_over(7), TrimToolOutputs(1))
    if approve:
        strategy.insert(Approve(), before="execute_tool")
    model = ScriptedModel(script, context_window=4_000)
    return Agent(model, [read], system_prompt="Be brief.", strategy=strategy, store=store, **settings)


async def write(path):
    signed = Message(
        "assistant",
        "",
        (ToolCall("a", "read", '{"i": 0}'),),
        provider="anthropic",
        provider_fields={"thinking_blocks": [{"signature": "s"}]},
    )
    writer = agent(path, [signed, call("read", i=1), call("read", i=2), call("read", i=9), "完了"])
    await writer.run(Message.user("Read \0 日本語.", Image.from_bytes(b"png")), session="finished")
    await writer.fork("finished", "m4", name="forked")
    await writer.roll_back(await writer.fork("finished", name="rolled back"), "m4")
    await agent(path, [call("read", i=3)], approve=True).run("Ask.", session="paused")
    await Agent("openai/x", strategy=chain(confirm), store=path).run(Order(items=["tea"]), session="typed")
    with pytest.raises(LimitExceededError):
        await agent(path, [call("read", i=4)], max_steps=3).run("Stop.", session="stopped")
    logs = {last.session: await writer.store.read(last.session) for last in await writer.store.last_events()}
    events = [dataclasses.asdict(event) for log in logs.values() for event in log]
    path.with_suffix(".jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("format_*.db")))
def old(request, tmp_path):
    return Path(shutil.copy(Path(__file__).with_name(request.param), tmp_path))


async def test_every_event_reads_as_it_was_written(old):
    written = [
        json.loads(line) for line in Path(__file__).with_name(old.name).with_suffix(".jsonl").read_text().splitlines()
    ]
    store = agent(old).store
    sessions = dict.fromkeys(event["session"] for event in written)
    assert len(sessions) == 6
    assert [dataclasses.asdict(event) for name in sessions for event in await store.read(name)] == written
    assert "完了" in trace(await store.read("finished"))


async def test_it_can_be_searched(old):
    store = agent(old).store
    assert set((await store.owners()).values()) == {""}
    assert [(hit.session, hit.snippet) for hit in await store.search("完了", [""], "finished")] == [
        ("finished", "完了")
    ]


async def test_every_session_goes_on(old):
    finished = await agent(old).resume("finished")
    assert_valid(finished.messages)
    assert (finished.output, finished.messages[1].images) == ("完了", (Image.from_bytes(b"png"),))
    assert ("removed" in results_in(finished.messages)[0], "left out" in results_in(finished.messages)[-1]) == (
        True,
        True,
    )
    for name, number in (("forked", 0), ("rolled back", 0), ("stopped", 4)):
        assert results_in((await agent(old, ["End."]).resume(name)).messages) == [read(number)]
    assert results_in((await agent(old, ["End."], approve=True).resume("paused", True)).messages) == [read(3)]
    typed = await Agent("openai/x", strategy=chain(confirm), store=old).resume("typed", "yes")
    assert typed.output == {"order": Order(items=["tea"]), "answer": "yes"}


if __name__ == "__main__":
    asyncio.run(write(Path(sys.argv[1])))
