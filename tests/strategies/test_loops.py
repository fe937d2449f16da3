import pytest

from strategraph import Agent, ContextOverflowError, LimitExceededError, tool
from strategraph.nodes import Approve, CallLLM, DiffResults, LoadMemory, Map
from strategraph.strategies import chat, plan_and_execute, react, reflect, with_memory
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, read, text_of


def steps(*titles):
    return call("give_list_str", result=list(titles))


PAGES = [call("read", i=i) for i in range(12)]
SCRIPTS = {
    react: [*(answer for page in PAGES for answer in ("I should read.", page)), "I know it now.", "answer"],
    reflect: [*PAGES, "first", "Too short.", "answer", "**Approved**"],
    plan_and_execute: [steps("read", "sum"), *PAGES, "read", steps("sum"), "summed", steps(), "answer"],
}


@pytest.mark.slow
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


@pytest.mark.parametrize("make", [react, reflect, plan_and_execute, chat, with_memory])
async def test_a_final_tool_ends_every_prebuilt(make):
    @tool(final=True)
    def submit() -> list[int]:
        return [1]

    script = [steps("do it")] * (make is plan_and_execute) + [call("submit")]
    assert (await Agent(ScriptedModel(script), [submit], strategy=make()).run("go")).output == [1]


@pytest.mark.parametrize("make", [reflect, plan_and_execute])
async def test_typed_output_survives_an_overflow_in_a_nested_prebuilt(make):
    work = [*PAGES[:4], "long " * 2_000]
    script = [*work, "APPROVED"] if make is reflect else [steps(), *work]
    model = ScriptedModel([*script, ContextOverflowError("too long"), "7"], context_window=8_000)
    assert (await Agent(model, [read], strategy=make(), output=int).run("go")).output == 7


async def test_a_nested_critic_judges_its_own_request():
    critic = ScriptedModel(["More.", "APPROVED"])
    strategy = chain(CallLLM(), lambda ctx, _: ["write chapter 1"], Map(reflect(2, critic)))
    await Agent(ScriptedModel(lambda _: "text"), strategy=strategy).run("Outline a book")
    assert ["<request>\nwrite chapter 1" in text_of(request) for request in critic.requests] == [True, True]


async def test_edits_reach_into_a_subgraph_and_leave_the_original_alone(tmp_path):
    original = reflect()
    edited = with_memory(original, LoadMemory(tmp_path))
    edited.insert(Approve(), before="draft/execute_tool")
    assert (edited.find(Approve), original.find(Approve)) == (["draft/approve"], [])
    assert edited.find(DiffResults) == ["draft/diff_before_send_tool_result"]
    assert (await Agent(ScriptedModel(PAGES), [read], strategy=edited).run("go")).question.node == "draft/approve"


@pytest.mark.parametrize("window", [None, 200])
async def test_the_critic_sees_what_the_answer_rests_on_if_that_fits(window):
    critic = ScriptedModel(lambda _: "APPROVED", context_window=window)
    agent = Agent(ScriptedModel([call("read", i=3), "A fox.", "One fox."]), [read], strategy=reflect(2, critic))
    await agent.run("What is on page 3?", session="s")
    assert (await agent.run("The same, with a count.", session="s")).output == "One fox."
    seen = text_of(critic.requests[-1])
    assert "<request>\nThe same, with a count." in seen
    assert [text in seen for text in ("What is on page 3?", "Page 3, line 24")] == [window is None] * 2
