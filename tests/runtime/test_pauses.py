import pytest

from strategraph import FINISH, Agent, ConfigurationError, Context, ModelError, Question, SessionError
from strategraph.nodes import Approve
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, events_of, read, results_in


@pytest.fixture
def stored(tmp_path):
    """Each call gives a new Agent on a new connection, as another process would have."""
    return lambda script, tools=(), **settings: Agent(ScriptedModel(script), tools, store=tmp_path / "a.db", **settings)


async def test_a_node_asks_twice_past_error_edges_and_leaves_nothing_half_done(stored):
    def interview(ctx, value):
        ctx.add_message("once")
        try:
            return [value, ctx.ask("Name?"), ctx.ask("Age?", {"unit": "years"}, parse=int)]
        except Exception:
            return "swallowed"

    strategy = chain(interview)
    strategy.edge("interview", FINISH, on_error=Exception)
    first = await stored([], strategy=strategy).run((1, 2), session="s")
    assert (first.status, first.output, first.question, first.messages) == (
        "paused",
        None,
        Question("Name?", None, "interview"),
        [],
    )
    assert (await stored([], strategy=strategy).resume("s")).question == first.question
    with pytest.raises(SessionError, match=r"waiting for an answer.*resume.*abandon"):
        await stored([], strategy=strategy).run("other", session="s")
    assert (await stored([], strategy=strategy).resume("s", None)).question.data == {"unit": "years"}
    with pytest.raises(ConfigurationError, match=r"invalid literal.*still paused"):
        await stored([], strategy=strategy).resume("s", "old")
    last = stored([], strategy=strategy).resume_sync("s", answer="40")
    assert (last.output, last.question, len(last.messages), last.run) == ([(1, 2), None, 40], None, 1, first.run)
    with pytest.raises(SessionError, match="not waiting"):
        await stored([], strategy=strategy).resume("s", "again")


async def test_an_answer_is_not_used_for_a_question_that_has_changed():
    drafts = iter(["A", "B", "B"])
    agent = Agent("openai/x", strategy=chain(lambda ctx, value: ctx.ask(f"Send {next(drafts)}?")))
    await agent.run(session="s")
    assert (await agent.resume("s", "yes to A")).question.text == "Send B?"
    assert (await agent.resume("s", "yes to B")).output == "yes to B"


async def test_a_tool_that_asks_is_told_to_use_a_node():
    def curious(ctx: Context):
        return ctx.ask("May I?")

    result = await Agent(ScriptedModel([call("curious"), "done"]), [curious]).run("go")
    assert "Only a node can ask" in results_in(result.messages)[0]


def approving(*arguments, **settings):
    strategy = single_run_with_history_compression()
    strategy.insert(Approve(*arguments, **settings), before="execute_tool")
    return strategy


async def test_each_call_is_allowed_edited_or_denied_and_the_model_sees_why(stored):
    paid = []

    def pay(amount: int):
        paid.append(amount)
        return "paid"

    def agent(script=()):
        return stored(script, [pay, read], strategy=approving([pay], when=lambda call: call.arguments["amount"] > 1))

    calls = [*(call("pay", amount=n) for n in (1, 2, 3, 4, 5)), call("read", i=0)]
    result = await agent([calls]).run("go", session="s")
    for amount, answer in [
        (2, True),
        (3, Approve.edit({"amount": 30}, "more")),
        (4, "No: too late"),
        (5, Approve.allow("fine")),
    ]:
        assert (result.question.data["approve"], result.question.data["arguments"], paid) == (
            "pay",
            {"amount": amount},
            [],
        )
        result = await agent([call("pay", amount=2)]).resume("s", answer)
    assert paid == [1, 2, 30, 5]
    assert results_in(result.messages)[:5] == [
        "paid",
        "paid",
        '[A person changed the arguments to {"amount": 30}. They said: more]\npaid',
        "Error: This call was not run: a person denied it. They said: too late",
        "[A person allowed this call. They said: fine]\npaid",
    ]
    assert events_of(result, "tool_started")[2]["arguments"] == '{"amount": 30}'
    assert result.status == "paused"  # The same call again needs its own yes.


@pytest.mark.parametrize("answer", ["", "maybe", "yes but not that", None, 1, {"decision": "edit"}, {"decision": []}])
async def test_an_unclear_answer_is_never_a_yes(answer):
    agent = Agent(ScriptedModel([call("read", i=1), "done"]), [read], strategy=approving())
    await agent.run("go", session="s")
    with pytest.raises(ConfigurationError, match="still paused"):
        await agent.resume("s", answer)
    assert "denied" in results_in((await agent.resume("s", False)).messages)[0]


def test_a_mistyped_tool_name_is_refused_when_the_agent_is_built():
    with pytest.raises(ConfigurationError, match="Did you mean 'read'"):
        Agent("openai/x", [read], strategy=approving(["reed"]))


async def test_a_denial_stands_even_if_the_call_would_no_longer_be_asked_about():
    verdicts = iter([True])
    strategy = approving(when=lambda call: next(verdicts, False))
    agent = Agent(ScriptedModel([call("read", i=1), "done"]), [read], strategy=strategy)
    await agent.run("go", session="s")
    assert "denied" in results_in((await agent.resume("s", "no")).messages)[0]


async def test_when_judges_the_arguments_that_the_tool_would_get():
    def remove(recursive: bool = True): ...

    calls = [
        call("remove", recursive="false"),
        call("remove", recursive=[]),
        call("remove", recursive="true"),
        call("remove"),
    ]
    agent = Agent(
        ScriptedModel([calls, "done"]), [remove], strategy=approving(when=lambda c: c.arguments["recursive"] is True)
    )
    first = (await agent.run("go", session="s")).question
    second = (await agent.resume("s", False, question=first.id)).question
    assert [first.data["arguments"], second.data["arguments"]] == [{"recursive": "true"}, {}]
    with pytest.raises(SessionError, match="another question"):
        await agent.resume("s", True, question=first.id)
    assert "Invalid arguments" in results_in((await agent.resume("s", False)).messages)[1]


async def test_edits_and_denials_reach_the_model_even_if_the_run_is_dropped():
    model = ScriptedModel([[call("read", i=1), call("read", i=2)], ModelError("down"), "fine"])
    agent = Agent(model, [read], strategy=approving())
    await agent.run("go", session="s")
    await agent.resume("s", Approve.edit({"i": 5}))
    with pytest.raises(ModelError):
        await agent.resume("s", "no: never")
    edited, denied = results_in((await agent.run("next", session="s")).messages)
    assert ('{"i": 5}' in edited, "Page 5" in edited, "never" in denied) == (True, True, True)
