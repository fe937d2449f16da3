import asyncio

import pytest

from strategraph import Agent, LimitExceededError, SessionError, tool
from strategraph.compression import messages_over
from strategraph.experiments import load_transcripts
from strategraph.nodes import Approve, ExecuteTool
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.stores.helpers import outsider
from tests.support.agents import assert_valid, read, results_in, text_of
from tests.support.compressing import TASK, compressing


def continuing(agent, *script, tools=(read,)):
    model = ScriptedModel(script)
    return Agent(model, tools, system_prompt="You are careful.", strategy=single_run(), store=agent.store)


async def test_a_fork_at_any_exchange_continues_from_what_the_model_saw_then():
    script = [*([call("read", i=i), call("read", i=-i)] for i in range(5)), "Done."]
    agent = compressing(script, lambda exchanges: ["a note"], trigger=messages_over(9))
    await agent.run(TASK, session="s")
    before = await agent.store.read("s")
    assert any(event.type == "compression" for event in before)
    for turn, request in enumerate(agent.model.requests):
        # Any message of the exchange names the same boundary.
        for message in request.messages[-3:] if turn else request.messages[-1:]:
            other = continuing(agent, "Another end.")
            result = await other.resume(await agent.fork("s", message.handle))
            assert other.model.requests[0].messages == request.messages
            assert (result.output, result.usage.calls) == ("Another end.", 1)
    assert await agent.store.read("s") == before


async def test_a_fork_of_an_answered_or_stopped_session():
    agent = Agent(ScriptedModel(["a", call("read", i=1)]), [read], strategy=single_run(), max_steps=1)
    await agent.run("1", session="s")
    assert await agent.fork("s", name="t") == "t"
    with pytest.raises(SessionError, match="has been answered"):
        await agent.resume("t")
    with pytest.raises(LimitExceededError):
        await agent.run("2", session="s")
    other = continuing(agent, "b")
    await other.resume(await agent.fork("s"))
    assert text_of(other.model.requests[0]).endswith("1\na\n2")
    for arguments, message in [
        (("s", "m4"), "no results yet"),
        (("s", 99), "no such message"),
        (("s", "x"), "not a message"),
        (("z",), "no session"),
    ]:
        with pytest.raises(SessionError, match=message):
            await agent.fork(*arguments)
    with pytest.raises(SessionError, match="already a session"):
        await agent.fork("s", name="t")


class Shop:
    def __init__(self):
        self.booked, self.cancelled, self.refuse = [], [], set()

    async def cancel(self, seat, result):
        if seat in self.refuse:
            raise OSError("line busy")
        self.cancelled.append((seat, result))

    @tool(undo=cancel)
    def book(self, seat: int, note: str = ""):
        if seat < 0:
            raise ValueError("no such seat")
        self.booked.append(seat)
        return f"ticket {seat}"


async def booked(tmp_path):
    shop = Shop()
    script = [
        call("book", seat=1),
        [call("book", seat=2), call("read", i=1)],
        call("book", seat=-1),
        call("book", seat="3"),
    ]
    agent = Agent(ScriptedModel([*script, "Done."]), [shop.book, read], store=tmp_path / "a.db")
    await agent.run("Book.", session="s")
    return shop, agent


async def test_a_rollback_undoes_later_calls_in_reverse_and_says_what_it_could_not(tmp_path):
    shop, agent = await booked(tmp_path)
    report = await agent.roll_back("s", to="m2")
    assert shop.cancelled == [(3, "ticket 3"), (2, "ticket 2")]
    assert [each.arguments for each in report.undone] == [{"seat": "3"}, {"seat": 2}]
    assert [(each.name, why[:9]) for each, why in report.not_undone] == [("book", "it failed"), ("read", "its tool ")]

    later = Agent(
        ScriptedModel([call("recall", query="ticket 3"), call("book", seat=4), "Again."]),
        [shop.book],
        store=tmp_path / "a.db",
    )
    result = await later.resume("s")
    assert_valid(result.messages)
    assert [text[:8] for text in results_in(result.messages)] == ["ticket 1", "No match", "ticket 4"]
    assert len({event.data["id"] for event in await agent.store.read("s") if event.type == "message"}) == 16
    assert "ticket 2" not in text_of(load_transcripts(result)[0])
    assert "ticket 4" in trace(await agent.store.read("s"))

    await later.roll_back("s", to=1)
    assert [seat for seat, _ in shop.cancelled] == [3, 2, 4, 1]
    other = continuing(agent, "End.")
    await other.resume(await agent.fork("s"))
    assert text_of(other.model.requests[0]) == "You are careful.\nBook."


async def test_an_undo_that_fails_blocks_the_session_and_a_retry_undoes_nothing_twice(tmp_path):
    shop, agent = await booked(tmp_path)
    shop.refuse = {2}
    with pytest.raises(SessionError, match="OSError: line busy"):
        await agent.roll_back("s", to="m1")
    for going_on in (lambda: agent.run("more", session="s"), lambda: agent.resume("s")):
        with pytest.raises(SessionError, match="half rolled back"):
            await going_on()
    with pytest.raises(SessionError, match="at least as far"):
        await agent.roll_back("s", to="m10")
    shop.refuse = set()
    assert len((await agent.roll_back("s", to="m1")).undone) == 3
    assert [seat for seat, _ in shop.cancelled] == [3, 2, 1]


async def test_an_undo_gets_the_result_without_the_approvers_note():
    shop, strategy = Shop(), single_run()
    strategy.insert(Approve(), before="execute_tool")
    agent = Agent(ScriptedModel([call("book", seat=1), "Done."]), [shop.book], strategy=strategy)
    await agent.run("Book.", session="s")
    await agent.resume("s", Approve.edit({"seat": 8}, "by the window"))
    await agent.roll_back("s", "m1")
    assert shop.cancelled == [(8, "ticket 8")]


async def test_a_node_that_is_tried_again_after_an_error_runs_no_tool_twice():
    async def fragile(ctx, reply):
        results = await ExecuteTool()(ctx, reply)
        return results if ctx.error else 1 / 0

    shop, strategy = Shop(), single_run()
    strategy.replace("execute_tool", fragile)
    strategy.edge("execute_tool", "execute_tool", on_error=ZeroDivisionError)
    await Agent(
        ScriptedModel([call("book", seat=1), call("book", seat=2), "Done."]), [shop.book], strategy=strategy
    ).run("Go")
    assert shop.booked == [1, 2]


@pytest.mark.parametrize("order", ["s t u", "t s u", "u t s"])
async def test_a_call_shared_with_forks_is_undone_once_in_any_order(tmp_path, order):
    shop, agent = await booked(tmp_path)
    await agent.fork(await agent.fork("s", name="t"), name="u")
    for name in order.split():
        other = Agent(ScriptedModel([]), [shop.book], store=tmp_path / "a.db")
        report = await other.roll_back(name, to="m1")
        assert [int(each.arguments["seat"]) for each in report.undone] == [3, 2, 1]
        await other.store.delete(name)
    assert [seat for seat, _ in shop.cancelled] == [3, 2, 1]


async def test_forks_rolled_back_at_once_undo_shared_calls_once_and_their_own_each():
    shop = Shop()
    script = [call("book", seat=1), "Done.", *[call("book", seat=2), "Done."] * 2]
    agent = Agent(ScriptedModel(script), [shop.book])
    await agent.run("Book.", session="s")
    await agent.fork("s", name="t")
    for name in "st":
        await agent.run("One more.", session=name)
    reports = await asyncio.gather(*(agent.roll_back(name, to="m1") for name in "st"))
    assert [len(report.undone) for report in reports] == [2, 2]
    assert sorted(seat for seat, _ in shop.cancelled) == [1, 2, 2]


async def test_a_fork_takes_up_an_undo_that_failed_in_the_original(tmp_path):
    shop, agent = await booked(tmp_path)
    await agent.fork("s", name="t")
    shop.refuse = {2}
    with pytest.raises(SessionError, match="line busy"):
        await agent.roll_back("s", to="m1")
    shop.refuse = set()
    for name in "ts":
        assert len((await agent.roll_back(name, to="m1")).undone) == 3
    assert [seat for seat, _ in shop.cancelled] == [3, 2, 1]


async def test_an_undo_that_was_interrupted_is_not_tried_by_a_fork():
    begun = asyncio.Queue()

    async def refund():
        begun.put_nowait("refund")
        if not rolling.cancelled():
            await asyncio.Event().wait()

    agent = Agent(ScriptedModel([call("pay"), "Done."]), [tool(lambda: "paid", name="pay", undo=refund)])
    await agent.run("Pay.", session="s")
    await agent.fork("s", name="t")
    rolling = asyncio.create_task(agent.roll_back("s", to="m1"))
    await begun.get()
    rolling.cancel()
    await asyncio.wait([rolling])
    report = await agent.roll_back("t", to="m1")
    assert [why for _, why in report.not_undone] == ["its undo was interrupted, with the outcome unknown"]
    assert begun.empty()


async def test_a_fork_sees_an_undo_that_only_the_originals_log_records(tmp_path):
    shop, agent = await booked(tmp_path)
    await agent.fork("s", name="t")
    await agent.roll_back("s", to="m1")
    with outsider(tmp_path / "a.db") as db:  # As version 0.1 left it.
        db.execute("DELETE FROM entries")
    assert len((await agent.roll_back("t", to="m1")).undone) == 3
    assert [seat for seat, _ in shop.cancelled] == [3, 2, 1]
