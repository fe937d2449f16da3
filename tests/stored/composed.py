"""Kept stores with memory, open scopes, state and snapshots: composed_N.db, and composed_N.sql for PostgreSQL.

Never regenerate one. To keep a new pair, with PostgreSQL on PATH: python -m tests.stored.composed N
"""

import asyncio
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from strategraph import Agent
from strategraph.memory import Memory
from strategraph.nodes import Approve, LoadMemory, Map
from strategraph.strategies import single_run, with_memory
from strategraph.testing import ScriptedModel, call
from tests.distributed.servers import Postgres
from tests.support.agents import chain, page, results_in

KEPT = Path(__file__).parent


@dataclass
class Paid:
    to: list[str] = field(default_factory=list)


def pay(ctx, to: str) -> str:
    ctx.state(Paid).to.append(to)
    return f"paid {ctx.state(Paid).to}"


def read_file(path: str) -> str:
    return page(0)


def answer(request):
    last = request.messages[-1]
    if last.role != "user":
        return last.content
    if any(tool["name"] == "payer" for tool in request.tools):
        return call("payer", task=last.content)
    return [call("pay", to=last.content), call("pay", to="tax")]


def nested(store):
    guarded = single_run()
    guarded.insert(Approve(when=lambda asked: asked.arguments["to"] == "bob"), before="execute_tool")
    payer = Agent(ScriptedModel(answer), [pay], strategy=guarded).as_tool(name="payer", description="Pays.")
    return Agent(ScriptedModel(answer), [payer], strategy=chain(Map(single_run())), store=store)


def remembering(store, project, script):
    load = LoadMemory(project, project_name="kept", user="ann", user_instructions=False)
    return Agent(ScriptedModel(script), [read_file], strategy=with_memory(load=load), store=store)


async def write(store, project):
    for session in ("nested", "nested and trimmed"):
        await nested(store).run(["ann", "bob"], session=session)
    await Memory(store, project).gc("nested and trimmed", keep_events=2)
    plan = call("update_plan", tasks=[{"title": "read", "status": "done"}, {"title": "write"}])
    script = [[call("memory_write", type="decision", content="Walruses get tea."), plan], call("read_file", path="a")]
    await remembering(store, project, [*script, "Noted the 設定."]).run("Look around.", session="memory")
    memory = Memory(store, project, project_name="kept", user="ann")
    await memory.gc(keep_events=8)
    await memory.search_events("設定")


async def check(store, project):
    for session in ("nested", "nested and trimmed"):
        result = await nested(store).resume(session, True)
        assert result.output == ["paid ['ann', 'tax']", "paid ['bob', 'tax']"]
    memory = Memory(store, project, project_name="kept", user="ann")
    stores = await memory.stores("memory")
    assert ([t["title"] for t in stores.tasks], [t["title"] for t in stores.completed_work]) == (["write"], ["read"])
    assert [entry.content for entry in await memory.entries()] == ["Walruses get tea."]
    assert [hit.snippet for hit in await memory.search_events("設定")] == ["Noted the 設定."]
    again = await remembering(store, project, [call("read_file", path="a"), "ok"]).run("Again.", session="memory")
    assert results_in(again.messages)[-1].startswith("[unchanged")


async def main(number):
    with tempfile.TemporaryDirectory() as project, Postgres() as server:
        url = server.new_database()
        for store in (KEPT / f"composed_{number}.db", url):
            await write(store, project)
        command = ["pg_dump", "--no-owner", "--no-privileges", "--inserts", url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines(keepends=True)
        statements = "".join(line for line in lines if not line.startswith(("--", "\\")) and line.strip())
        (KEPT / f"composed_{number}.sql").write_text(statements, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
