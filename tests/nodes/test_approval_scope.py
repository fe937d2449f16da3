"""An approval covers its tool wherever in the run that is called."""

import pytest

from strategraph import FINISH, START, Agent, Strategy, tool
from strategraph.nodes import Approve, CallLLM, ExecuteTool, Map, Parallel, SendToolResult, Subgraph, on_text
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw, trace
from tests.support.agents import chain, results_in


@pytest.fixture
def refund():
    def refund(amount: int) -> str:
        refund.paid.append(amount)
        return "paid"

    refund.paid = []
    return refund


def script(request):
    last = request.messages[-1]
    if last.role == "tool":
        return last.content
    return call("helper", task="pay") if last.content == "delegate" else call("refund", amount=50)


def guarded(approve=None):
    strategy = single_run()
    strategy.insert(approve or Approve(["refund"]), before="execute_tool")
    return strategy


def beside(inner, approve=None):
    """The approval is in the outer loop, which the task goes past."""
    strategy = guarded(approve)
    strategy.edge(START, strategy.add(inner, "inner"), when=lambda task: task == "pay")
    strategy.edge("inner", FINISH)
    return strategy


async def wrapper(ctx, reply):
    return await ExecuteTool()(ctx, reply)


def wrapped():
    strategy = single_run()
    strategy.replace("execute_tool", wrapper)
    return strategy


def borrowing():
    return Subgraph(single_run(), history="fresh", tools=["refund"]).as_tool(name="helper", description="Helps.")


def offering_past_the_approval():
    strategy = guarded()
    strategy.replace("call_llm", CallLLM(tools=["refund"]))
    strategy.redirect("call_llm", "approve", "execute_tool")
    return strategy


def approved_outside_and_run_inside():
    strategy = guarded()
    strategy.replace("execute_tool", Subgraph(ExecuteTool()))
    return strategy


CASES = {
    "subgraph": lambda refund: (beside(single_run()), [], "pay"),
    "fresh subgraph": lambda refund: (beside(Subgraph(single_run(), history="fresh")), [], "pay"),
    "deep": lambda refund: (beside(chain(Parallel(chain(single_run())))), [], "pay"),
    "map": lambda refund: (beside(chain(lambda ctx, task: [task], Map(single_run()))), [], "pay"),
    "every tool": lambda refund: (beside(single_run(), Approve()), [], "pay"),
    "both approve": lambda refund: (beside(guarded()), [], "pay"),
    "a laxer one inside": lambda refund: (beside(guarded(Approve(when=lambda call: False))), [], "pay"),
    "approval in a sibling": lambda refund: (beside(single_run(), guarded()), [], "pay"),
    "wrapper": lambda refund: (beside(wrapped()), [], "pay"),
    "a node's own offer": lambda refund: (offering_past_the_approval(), [], "pay"),
    "handed in": lambda refund: (approved_outside_and_run_inside(), [], "pay"),
    "borrowing sub-agent": lambda refund: (guarded(), [borrowing()], "delegate"),
    "approval in a sub-agent": lambda refund: (
        single_run(),
        [Agent(ScriptedModel([]), [refund], strategy=guarded()).as_tool(name="helper", description="Helps.")],
        "pay",
    ),
    "agent as a tool": lambda refund: (
        guarded(),
        [Agent(ScriptedModel(script), [refund]).as_tool(name="helper", description="Helps.")],
        "delegate",
    ),
}


@pytest.mark.parametrize("answer", ["yes", "no"])
@pytest.mark.parametrize("case", CASES)
async def test_it_asks_once(case, answer, refund, tmp_path):
    strategy, tools, task = CASES[case](refund)

    def agent():
        return Agent(ScriptedModel(script), [refund, *tools], strategy=strategy, store=tmp_path / "agent.db")

    paused = await agent().run(task, session="s")
    assert (paused.question.text, refund.paid) == ('Run refund with {"amount": 50}?', [])
    result = await agent().resume("s", answer)
    assert (result.status, refund.paid) == ("finished", [50] * (answer == "yes"))
    assert ("denied" in str(result.output)) == (answer == "no")


async def test_an_edit_and_a_condition_hold_inside_too(refund):
    strategy = beside(single_run(), Approve([refund], when=lambda call: call.arguments["amount"] > 10))
    agent = Agent(
        ScriptedModel([call("refund", amount=5), call("refund", amount=50), "done"]), [refund], strategy=strategy
    )
    await agent.run("pay", session="s")
    result = await agent.resume("s", Approve.edit({"amount": 20}))
    assert (refund.paid, "changed the arguments" in results_in(result.messages)[1]) == ([5, 20], True)


async def test_the_same_function_under_another_name_in_a_sub_agent_alone(refund):
    inner = Agent(ScriptedModel(lambda _: call("pay_back", amount=1)), [tool(refund, name="pay_back")])
    tools = [refund, inner.as_tool(name="helper", description="Helps.")]
    for approve in (Approve([refund]), Approve(["pay_back"])):
        paused = await Agent(ScriptedModel(script), tools, strategy=guarded(approve)).run("delegate")
        assert (paused.question.data["approve"], refund.paid) == ("pay_back", [])


async def test_a_route_around_the_approval_on_a_condition_is_a_choice(refund):
    s = Strategy()
    ask, approve, execute, send = map(s.add, (CallLLM(), Approve(), ExecuteTool(), SendToolResult()))
    s.edge(START, ask)
    s.edge(approve, execute)
    s.edge(execute, send)
    for source in (ask, send):
        s.edge(source, FINISH, when=on_text)
        s.edge(source, approve, when=lambda reply: reply.tool_calls[0].arguments["amount"] > 100)
        s.edge(source, execute)
    assert (await Agent(ScriptedModel(script), [refund], strategy=s).run("pay")).output == "paid"


async def test_the_pictures_show_it(refund):
    assert draw(beside(single_run())).render("mmd").count("first asks about refund") == 1
    assert "first asks" not in draw(guarded()).render("mmd")
    agent = Agent(ScriptedModel(script), [refund, borrowing()], strategy=guarded())
    assert "also inside helper" in draw(agent).render("mmd")
    assert "first asks about refund" in trace(await agent.run("delegate"))
