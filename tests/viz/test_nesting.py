"""Graphs inside graphs, in pictures and in traces."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydantic
import pytest

from strategraph import Agent, NodeError, Strategy
from strategraph.nodes import Approve, CallLLM, Map, Parallel, Subgraph
from strategraph.strategies import single_run, with_memory
from strategraph.testing import ScriptedModel, call
from strategraph.viz import diff, draw, trace
from tests.support.agents import chain, read
from tests.support.browser import open_page  # noqa: F401
from tests.support.remembering import Project
from tests.viz.test_drawing import passing
from tests.viz.test_trace import data_of, items, requests, sent_to

# ruff: noqa: F811


def topics(ctx, value):
    return ["a", "b"]


def nest(inner=None):
    return chain(Parallel(passing, chain(inner or single_run()).copy("<b>x"), single_run()), topics, Map(CallLLM()))


async def reads_once(request):
    await asyncio.sleep(0)  # So that branches interleave.
    last = request.messages[-1]
    return f"Read after {len(request.messages)}." if last.role == "tool" else call("read", i=len(last.content))


def busy():
    """A shared subgraph that calls a sub-agent, a Map, and a fresh subgraph. Also gives their models."""
    small, branches = ScriptedModel(reads_once, name="small"), ScriptedModel(reads_once, name="branch")
    helper = Agent(small, [read], system_prompt="You help.", strategy=single_run())
    main = ScriptedModel([call("helper", task="find it"), "Found.", "All done."])
    mapped = Map(Subgraph(single_run(), model=branches), merge=" ".join)
    last = Subgraph(CallLLM(), history="fresh", system_prompt="Sum up.")
    strategy = chain(single_run().copy("research"), topics, mapped, last)
    tools = [read, helper.as_tool(name="helper", description="Finds things.")]
    return Agent(main, tools, strategy=strategy, system_prompt="Be brief."), (main, small, branches)


def test_the_terminal_draws_each_part_under_its_path_and_a_lone_node_alone():
    text = str(draw(nest()))
    paths = ["parallel[0]", "parallel[1]", "parallel[1]/single_run", "parallel[2]", "map"]
    assert [line[7:].split(":")[0] for line in text.splitlines() if line.startswith("inside ")] == paths
    assert text.count("│ start ") == 3


@pytest.mark.parametrize("format", ["txt", "mmd", "dot"])
def test_a_problem_in_a_part_is_marked_there(format):
    inner = single_run()
    inner.add(passing, name="island")
    drawn = draw(nest(inner)).render(format)
    assert "! island" in drawn
    assert "In 'parallel': In 'single_run': 'island' is unreachable" in drawn


def test_diff_shows_changes_inside_parts():
    inner = single_run()
    inner.insert(Approve(), before="execute_tool")
    assert diff(nest(), nest()).changes == ()
    picture = diff(nest(), nest(inner))
    assert picture.changes[0].startswith("added node parallel[1]/single_run/approve")
    assert not any(change.startswith("replaced") for change in picture.changes)
    assert all("+ approve" in picture.render(format).replace("#43;", "+") for format in ("txt", "mmd", "dot"))
    assert diff(chain(Parallel(passing)), chain(Parallel(topics, passing))).changes == (
        "added branch parallel[0]: topics",
    )
    prompts = (chain(Subgraph(passing, history="fresh", system_prompt=text)) for text in "ab")
    assert diff(*prompts).changes == ("replaced node passing: it differs in its code or finer settings",)


async def test_steps_nest_and_each_has_the_request_that_its_model_got():
    agent, models = busy()
    result = await agent.run("Go.")
    data = data_of(result)
    sent = [request for model in models for request in sent_to(model)]
    assert sorted(map(json.dumps, requests(data))) == sorted(map(json.dumps, sent))
    assert len(items(data, "call")) == result.usage.calls
    assert all("result" in tool for tool in items(data, "tool"))
    names = [f"{step.get('scope', '')}/{step['node']}" for step in data["steps"]]
    assert names[1:5] == ["/research", "research/call_llm", "research/execute_tool", "research/execute_tool[0]/start"]
    lanes = sorted((step["lane"], step["scope"]) for step in data["steps"] if step.get("place") == "map")
    assert [scope for _, scope in lanes] == ["map[0]"] * 3 + ["map[1]"] * 3


@pytest.mark.slow
async def test_a_nested_log_cut_anywhere_is_an_unfinished_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)  # Drawing each page would be slow.
    events = (await busy()[0].run("Go.")).events
    assert {data_of(events[:n])["runs"][-1]["status"] for n in range(1, len(events))} == {"unfinished"}


async def test_a_scope_pauses_and_goes_on():
    inner = single_run()
    inner.insert(Approve(), before="execute_tool")
    model = ScriptedModel(reads_once)
    agent = Agent(model, [read], strategy=chain(Subgraph(inner, history="fresh")))
    await agent.run("Go.", session="s")
    data = data_of(await agent.resume("s", True))
    assert requests(data) == sent_to(model)
    assert [step["node"] for step in data["steps"] if step.get("status") == "paused"] == ["single_run", "approve"]
    asker = next(step for step in data["steps"] if step["node"] == "approve")
    assert [item["name"] for item in asker["items"]] == ["question"]


async def test_a_failed_attempt_is_not_given_the_next_one_s_messages():
    async def flaky(ctx, value):
        ctx.add_message(f"Attempt {len(model.requests)}.")
        await ctx.call_model()
        raise ValueError

    model, strategy = ScriptedModel(["A.", "B."]), chain(chain(flaky))
    strategy.retry("chain", 1, wait=0)
    with pytest.raises(NodeError) as caught:
        await Agent(model, strategy=strategy).run("Go.")
    data = data_of(caught.value.result)
    assert [item["missing"] for item in items(data, "call")] == [1, 1]
    assert [step.get("status") for step in data["steps"]] == [None, "failed", "stopped"]


async def test_branches_do_not_repeat_the_history_that_they_copy():
    def many(ctx, value):
        for n in range(50):
            ctx.add_message(f"Note {n}.")
        return ["x"] * 20

    data = data_of(await Agent(ScriptedModel(lambda _: "ok"), strategy=chain(many, Map(CallLLM()))).run("Go."))
    assert sum(len(pieces) - 1 for pieces in data["views"]) < 50 + 20 * 4


@pytest.mark.browser
@pytest.mark.parametrize("drawn", [True, False])
def test_the_page_follows_nested_steps(open_page, monkeypatch, drawn):
    if not drawn:
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    result = busy()[0].run_sync("Go.")
    page = open_page(trace(result))
    seen = []
    page.keyboard.press("w")
    for _ in range(result.usage.calls):
        current = page.locator(".node.current" if drawn else '[aria-current="true"]')
        node = current.get_attribute("data-id") if drawn else current.evaluate("b => b.firstChild.data")
        prompt = page.locator(".part.part-prompt")
        prompt.locator("summary").click()
        if drawn:
            box, holder = current.bounding_box(), page.locator(".holder").bounding_box()
            assert holder["y"] < box["y"] + box["height"] / 2 < holder["y"] + holder["height"]
        about = page.inner_text(".heading .facts").rpartition(" · ")[0]
        seen.append((page.inner_text(".heading h2"), node, prompt.locator(".preview").inner_text(), about))
        page.keyboard.press("t")
    assert [seen[n] for n in (0, 1, 6)] == [
        ("Context at turn 1", "n1p0n1" if drawn else "research/call_llm", "Be brief.", ""),
        ("Context at turn 1", "n1" if drawn else "call_llm", "You help.", "research/execute_tool[0]"),
        ("Context at turn 1", "n3p0n1" if drawn else "map/call_llm", "Be brief.", "map[1]"),
    ]
    page.click("text=By node")
    assert page.locator(".nodes tfoot td").nth(2).inner_text() == str(result.usage.calls)


@pytest.mark.browser
def test_a_memory_run_opens_whole_and_trimmed_inside_a_scope(open_page, tmp_path):
    async def pages():
        project = Project(tmp_path, Agent(ScriptedModel([])).store)
        plan = call("update_plan", tasks=[{"title": "read", "status": "done"}])
        agent = project.agent([plan, *(call("read", i=i) for i in range(5)), "done"], [read])
        nested = Agent(agent.model, [read], strategy=chain(agent.strategy), store=agent.store)
        whole = trace(await nested.run("go", session="s"))
        await project.memory.gc(keep_events=20)
        return whole, trace(await agent.store.read("s"))

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's loop.
        whole, trimmed = pool.submit(asyncio.run, pages()).result()
    for html in (whole, trimmed):
        page = open_page(html)
        page.evaluate("""() => { for (const key of "jvk") for (let i = 0; i < { j: 9, v: 1, k: 35 }[key]; i++)
            document.dispatchEvent(new KeyboardEvent("keydown", { key })); }""")
    page.keyboard.press("Home")
    assert page.locator(".row .title").all_inner_texts()[:2] == ["trimmed", "with_memory"]


@pytest.mark.browser
def test_the_real_mermaid_draws_the_clusters(open_page):
    script = os.environ.get("MERMAID_JS")
    if not script:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set MERMAID_JS to the path of mermaid.min.js")
    page = open_page("<!doctype html><meta charset=utf-8><body></body>")
    page.add_script_tag(content=Path(script).read_text(encoding="utf-8"))
    render = "async text => { document.body.innerHTML = (await mermaid.render('g', text)).svg; }"
    page.evaluate(render, draw(nest()).render("mmd"))
    assert page.locator(".cluster").count() == 4
    page.evaluate(render.replace("'g'", "'h'"), draw(chain(Strategy())).render("mmd"))
    assert "! done" in page.locator(".node b").all_text_contents()


def test_a_graph_that_is_made_again_has_no_change_although_its_tools_and_classes_are_new():
    def made(kind=int):
        verdict = pydantic.create_model("Verdict", score=(kind, ...))
        return Agent(ScriptedModel([]), strategy=with_memory(), output=verdict)

    assert diff(made(), made()).changes == ()
    assert diff(made(), made(str)).changes[-1].startswith("replaced node output")
