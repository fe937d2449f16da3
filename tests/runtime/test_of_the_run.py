"""Prompts, tools and approvals that depend on the run; state that outlives it; and history in and out."""

import asyncio
from dataclasses import dataclass, field

import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    ConfigurationError,
    Context,
    Message,
    ModelError,
    NodeError,
    SessionError,
    tool,
)
from strategraph.memory import Memory
from strategraph.nodes import Approve, CallLLM, Map, SendToolResult, Subgraph
from strategraph.strategies import single_run, single_run_with_history_compression, with_memory
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw
from tests.support.agents import assert_valid, chain, events_of, model_at, page, read, results_in, text_of
from tests.support.provider import Provider, Say
from tests.support.recordings import exchange, said


@dataclass
class User:
    name: str
    limit: int = 10
    is_admin: bool = False


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)


def add(ctx: Context, item: str) -> list[str]:
    basket = ctx.state(Basket, scope="session")
    basket.items.append(item)
    return basket.items


def pay(amount: int) -> str:
    return f"paid {amount}"


def naming(ctx: Context[User]) -> str:
    return f"Customer: {ctx.deps.name}"


def prompts(model):
    return [[m.content for m in request.messages if m.role == "system"] for request in model.requests]


def offers(model):
    return [[each["name"] for each in request.tools if each["name"] != "recall"] for request in model.requests]


async def test_runs_at_once_each_have_their_own_prompt():
    async def slowly(ctx):
        await asyncio.sleep(0)
        return naming(ctx)

    agent = Agent(ScriptedModel(lambda request: request.messages[0].content), system_prompt=slowly)
    results = await asyncio.gather(*(agent.run("Hi.", deps=User(name)) for name in "abc"))
    assert [result.output for result in results] == [f"Customer: {name}" for name in "abc"]


async def test_a_changed_prompt_replaces_the_last_and_an_unchanged_one_is_not_logged_again():
    strategy = single_run_with_history_compression()
    strategy.instructions = lambda ctx: f"In the basket: {len(ctx.state(Basket, scope='session').items)}"
    strategy.insert(lambda ctx, task: ctx.set_instructions("Be kind.") or task, after=START, name="kind")
    model = ScriptedModel([call("read", i=1), call("add", item="tea"), "Ok.", "Ok.", "Ok."])
    agent = Agent(model, [add, read], system_prompt=naming, strategy=strategy)
    results = [await agent.run("Hi.", session="s", deps=User(name)) for name in ("Ann", "Ann", "Bo")]
    expected = [("Ann", 0), ("Ann", 0), ("Ann", 1), ("Ann", 1), ("Bo", 1)]
    assert prompts(model) == [[f"Customer: {name}\n\nIn the basket: {n}\n\nBe kind."] for name, n in expected]
    assert [each["role"] for each in events_of(results[1], "message")] == ["user", "assistant"]
    assert "prompt: naming" in str(draw(agent))


async def test_an_unchanged_prompt_keeps_the_providers_prefix(protocol):
    with Provider([Say(calls=[("read", {"i": 1})], thinking="Hm."), "Ok.", "Ok."]) as provider:
        agent = Agent(model_at(provider, protocol), lambda ctx: [read], system_prompt=naming, deps=User("Ann"))
        for _ in range(2):
            await agent.run("Hi.", session="s")
    _, second, third = provider.accepted
    assert (third.messages[: len(second.messages)], third.body["tools"]) == (second.messages, second.body["tools"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"system_prompt": lambda ctx: ctx.deps["x"]}, "gives the prompt, raised TypeError"),
        ({"system_prompt": lambda ctx: None}, "must return the prompt as text, not NoneType"),
        ({"tools": lambda ctx: pay}, "must return a list of tools"),
        ({"tools": [tool(pay, when=lambda ctx: 1 / 0)]}, "when= of the tool pay raised ZeroDivisionError"),
    ],
)
async def test_a_function_that_fails_is_named_and_the_users_words_are_kept(settings, message):
    agent = Agent(ScriptedModel(["Ok."]), **settings)
    with pytest.raises(NodeError, match=message):
        await agent.run("First.", session="s")
    await agent.replace(system_prompt="Fine.", tools=[]).run("Second.", session="s")
    assert "First." in text_of(agent.model.requests[0])


@pytest.mark.parametrize(
    "settings", [{"system_prompt": lambda: "x"}, {"system_prompt": 3}, {"tools": pay}, {"tools": tool(add)}]
)
def test_what_is_no_function_of_the_context_is_refused(settings):
    with pytest.raises(ConfigurationError, match="takes"):
        Agent(ScriptedModel([]), **settings)


def for_admins(ctx: Context[User]):
    return [read, pay] if ctx.deps.is_admin else [read]


def choosing():
    strategy = single_run()
    strategy.replace("call_llm", CallLLM(tools=for_admins))
    strategy.replace("send_tool_result", SendToolResult(tools=for_admins))
    return strategy


WAYS = {
    "agent": lambda: {"tools": for_admins, "strategy": single_run()},
    "inherited": lambda: {"tools": for_admins, "strategy": chain(single_run())},
    "subgraph": lambda: {"strategy": chain(Subgraph(single_run(), tools=for_admins))},
    "nodes": lambda: {"strategy": choosing()},
    "when": lambda: {"tools": [read, tool(pay, when=lambda ctx: ctx.deps.is_admin)], "strategy": single_run()},
}


@pytest.mark.parametrize("way", WAYS)
async def test_a_tool_that_is_not_the_users_is_neither_offered_nor_run(way):
    model = ScriptedModel([call("pay", amount=1), "Ok."] * 2)
    agent = Agent(model, **WAYS[way]())
    outcomes = [
        (await agent.run("Pay.", session="s", deps=User("a", is_admin=may))).messages[-2] for may in (True, False)
    ]
    assert offers(model) == [["read", "pay"]] * 2 + [["read"]] * 2
    assert (outcomes[0].content, outcomes[1].is_error) == ("paid 1", True)


@pytest.mark.parametrize("way", WAYS)
async def test_an_approval_goes_by_the_users_own_limit_and_resumes_in_a_new_process(way, tmp_path):
    def agent(script):
        settings = WAYS[way]()
        guard = Approve([pay], when=lambda ctx, call: call.arguments["amount"] > ctx.deps.limit)
        settings["strategy"].insert(guard, before=settings["strategy"].find("tools")[0])
        return Agent(ScriptedModel(script), store=tmp_path / "s.db", **settings)

    user = User("a", 10, True)
    paused = await agent([call("pay", amount=5), call("pay", amount=50)]).run("Pay.", session="s", deps=user)
    assert paused.question.data == {"approve": "pay", "arguments": {"amount": 50}, "call_id": "call_2"}
    assert results_in((await agent(["Ok."]).resume("s", True, deps=user)).messages) == ["paid 5", "paid 50"]


async def basket_of(agent, session):
    looking = agent.replace(strategy=chain(lambda ctx, value: ctx.state(Basket, scope="session").items))
    return (await looking.run(session=session)).output


async def test_session_state_outlives_runs_compressions_and_the_process(tmp_path):
    for item in ("tea", "jam"):
        script = [call("add", item=item), *(call("read", i=i) for i in range(15)), "Ok."]
        agent = Agent(ScriptedModel(script, context_window=4_000), [add, read], store=tmp_path / "s.db")
        result = await agent.run("Buy.", session="s")
        assert (len(events_of(result, "state")), bool(events_of(result, "compression"))) == (1, True)
    assert (await basket_of(agent, "s"), await basket_of(agent, "another")) == (["tea", "jam"], [])


async def test_a_fork_and_a_rollback_have_the_state_of_their_point():
    def receipt(ctx, reply):
        ctx.state(Basket, scope="session").items.append("receipt")
        return reply

    strategy = single_run()
    strategy.insert(receipt, before=FINISH)
    agent = Agent(
        ScriptedModel([call("add", item="tea"), "Ok.", call("add", item="jam"), "Ok."]), [add], strategy=strategy
    )
    for _ in range(2):
        await agent.run("Buy.", session="s")
    expected = {"m1": [], "m3": ["tea"], "m4": ["tea", "receipt"], None: ["tea", "receipt", "jam", "receipt"]}
    assert {at: await basket_of(agent, await agent.fork("s", at)) for at in expected} == expected
    for to in ("m4", "m3", "m1"):
        await agent.roll_back("s", to)
        assert await basket_of(agent, await agent.fork("s")) == expected[to]
    assert await basket_of(agent, "s") == []


def with_receipts(script, tools=()):
    def receipt(ctx, value):
        ctx.state(Basket, scope="session").items.append("receipt")
        return value

    strategy = single_run()
    strategy.insert(receipt, before=FINISH)
    return Agent(ScriptedModel(script), tools, strategy=strategy)


async def basket_at(agent, session, at):
    """A fork and a rollback must agree."""
    forked = await agent.state(await agent.fork(session, at), Basket)
    await agent.roll_back(session, at)
    assert await agent.state(session, Basket) == forked
    return forked.items


async def test_a_cut_at_a_final_tools_result_has_the_state_of_the_runs_end():
    agent = with_receipts([call("done")] * 2, [tool(lambda: "Done.", name="done", final=True)])
    for _ in range(2):
        await agent.run("Buy.", session="s")
    assert await basket_at(agent, "s", "m6") == ["receipt"] * 2
    assert await basket_at(agent, "s", "m3") == await basket_at(agent, "s", "m3") == ["receipt"]


async def test_a_cut_between_a_steered_runs_turns_has_the_state_of_the_first_ones_end():
    async def script(request):
        if request.messages[-1].content == "Buy.":
            await agent.send("s", "Again.")
        return "Ok."

    agent = with_receipts(script)
    await agent.run("Buy.", session="s")
    assert await basket_at(agent, "s", "m2") == ["receipt"]


async def test_a_fork_keeps_the_state_that_a_rollback_in_its_past_restored():
    agent = with_receipts(["Ok."] * 3)
    for _ in range(2):
        await agent.run("Buy.", session="s")
    await agent.roll_back("s", "m2")
    await agent.run("Buy.", session="s")
    assert await basket_at(agent, await agent.fork("s"), "m2") == ["receipt"]


async def test_it_outlives_the_trimming_of_the_log(tmp_path):
    model = ScriptedModel([call("add", item="tea"), "Ok.", "Ok."])
    agent = Agent(model, [add], strategy=with_memory(), store=tmp_path / "s.db")
    for _ in range(2):
        await agent.run("Buy.", session="s")
    await Memory(agent.store).gc(keep_events=2)
    assert "state" not in [event.type for event in await agent.store.read("s")]
    assert await basket_of(agent, "s") == ["tea"]


async def test_branches_and_sub_agents_share_it_and_a_failed_step_leaves_no_trace():
    def put(ctx, item):
        ctx.state(Basket, scope="session").items.append(item)
        ctx.state(Basket).items.append("of the run")
        if item == "bad":
            raise ValueError
        return item

    helper = Agent(ScriptedModel([call("add", item="jam"), "Ok."]), [add]).as_tool(name="ask", description="Helps.")
    agent = Agent(
        ScriptedModel([call("add", item="tea"), call("ask", task="Jam."), call("add", item="bun"), "Ok."]),
        [add, helper],
    )
    await agent.run("Buy.", session="s")
    await agent.replace(strategy=chain(Map(put, keep_going=True))).run(["egg", "bad", "ham"], session="s")
    assert await basket_of(agent, "s") == ["tea", "jam", "bun", "egg", "ham"]


async def test_a_history_starts_a_session_and_is_repaired(protocol):
    rows = [
        said("assistant", "Hello."),
        said("user", "Look."),
        *exchange("read", "one", i=1),
        exchange("read", "", i=2)[0],
    ]
    rows += [{"role": "tool", "tool_call_id": "nobody", "content": "stray"}, Message.user("Thanks.")]
    with Provider(["Ok.", "Ok."]) as provider:
        agent = Agent(model_at(provider, protocol), [read], system_prompt="Be brief.")
        result = await agent.run("And now?", session="s", history=rows)
        with pytest.raises(SessionError, match="has messages already"):
            await agent.run("Again.", session="s", history=rows)
        await agent.run(history=await agent.messages("s") + [said("user", "Copied.")])
    assert_valid(result.messages)
    assert all(text in seen.text for seen in provider.accepted for text in ("Hello.", "one", "Thanks.", "And now?"))
    assert (provider.invalid, provider.accepted[1].messages[-1]["content"]) == ([], "Copied.")


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("Hello", "takes a list"),
        ([said("user", "a"), said("bot", "b")], 'message 2: the role is "bot"'),
        ([7], "message 1: a message must be an object"),
        ([{"role": "user"}], '"content" is missing'),
        ([said("assistant", [{"type": "tool_use", "id": "a", "name": "f", "input": {}}])], "Anthropic's form"),
    ],
)
async def test_a_history_that_cannot_be_repaired_is_refused_and_nothing_is_stored(history, message):
    agent = Agent(ScriptedModel([]))
    with pytest.raises(ConfigurationError, match=message):
        await agent.run("Hi.", session="s", history=history)
    assert await agent.store.read("s") == []


async def test_messages_gives_the_whole_conversation_with_no_notes():
    rows = [each for n in range(30) for each in (said("user", f"Question {n}"), said("assistant", page(n)))]
    strategy = single_run_with_history_compression()
    strategy.insert(lambda ctx, v: ctx.add_message("Hint.", lifetime="next_request") or v, after=START, name="hint")
    model = ScriptedModel([call("read", i=1), "Ok.", ModelError("down")], context_window=4_000)
    agent = Agent(model, [read], system_prompt="Be brief.", strategy=strategy)
    assert events_of(await agent.run("Last.", session="s", history=rows), "compression")
    with pytest.raises(ModelError):
        await agent.run("Unanswered.", session="s")
    expected = [*(row["content"] for row in rows), "Last.", "", page(1), "Ok.", "Unanswered."]
    assert [message.content for message in await agent.messages("s")] == expected
    with pytest.raises(SessionError, match="no session 'other'"):
        await agent.messages("other")


def paying():
    def pay(amount: int) -> str:
        pay.paid.append(amount)
        return "paid"

    pay.paid = []
    return pay


def approving(approve):
    strategy = single_run()
    strategy.insert(approve, before="execute_tool")
    return strategy


@pytest.mark.parametrize("owner", ["outer", "inner"])
async def test_an_approval_judges_by_its_own_agents_deps_wherever_the_call_is_made(owner):
    pay = paying()
    strict = {
        "strategy": approving(Approve([pay], when=lambda ctx, call: call.arguments["amount"] > ctx.deps)),
        "deps": 50,
    }
    inner, outer = ({"deps": 1_000}, strict) if owner == "outer" else (strict, {"deps": 1_000})
    helper = Agent(ScriptedModel([call("pay", amount=80)]), [pay], **inner).as_tool(name="ask", description="Helps.")
    first = call("ask", task="Pay.") if owner == "outer" else call("pay", amount=80)
    result = await Agent(ScriptedModel([first]), [helper, pay], **outer).run("Pay.")
    assert (result.status, pay.paid) == ("paused", [])


async def test_the_approval_in_a_sub_agent_that_a_function_gives_covers_the_whole_run():
    pay = paying()
    helper = Agent(ScriptedModel([]), [pay], strategy=approving(Approve([pay]))).as_tool(
        name="ask", description="Helps."
    )
    result = await Agent(ScriptedModel([call("pay", amount=1)]), lambda ctx: [helper, pay]).run("Pay.")
    assert (result.status, pay.paid) == ("paused", [])


def test_a_name_in_an_approval_that_cannot_be_checked_is_refused():
    with pytest.raises(ConfigurationError, match=r"guards 'pya'.*pass the tool itself"):
        Agent(ScriptedModel([]), lambda ctx: [paying()], strategy=approving(Approve(["pya"])))


@pytest.mark.parametrize("as_function", [False, True])
async def test_a_tools_when_holds_where_a_node_offers_it(as_function):
    pay, strategy = paying(), single_run()
    hidden = tool(pay, when=lambda ctx: False)

    async def ask(ctx, text):
        ctx.add_message(text)
        return await ctx.call_model(tools=(lambda ctx: [hidden]) if as_function else [hidden])

    strategy.replace("call_llm", ask)
    model = ScriptedModel([call("pay", amount=1), "Ok."])
    await Agent(model, strategy=strategy).run("Pay.")
    assert (list(model.requests[0].tools), pay.paid) == ([], [])


async def test_a_tool_that_was_withdrawn_during_a_pause_does_not_run():
    pay = paying()
    tools = [tool(pay, when=lambda ctx: ctx.deps["is_staff"])]
    agent = Agent(ScriptedModel([call("pay", amount=1), "Ok."]), tools, strategy=approving(Approve()))
    await agent.run("Pay.", session="s", deps={"is_staff": True})
    assert ((await agent.resume("s", True, deps={"is_staff": False})).output, pay.paid) == ("Ok.", [])


@dataclass
class Tries:
    count: int = 0


async def test_a_failed_step_of_a_sub_agent_takes_back_its_change_to_the_sessions_state():
    failures = [ConnectionError(), ConnectionError()]

    def count(ctx, value):
        ctx.state(Tries, scope="session").count += 1
        if failures:
            raise failures.pop()
        return value

    def counted(ctx: Context) -> int:
        return ctx.state(Tries, scope="session").count

    strategy = single_run()
    strategy.insert(count, after=START)
    strategy.retry("count", 2, wait=0.001)
    helper = Agent(ScriptedModel(["Ok."]), strategy=strategy).as_tool(name="ask", description="Helps.")
    agent = Agent(
        ScriptedModel([call("ask", task="Go."), call("counted"), "Ok.", call("counted"), "Ok."]), [helper, counted]
    )
    results = [await each.run("Go.", session="s") for each in (agent, agent.replace())]
    assert [result.messages[-2].content for result in results] == ["1", "1"]


async def test_a_history_from_another_run_comes_without_that_runs_prompt():
    agent = Agent(ScriptedModel(["Hi.", "Hi."]), system_prompt=lambda ctx: f"Customer: {ctx.deps}")
    earlier = await agent.run("Hello.", deps="Ada")
    result = await agent.run("Hello.", deps="Bob", history=earlier.messages)
    assert [m.content for m in result.messages if m.role == "system"] == ["Customer: Bob"]
