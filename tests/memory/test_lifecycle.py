import sqlite3

import pytest

from strategraph import Agent, LimitExceededError, SessionError, StoreError
from strategraph.memory import Memory
from strategraph.nodes import Approve
from strategraph.stores.memory import MemoryStore
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.support.agents import assert_valid, read, results_in, text_of
from tests.support.remembering import Project

PLAN = call("update_plan", tasks=[{"title": "read", "status": "done"}, {"title": "write", "status": "pending"}])


def reading(pages):
    return [["See src/users.py", PLAN], *(call("read", i=i) for i in range(pages))]


async def test_gc_trims_expires_and_files_finished_tasks(project):
    agent = project.agent([*reading(20), "done"], [read], window=5_000)
    await agent.run("go", session="s")
    before, count = await project.memory.stores("s"), len(await agent.store.read("s"))
    assert "src/users.py" in before.working_context

    report = await project.memory.gc(keep_events=10)
    after, events = await project.memory.stores("s"), await agent.store.read("s")
    assert (len(events), events[0].type, report.events_deleted) == (11, "snapshot", count - 8)
    assert (after.working_context, after.requirements) == (before.working_context, before.requirements)
    assert ([t["title"] for t in after.tasks], [t["title"] for t in after.completed_work]) == (["write"], ["read"])
    assert (await agent.resume("s")).output == "done"
    assert "trimmed" in trace(events)

    assert (await project.memory.gc(keep_events=10)).events_deleted == 0
    assert await agent.store.read("s") == events
    await project.memory.gc(ttl=0)
    assert (await project.memory.stores("s")).working_context == {}


@pytest.mark.parametrize("keep", [2, 3, 4, 5, 6, 7, 8, 9, 11, 14, 40])
async def test_a_trimmed_session_resumes_exactly_as_a_whole_one(tmp_path, keep):
    asking = single_run_with_history_compression()
    asking.insert(Approve(["read_file"]), before="execute_tool")
    ends = []
    for trimmed in (False, True):
        project = Project(tmp_path, MemoryStore())
        script = [*reading(12), [call("read", i=50), call("read_file", path="src/users.py")]]
        await project.agent(script, [read], base=asking, window=5_000).run("go", session="s")
        if trimmed:
            assert (await project.memory.gc(keep_events=keep)).events_deleted
        result = await project.agent(["done"], [read], base=asking, window=50_000).resume("s", True)
        ends.append((result.messages, result.path, result.usage, result.output))
    assert ends[0] == ends[1]


async def test_an_interrupted_session_is_trimmed_and_runs_no_tool_twice(project):
    ran = []

    def pay() -> str:
        ran.append(1)
        return "paid"

    agent = project.agent([call("pay"), "done"], [pay]).replace(max_steps=4)
    with pytest.raises(LimitExceededError):
        await agent.run("go", session="s")
    await project.memory.gc(keep_events=2)
    result = await agent.resume("s")
    assert (result.output, ran, results_in(result.messages)) == ("done", [1], ["paid"])


async def test_a_trimmed_handle_has_expired_and_the_last_note_is_carried_on(project):
    agent = project.agent([*reading(20), "done"], [read], window=5_000)
    await agent.run("go", session="s")
    await project.memory.gc(keep_events=2)
    later = project.agent([call("recall", handle="m5"), *reading(10), "ok"], [read], window=5_000)
    result = await later.run("go on", session="s")
    assert "m5 has expired" in text_of(later.model.requests[1])
    assert "An earlier summary" in text_of(later.model.requests[-1])
    assert_valid(result.messages)
    with pytest.raises(SessionError, match="expired"):
        await agent.roll_back("s", "m5")
    fork = await agent.fork("s")
    assert (await project.agent(["hi"], [read]).run("more", session=fork)).messages[:-2] == result.messages


async def test_a_rollback_among_the_kept_events_keeps_its_target():
    agent = Agent(ScriptedModel(lambda request: "ok"))
    for text in ("one", "two", "three"):
        await agent.run(text, session="s")
    await agent.roll_back("s", "m4")
    assert (await Memory(agent.store).gc(keep_events=4)).events_deleted
    assert [m.content for m in (await agent.run("four", session="s")).messages][::2] == ["one", "two", "four"]


@pytest.mark.parametrize("moment", ["AFTER DELETE ON events", "AFTER INSERT ON events WHEN new.type = 'run_ended'"])
async def test_a_fault_in_mid_cleanup_changes_nothing(project, moment):
    agent = project.agent([*reading(3), "done"], [read])
    await agent.run("go", session="s")
    before = await agent.store.read("s"), await project.memory.stores("s"), await project.memory.search_events("fox")
    db = sqlite3.connect(project.store)
    db.execute(f"CREATE TRIGGER fault {moment} BEGIN SELECT RAISE(FAIL, 'disk on fire'); END")
    db.commit()
    with pytest.raises(StoreError):
        await project.memory.gc(keep_events=5, ttl=0)
    after = await agent.store.read("s"), await project.memory.stores("s"), await project.memory.search_events("fox")
    assert after == before
    db.close()


async def test_a_running_session_is_skipped(project):
    async def tidy() -> str:
        return str((await project.memory.gc(keep_events=2)).skipped)

    result = await project.agent([call("tidy"), "ok"], [tidy]).run("go", session="s")
    assert results_in(result.messages) == ["['s']"]
