import copy

import pytest

from strategraph import ToolError
from strategraph.memory import Stores
from strategraph.memory.reducers import Translator, reduce, stores_in
from strategraph.strategies import single_run
from strategraph.testing import call
from tests.support.agents import events_of, read, text_of


def write_file(path: str, text: str) -> str:
    if "locked" in path:
        raise ToolError("read-only")
    return "Saved; see build_index in lib/index.py"


def plan(**statuses):
    return call("update_plan", tasks=[{"title": title, "status": status} for title, status in statuses.items()])


WORK = [
    ["I will start with UserStore.", plan(routes="in_progress", tests="pending")],
    [call("write_file", path="src/users.py", text="x"), call("write_file", path="src/locked.py", text="x")],
    call("memory_write", type="decision", content="Soft delete."),
    call("memory_write", type="error", content="TypeError: bad id"),
    plan(routes="done", tests="in_progress"),
]


async def test_seven_stores_as_they_happen_equal_those_rebuilt_from_the_log(project):
    live = []

    def watch(ctx, value):
        live.append(copy.deepcopy(stores_in(ctx)))
        return value

    base = single_run()
    base.insert(watch, before="finish")
    base.insert(watch, before="execute_tool", name="early")
    result = await project.agent([*WORK, "Done."], [write_file], base=base).run("add OAuth login", session="s")
    stores = await project.memory.stores("s")
    assert stores == live[-1]
    assert live[1].tasks[0] == {"title": "routes", "status": "in_progress"}
    assert [r["text"] for r in stores.requirements] == ["add OAuth login"]
    assert [task["status"] for task in stores.tasks] == ["done", "in_progress"]
    assert {"UserStore", "src/users.py", "build_index", "lib/index.py"} <= stores.working_context.keys()
    assert [fact["key"] for fact in stores.facts.values()] == ["error:TypeError:bad id"]
    assert [decision["content"] for decision in stores.decisions.values()] == ["Soft delete."]
    assert list(stores.file_changes) == ["src/users.py"]

    state, translator = Stores(), Translator()
    for happening in (each for event in result.events for each in translator.happenings(event)):
        before, untouched = state, copy.deepcopy(state)
        state = reduce(state, happening)
        assert before == untouched
    assert state == stores


async def test_a_rollback_takes_the_stores_back(project):
    agent = project.agent([*WORK, "Done."], [write_file])
    await agent.run("go", session="s")
    await agent.roll_back("s", "m2")
    stores = await project.memory.stores("s")
    assert (stores.file_changes, stores.tasks[0]["status"]) == ({}, "in_progress")


@pytest.mark.parametrize(
    ("requests", "settings", "requirements"),
    [
        (["add OAuth login", "also add tests"], {}, 1),
        (["add OAuth login", "switch from OAuth to SAML"], {}, 2),
        (["add OAuth login", "go on", "also add tests"], {}, 1),
        (["add OAuth login", "also add tests"], {"continues_above": 0.5}, 2),
        (["ログイン機能を追加して", "ログイン機能のテストも追加して"], {}, 1),
        (["ログイン機能を追加して", "請求書の合計を修正して"], {}, 2),
    ],
)
async def test_a_follow_up_continues_or_changes_the_requirement(project, requests, settings, requirements):
    agent = project.agent(lambda _: "ok", **settings)
    results = [await agent.run(request, session="s") for request in requests]
    assert sum(len(events_of(result, "requirement_changed")) for result in results) == requirements - 1
    stored = (await project.memory.stores("s")).requirements
    assert [text for r in stored for text in (r["text"], *r["follow_ups"])] == requests
    assert len(stored) == requirements


@pytest.mark.slow
async def test_the_hand_over_note_carries_the_stores_across_compressions(project):
    script = [*WORK, *(call("read", i=i) for i in range(40)), "Done."]
    agent = project.agent(script, [write_file, read], window=6_000)
    result = await agent.run("add OAuth login")
    compressions = events_of(result, "compression")
    assert len(compressions) > 2
    assert not any(each["fell_back"] for each in compressions)
    sent = text_of(agent.model.requests[-1])
    assert sent.count("# Hand-over") == 1
    note = sent.partition("# Hand-over")[2].partition("# Ledger")[0]
    assert [t for t in ("tests (in_progress)", "Soft delete.", "bad id", "src/users.py (1x)") if t not in note] == []
