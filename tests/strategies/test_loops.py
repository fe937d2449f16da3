import pytest

from strategraph import Agent, LimitExceededError
from strategraph.strategies import chat, plan_and_execute, react, reflect
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, read, text_of


def steps(*titles):
    return call("give_list_str", result=list(titles))


PAGES = [call("read", i=i) for i in range(12)]
SCRIPTS = {
    react: [*(answer for page in PAGES for answer in ("I should read.", page)), "I know it now.", "answer"],
    reflect: [*PAGES, "first", "Too short.", "answer", "**Approved**"],
    plan_and_execute: [steps("read", "sum"), *PAGES, "read", steps("sum"), "summed", steps(), "answer"],
}


@pytest.mark.parametrize("make", SCRIPTS)
async def test_a_prebuilt_compresses_and_resumes_after_every_step(make, tmp_path):
    model = ScriptedModel(SCRIPTS[make], context_window=3_000)
    agent, result = Agent(model, [read], strategy=make(), store=tmp_path / "a.db", max_steps=1), None
    with pytest.raises(LimitExceededError):
        await agent.run("the task", session="s")
    while result is None:
        try:
            result = await agent.resume("s")
        except LimitExceededError:
            continue
    assert (result.output, len(model.requests)) == ("answer", len(SCRIPTS[make]))
    assert any(event.type == "compression" for event in result.events)
    for request in model.requests:
        assert "the task" in text_of(request)
        assert_valid(request.messages)


async def test_reflect_and_plan_and_execute_are_bounded():
    never_content = ScriptedModel(lambda _: "Not approved.")
    result = await Agent(ScriptedModel(["1", "2", "3"]), strategy=reflect(2, never_content)).run("go")
    assert (result.output, len(never_content.requests)) == ("3", 2)
    never_done = ScriptedModel(lambda _: steps("more"))
    model = ScriptedModel(["a", "b", "end"])
    assert (await Agent(model, strategy=plan_and_execute(2, never_done)).run("go")).output == "end"
    assert "left undone" in text_of(model.requests[-1])


async def test_chat_pauses_at_each_reply_until_an_empty_answer(tmp_path):
    def build():
        return Agent(ScriptedModel(lambda r: f"{len(r.messages)} so far"), strategy=chat(), store=tmp_path / "a.db")

    assert (await build().run("hi", session="s")).question.text == "1 so far"
    assert (await build().resume("s", "more")).question.text == "3 so far"
    result = await build().resume("s", "")
    assert (result.output, [m.origin for m in result.messages]) == ("3 so far", ["user", "model"] * 2)
