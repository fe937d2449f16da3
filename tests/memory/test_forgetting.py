"""A forgotten entry reaches no model again."""

import pytest

from strategraph import Agent
from strategraph.compression import Briefing, Ledger, WholeHistory, messages_over
from strategraph.memory import HandOver
from strategraph.nodes import RecallRelevant
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import read, results_in

TEXT = "The staging door opens with marzipan and then the code ZX-4471, which changes each spring."
READS = [call("read", i=i) for i in range(14)]


def all_in(requests):
    return "\n".join(str(message) for request in requests for message in request.messages)


def assert_gone(requests):
    assert [word for word in ("marzipan", "4471", "each spring") if word in all_in(requests)] == []


@pytest.mark.parametrize("compressed_before", [False, True])
@pytest.mark.parametrize("compressor", ["ledger", "hand-over", "summary", "briefing", "no memory in the graph"])
@pytest.mark.parametrize("how", ["written", "recalled", "searched"])
@pytest.mark.slow
async def test_not_in_the_view_a_note_or_recall(project, how, compressor, compressed_before):
    writer = ScriptedModel(lambda request: "Door: marzipan, ZX-4471." if "4471" in all_in([request]) else "Pages read.")
    chosen = {"hand-over": HandOver(), "summary": WholeHistory(), "briefing": Briefing()}.get(compressor, Ledger())
    base = single_run_with_history_compression(None, chosen, writer)
    if how != "written":
        await project.memory.write("fact", TEXT)
    task, first = {
        "written": (f"Remember this. {TEXT}", [call("memory_write", type="fact", content=TEXT)]),
        "recalled": ("How does the staging door open?", []),
        "searched": ("Hello", [call("search_events", query="staging door")]),
    }[how]
    agent = project.agent([*first, *READS * compressed_before, f"Noted: {TEXT}"], [read], base=base, window=6_000)
    await agent.run(task, session="s")
    assert "marzipan" in all_in(agent.model.requests)
    await project.memory.forget((await project.memory.entries())[0].id)

    writer.requests.clear()
    recalls = [call("recall", query="staging door code"), *(call("recall", handle=f"m{n}") for n in range(1, 7))]
    agent = project.agent([*READS, *recalls, "done"], [read], base=base, window=6_000)
    if compressor == "no memory in the graph":
        agent = Agent(agent.model, [read], store=project.store)
    result = await agent.run("Read on", session="s")
    assert any(event.type == "compression" for event in result.events)
    assert_gone([*agent.model.requests, *writer.requests])


async def test_not_through_a_fork_or_another_sessions_search(project):
    await project.agent([call("memory_write", type="fact", content=TEXT), f"Noted: {TEXT}"]).run(TEXT, session="s")
    await project.memory.forget((await project.memory.entries())[0].id)
    agent = project.agent([call("search_events", query="staging door"), "no", "no"])
    assert "[forgotten]" in results_in((await agent.run("Hello")).messages)[0]
    await agent.run("Hello", session=await agent.fork("s"))
    assert_gone(agent.model.requests)


async def test_a_file_and_the_request_in_hand_stay_as_they_are(project):
    project.put("door.txt", TEXT)
    script = [call("read_file", path="door.txt"), call("memory_write", type="fact", content=TEXT), "ok", "ok"]
    agent = project.agent(script)
    await agent.run("Learn door.txt", session="s")
    await project.memory.forget((await project.memory.entries())[0].id)
    result = await agent.run(f"Is this right? {TEXT}", session="s")
    assert [message.role for message in result.messages if TEXT in str(message)] == ["tool", "user"]


async def test_the_users_own_words_stay_and_a_quote_in_a_call_goes(project):
    asked = "Keep ZX-4471 in the safe each spring."
    script = [call("memory_write", type="fact", content=TEXT), call("search_events", query=TEXT), "ok", "ok"]
    agent = project.agent(script)
    await agent.run(asked, session="s")
    await project.memory.forget((await project.memory.entries())[0].id)
    result = await agent.run("Go on", session="s")
    assert (result.messages[0].content, "marzipan" in all_in(agent.model.requests[-1:])) == (asked, False)


async def test_not_in_passages_that_were_recalled_for_a_request(project):
    base = single_run_with_history_compression(messages_over(6), lambda exchanges: [])
    base.insert(RecallRelevant(), before="call_llm")
    entry = await project.memory.write("fact", TEXT)
    agent = project.agent(["Hello.", "It is ZX-4471.", *["Ok."] * 7], base=base)
    for text in ("Hi.", "What is the code of the staging door?", *"abcd", "The code again?"):
        await agent.run(text, session="s")
    assert any("<passage>" in each.content and "4471" in each.content for each in agent.model.requests[-1].messages)
    await project.memory.forget(entry.id)

    left, peeking = [], agent.strategy
    peeking.insert(lambda ctx, value: left.extend(ctx.originals.values()) or value, before="call_llm", name="peek")
    await agent.replace(strategy=peeking).run("Bye.", session="s")
    assert "4471" not in str(left)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The API listens on port 8080.", "The API listens on port 8080. It needs TLS."),
        ("The API listens on port 8080.", "The API listens on port 9090."),
        ("The API listens on port 8080. It needs TLS.", "The API listens on port 8080."),
        ("Deploy on Fridays.", "Never deploy on Fridays."),
    ],
)
async def test_a_correction_keeps_the_words_that_it_shares_with_the_old_entry(project, old, new):
    await project.agent([call("memory_write", type="fact", content=old), f"Noted: {old}"]).run("Hi", session="s")
    [entry] = await project.memory.entries()
    agent = project.agent([call("memory_write", type="fact", content=new, replaces=entry.id), f"Noted: {new}", "ok"])
    await agent.run("That has changed", session="s")
    await agent.run("Go on", session="s")
    replies = [message for message in agent.model.requests[-1].messages if message.role == "assistant"]
    said = [reply.content or reply.tool_calls[0].arguments["content"] for reply in replies]
    assert said == ["[forgotten]", "Noted: [forgotten].", new, f"Noted: {new}"]

    found = await project.agent([call("search_events", query="Noted"), "ok"]).run("Hello")
    assert f"Noted: {new}" in results_in(found.messages)[0]
