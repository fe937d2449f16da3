import pytest

from strategraph import START, Agent, ConfigurationError, tool
from strategraph.nodes import Approve, ToolSearch
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw
from tests.support.agents import events_of, model_at, read, results_in
from tests.support.provider import Provider, Say

THINGS = ["invoice", "ticket", "customer", "order", "calendar event", *(f"widget{n}" for n in range(70))]


def made(verb, thing):
    def run(number: int) -> str:
        return f"{verb} {thing} {number}"

    return tool(run, name=f"{verb}_{thing.replace(' ', '_')}", description=f"{verb.title()} one of the {thing}s.")


TOOLS = [made(verb, thing) for thing in THINGS for verb in ("create", "list", "update", "delete")]


def searching(tools=TOOLS, **settings):
    strategy = single_run_with_history_compression()
    strategy.insert(ToolSearch(tools, **settings), after=START)
    return strategy


def offered(request):
    return {each["name"] for each in request.tools} - {"recall", "read", "search_tools"}


@pytest.mark.slow
async def test_hundreds_of_tools_cost_one_until_a_search_finds_them(protocol):
    script = [
        Say(calls=[("search_tools", {"query": "delete old invoices"})]),
        Say(calls=[("delete_invoice", {"number": 7})]),
        "Ok.",
    ]
    with Provider(script, window=3_000) as provider:
        agent = Agent(model_at(provider, protocol, context_window=3_000), strategy=searching())
        result = await agent.run("Tidy up.")
    found, done = results_in(result.messages)
    assert (found.splitlines()[1], done) == ("- delete_invoice: Delete one of the invoices.", "delete invoice 7")
    assert [len(seen.tools) for seen in provider.accepted] == [2, 7, 7]
    assert "300 tools behind search_tools" in str(draw(agent))


@pytest.mark.slow
async def test_what_was_found_stays_over_compressions_and_restarts_up_to_a_limit(tmp_path):
    def agent(*script):
        model = ScriptedModel([*script, "Ok."], context_window=4_000)
        return Agent(model, [read], strategy=searching(results=1, keep=2), store=tmp_path / "s.db")

    first = agent(call("search_tools", query="create_order"), *(call("read", i=i) for i in range(12)))
    assert events_of(await first.run("Go.", session="s"), "compression")
    later = agent(call("search_tools", query="list tickets"), call("search_tools", query="update a customer"))
    await later.run("More.", session="s")
    assert list(map(offered, later.model.requests)) == [
        {"create_order"},
        {"create_order", "list_ticket"},
        {"list_ticket", "update_customer"},
    ]


async def test_a_tool_must_be_found_first_and_keeps_its_approval_and_its_own_condition():
    strategy = searching([*TOOLS[:4], tool(TOOLS[4], when=lambda ctx: False)])
    strategy.insert(Approve(["delete_invoice"]), before="execute_tool")
    script = [
        call("list_invoice", number=1),
        call("search_tools", query="ticket"),
        call("search_tools", query="delete"),
    ]
    result = await Agent(ScriptedModel([*script, call("delete_invoice", number=1)]), strategy=strategy).run("Go.")
    assert [text.split()[:2] for text in results_in(result.messages)[:2]] == [["Error:", "Unknown"], ["No", "tool"]]
    assert result.question.data["approve"] == "delete_invoice"


@pytest.mark.parametrize(("tools", "settings"), [([], {}), (read, {}), (TOOLS, {"results": 0}), (TOOLS, {"keep": 2})])
def test_bad_settings_are_refused(tools, settings):
    with pytest.raises(ConfigurationError):
        ToolSearch(tools, **settings)
