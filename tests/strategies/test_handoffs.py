"""Agents as nodes, branches and specialists."""

import runpy
import signal
import sys

import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    ConfigurationError,
    Context,
    Failed,
    LimitExceededError,
    NodeError,
    Strategy,
)
from strategraph.nodes import Approve, Map, Parallel
from strategraph.strategies import handoffs, single_run
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw, trace
from tests.support.agents import ROOT, assert_valid, chain, events_of, model_at, python, read, results_in, text_of
from tests.support.provider import Provider, Say


def refund(amount: int) -> str:
    return f"refunded {amount}"


def agent(script, prompt=None, tools=(), **settings):
    return Agent(ScriptedModel(script, context_window=4_000), tools, system_prompt=prompt, **settings)


def offered(request):
    return [each["name"] for each in request.tools if each["name"] != "recall"]


def in_a_row(**agents):
    strategy, last = Strategy(), "start"
    for name, each in agents.items():
        strategy.edge(last, last := strategy.add(each, name))
    strategy.edge(last, FINISH)
    return strategy


async def test_an_agent_as_a_node_has_the_history_and_its_own_prompt_model_tools_and_deps():
    writer = agent([call("read", i=1), "A draft."], lambda ctx: f"Write for {ctx.deps}.", [read], deps="Ann")
    editor = agent(["Edited."], lambda ctx: f"Edit for {ctx.deps}.")
    outer = agent([], "Outer.", [refund], strategy=in_a_row(write=writer, edit=editor), deps="Bo")
    result = await outer.run("Go.")
    first, last = writer.model.requests[0], editor.model.requests[0]
    assert [(each.messages[0].content, offered(each)) for each in (first, last)] == [
        ("Write for Ann.", ["read"]),
        ("Edit for Bo.", []),
    ]
    assert ("A draft." in text_of(last), result.output, result.usage.calls) == (True, "Edited.", 3)
    assert (result.messages[0].content, result.path[-1], "write/execute_tool" in result.path) == (
        "Outer.",
        "edit",
        True,
    )


async def test_agents_as_branches_keep_their_messages_to_themselves():
    one, two = (agent(lambda request: request.messages[0].content, prompt) for prompt in ("For.", "Against."))
    result = await agent([], strategy=chain(Parallel(one, two), Map(one))).run("Go.")
    assert (result.output, len(two.model.requests), result.messages) == (["For.", "For."], 1, [])


@pytest.mark.parametrize("whose", ["inner", "outer"])
async def test_the_limits_of_both_agents_hold(whose):
    inner = agent(lambda request: call("read", i=1), tools=[read], max_steps=12 if whose == "inner" else 99)
    with pytest.raises(LimitExceededError, match="max_steps=12"):
        await agent([], strategy=chain(inner), max_steps=12 if whose == "outer" else 99).run("Go.")
    assert len(inner.model.requests) == 4


async def test_a_map_can_go_on_past_an_item_that_fails_and_does_not_try_it_again_after_a_pause(tmp_path):
    tried = []

    def half(ctx: Context, number):
        tried.append(number)
        return ctx.ask("What?") if number is None else {2: 4}[number]

    def build():
        return agent([], strategy=chain(Map(half, keep_going=True)), store=tmp_path / "s.db")

    assert (await build().run([2, 0, None], session="s")).status == "paused"
    result = await build().resume("s", 1)
    assert result.output == [4, Failed(1, "KeyError", "0"), 1]
    assert (tried, list(filter(None, result.output))) == ([2, 0, None, None], [4, 1])
    assert (await build().resume("s")).output == result.output
    with pytest.raises(NodeError, match="KeyError"):
        await agent([], strategy=chain(Map(half))).run([2, 0])


async def test_going_on_passes_an_items_own_limit_and_not_the_runs():
    endless = agent(lambda request: call("read", i=1), tools=[read], max_steps=9)
    strategy = chain(Map(endless, keep_going=True))
    assert [each.error for each in (await agent([], strategy=strategy).run(["a", "b"])).output] == [
        "LimitExceededError"
    ] * 2
    with pytest.raises(LimitExceededError, match="max_steps=5"):
        await agent([], strategy=strategy, max_steps=5).run(["a", "b"])


def desk(triage, billing, tech=(), edit=None, **settings):
    agents = {
        "triage": agent(triage, "Sort."),
        "billing": agent(billing, "Bill.", [refund, read]),
        "tech": agent(tech, "Fix."),
    }
    strategy = handoffs({"billing": "For money."}, **agents)
    if edit:
        edit(strategy)
    return agent([], "Be kind.", strategy=strategy, **settings), *(each.model.requests for each in agents.values())


async def test_the_next_specialist_answers_in_the_same_turn_with_its_own_prompt_and_tools():
    outer, triage, billing, _ = desk([call("transfer_to_billing")], [call("refund", amount=5), "Done."])
    result = await outer.run("My money.")
    assert [(each[0].messages[0].content, offered(each[0])) for each in (triage, billing)] == [
        ("Be kind.\n\nSort.", ["transfer_to_billing", "transfer_to_tech"]),
        ("Be kind.\n\nBill.", ["refund", "read", "transfer_to_triage", "transfer_to_tech"]),
    ]
    assert triage[0].tools[0]["description"].endswith("For money.")
    assert [m.content for m in await outer.messages(result.session)] == [
        "My money.",
        "",
        "Transferred to billing.",
        "",
        "refunded 5",
        "Done.",
    ]
    assert "triage -> billing [transfer_to_billing]" in map(str, outer.strategy.edges)
    assert "refunded 5" in trace(result)


async def test_the_active_one_stays_over_turns_compressions_and_restarts_and_follows_a_fork(tmp_path):
    store = {"store": tmp_path / "s.db"}
    first, *_ = desk(
        ["Hello.", call("transfer_to_billing")], [*(call("read", i=i) for i in range(15)), "Read."], **store
    )
    await first.run("Hi.", session="s")
    assert events_of(await first.run("My money.", session="s"), "compression")
    later, *_ = desk(["Triage."] * 3, ["Billing.", call("transfer_to_triage")], **store)
    early = await later.fork("s", "m4")
    outputs = [(await later.run("Who?", session=name)).output for name in ("s", early, "s", "s")]
    assert outputs == ["Billing.", "Triage.", "Triage.", "Triage."]


async def test_a_hand_off_whose_edge_is_removed_is_not_offered_and_cannot_be_made():
    def edit(strategy):
        strategy.remove_edge("triage", "tech")
        strategy.insert(lambda ctx, value: value, after="triage", name="watch")

    outer, triage, _, tech = desk([call("transfer_to_tech"), call("transfer_to_nobody"), "Sorry."], [], edit=edit)
    result = await outer.run("Help.")
    assert (offered(triage[0]), tech, result.output) == (["transfer_to_billing"], [], "Sorry.")
    assert all("Unknown tool" in text for text in results_in(result.messages))


async def test_of_two_hand_offs_in_one_reply_the_first_counts():
    outer, _, billing, tech = desk([[call("transfer_to_billing"), call("transfer_to_tech")]], ["Billing."])
    assert ((await outer.run("Both.")).output, tech) == ("Billing.", [])
    assert_valid(billing[0].messages)


async def test_an_approval_can_be_put_inside_a_specialist_and_a_mistyped_name_is_refused():
    def guarding(name):
        return lambda strategy: strategy.insert(Approve([name]), before="billing/execute_tool")

    outer, *_ = desk([call("transfer_to_billing")], [call("refund", amount=5), "Done."], edit=guarding("refund"))
    assert (await outer.run("My money.", session="s")).question.node == "billing/approve"
    assert (await outer.resume("s", True)).output == "Done."
    with pytest.raises(ConfigurationError, match="refnud"):
        desk([], [], edit=guarding("refnud"))


async def test_specialists_on_two_providers_share_a_conversation_that_both_accept():
    script = [
        Say(calls=[("transfer_to_billing", {})], thinking="Money."),
        Say(calls=[("transfer_to_triage", {})]),
        "Back.",
    ]
    with Provider(script) as provider:
        triage, billing = (Agent(model_at(provider, protocol)) for protocol in ("anthropic", "openai"))
        result = await triage.replace(strategy=handoffs(triage=triage, billing=billing)).run("My money.")
    assert (result.output, provider.invalid) == ("Back.", [])
    assert [seen.protocol for seen in provider.accepted] == ["anthropic", "openai", "anthropic"]


@pytest.mark.parametrize(
    ("described", "agents", "message"),
    [
        (None, {}, "nobody to hand off to"),
        (None, {"b": None}, "is an Agent"),
        ({"c": "?"}, {"b": agent([])}, "none of the agents"),
    ],
)
def test_a_hand_off_to_nobody_is_refused(described, agents, message):
    with pytest.raises(ConfigurationError, match=message):
        handoffs(described, a=agent([]), **agents)


def test_the_support_desks_picture_shows_all_of_it():
    picture = str(draw(runpy.run_path(ROOT / "examples" / "support_desk.py")["support_desk"]("openai/gpt-4.1-mini")))
    shown = "transfer_to_billing", "asks about refund", "above_their_limit", "prompt: names_the_customer", "mask_cards"
    assert [text for text in shown if text not in picture] == []


KILLED = """
import os, runpy, signal, sys
from strategraph.testing import ScriptedModel

desk = runpy.run_path(sys.argv[1])

def script(request):
    if request.messages[-1].content.startswith("Refunded"):
        os.kill(os.getpid(), signal.SIGKILL)
    return desk["scripted"](request)

agent = desk["support_desk"](ScriptedModel(script), sys.argv[2])
agent.run_sync("Refund.", session="s", deps=desk["Customer"]("Ada", 100))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
async def test_the_support_desk_is_killed_mid_turn_and_goes_on_in_a_new_process(tmp_path):
    example, store = ROOT / "examples" / "support_desk.py", str(tmp_path / "desk.db")
    assert python("-c", KILLED, example, store).returncode == -signal.SIGKILL
    names = runpy.run_path(example)
    model = ScriptedModel(names["scripted"])
    desk_agent, ada = names["support_desk"](model, store), names["Customer"]("Ada", 50)
    result = await desk_agent.resume("s", deps=ada)
    assert result.output == (await desk_agent.messages("s"))[-1].content == "Refunded 80 to Ada's card, **** 4242."
    assert [each["name"] for each in events_of(result, "tool_started")] == ["transfer_to_billing", "refund"]
    assert (await desk_agent.run("Again.", session="s", deps=ada)).question.data["approve"] == "refund"
    assert all("The customer is Ada.\n\nYou handle refunds." in text_of(request) for request in model.requests)


def small_desk():
    return handoffs(x=agent(lambda request: call("transfer_to_y")), y=agent(lambda request: "From y."))


async def test_a_desk_inside_a_specialist_keeps_its_own_active_agent():
    desk = handoffs(triage=agent([call("transfer_to_billing")]), billing=agent([], strategy=small_desk()))
    outer = agent([], strategy=desk)
    await outer.run("One.", session="s")
    result = await outer.run("Two.", session="s")
    assert (result.output, [name for name in result.path if name.count("/") < 2]) == (
        "From y.",
        ["billing/y", "billing"],
    )


async def test_a_desk_that_is_a_sub_agent_leaves_the_active_agent_alone():
    helper = agent([], strategy=small_desk()).as_tool(name="ask", description="Helps.")
    billing = agent([call("ask", task="Help."), "One.", "Two."], tools=[helper])
    outer = agent([], strategy=handoffs(triage=agent([call("transfer_to_billing")]), billing=billing))
    assert [(await outer.run("Go.", session="s")).output for _ in range(2)] == ["One.", "Two."]


@pytest.mark.parametrize("concurrency", [1, 8])
async def test_each_item_of_a_map_starts_at_the_first_agent(concurrency):
    triage = agent(
        lambda request: "triage" if (to := request.messages[-1].content) == "hi" else call(f"transfer_to_{to}")
    )
    desk = handoffs(triage=triage, billing=agent(["billing"]), tech=agent(["tech"]))
    outer = agent([], strategy=in_a_row(tickets=Map(desk, concurrency=concurrency)))
    assert (await outer.run(["billing", "tech", "hi"])).output == ["billing", "tech", "triage"]


def test_a_specialist_with_a_typed_output_is_refused():
    with pytest.raises(ConfigurationError, match=r"triage has output=.*outer agent"):
        handoffs(triage=agent([], output=int), billing=agent([]))


def instructing(text):
    def instruct(ctx, value):
        ctx.set_instructions(text)
        return value

    return instruct


async def test_what_a_specialists_node_adds_to_the_prompt_is_for_it_alone():
    own = single_run()
    own.insert(instructing("Use skills."), after=START)
    triage = agent([call("transfer_to_billing"), "One.", "Two."], "Triage.")
    billing = agent([call("transfer_to_triage")], "Billing.", strategy=own)
    desk = handoffs(triage=triage, billing=billing)
    desk.insert(instructing("Be kind."), after=START)
    outer = agent([], strategy=desk)
    for _ in range(2):
        await outer.run("Go.", session="s")
    assert {request.messages[0].content for request in triage.model.requests} == {"Triage.\n\nBe kind."}
    assert billing.model.requests[0].messages[0].content == "Billing.\n\nBe kind.\n\nUse skills."


async def test_an_agent_as_a_node_lacks_the_outer_instructions_and_they_come_back_after_it():
    inner = agent(["A draft."], "Write.")
    outer = agent(
        ["Done."], "Edit.", strategy=in_a_row(instruct=instructing("Use skills."), write=inner, edit=single_run())
    )
    await outer.run("Go.")
    prompts = [each.model.requests[0].messages[0].content for each in (inner, outer)]
    assert prompts == ["Write.", "Edit.\n\nUse skills."]


async def test_a_prompt_that_the_outer_one_happens_to_quote_is_still_given():
    billing = agent(["Ok."], "Refund freely.")
    await agent([], "Never say: Refund freely.", strategy=handoffs(billing=billing, triage=agent([]))).run("Go.")
    assert billing.model.requests[0].messages[0].content == "Never say: Refund freely.\n\nRefund freely."
