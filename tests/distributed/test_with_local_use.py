"""Workers' sessions that local agents, tidying and the command line also touch."""

import asyncio
import shlex

import pytest
from pydantic import BaseModel

from strategraph import Agent, Context, SessionError, StoreError
from strategraph.distributed import Client
from strategraph.memory import Memory
from strategraph.memory.lifecycle import Tidying, tidy
from strategraph.strategies import with_memory
from strategraph.testing import ScriptedModel, call
from tests.distributed.served import asking, echo
from tests.distributed.temporal import own_environment
from tests.support.agents import chain, python

pytestmark = pytest.mark.services


async def trim(fleet, session, keep):
    report = Tidying()
    await tidy(fleet.client.store, session, keep, None, report)
    return report


async def command(*arguments):
    return await asyncio.to_thread(python, "-m", "strategraph", *arguments, env=own_environment())


async def test_a_task_that_was_passed_over_can_be_submitted_again(fleet):
    local = asking(1).replace(store=fleet.store)
    await local.run(session="s")
    await fleet.client.cancel("s")
    await fleet.client.submit("one", session="s")
    await local.abandon("s")
    await fleet.client.submit("one", session="s")
    async with fleet.worker(echo()):
        assert (await fleet.client.result("s")).output == "heard one"


async def test_a_trimmed_run_stays_on_its_task_queue(fleet):
    async with fleet.worker(asking(1)):
        await fleet.client.submit(session="s")
        question = (await fleet.client.result("s")).question
        while (await trim(fleet, "s", 2)).skipped:  # The worker may still have its claim.
            await asyncio.sleep(0.05)
        assert not await fleet.events("s", "requested")
        await Client(fleet.store, temporal=fleet.address).answer("s", 1, question=question.id)
        assert (await fleet.client.result("s")).output == [1]


async def test_a_turn_cancelled_in_the_queue_does_not_pass_for_the_one_before(fleet):
    await echo().replace(store=fleet.store).run("one", session="s")
    await fleet.client.submit("two", session="s")
    await fleet.client.cancel("s")
    assert (await trim(fleet, "s", 6)).events_deleted
    assert (await fleet.client.result("s")).status == "cancelled"
    with pytest.raises(SessionError, match="Submit it again"):
        await fleet.client.resume("s")


async def test_neither_tidying_nor_a_local_run_loses_a_queued_task(fleet):
    await echo().replace(store=fleet.store).run("one", session="s")
    await fleet.client.submit("two", session="s")
    assert (await Memory(fleet.store).gc("s", keep_events=2)).skipped == ["s"]
    with pytest.raises(SessionError, match="waiting for a worker"):
        await echo().replace(store=fleet.store).run("three", session="s")
    async with fleet.worker(echo()):
        assert (await fleet.client.result("s")).output == "heard two"


async def test_a_step_that_defeats_every_worker_ends_the_run(fleet, monkeypatch):
    monkeypatch.setattr("strategraph.distributed.attempt._MOST_TAKEOVERS", 2)
    tries = []

    def look_up(ctx: Context, task):
        tries.append(task)
        if len(tries) <= 4:
            raise StoreError("Another store is missing.")
        return "found"

    async with fleet.worker(Agent(ScriptedModel([]), strategy=chain(look_up))):
        await fleet.client.submit(session="s")
        with pytest.raises(SessionError, match="none got past the node 'look_up'"):
            await fleet.client.result("s")
        assert len(tries) == 3
        await fleet.client.resume("s")
        assert (await fleet.client.result("s")).output == "found"


class Port(BaseModel):
    number: int


async def test_deps_memory_and_typed_output_on_postgres(fleet, postgres_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def port(ctx: Context) -> int:
        return ctx.deps

    script = [call("port"), call("memory_write", type="fact", content="The port is 81"), *['{"number": 81}'] * 2]
    agent = Agent(ScriptedModel(script), [port], strategy=with_memory(), output=Port, deps=81)
    client = Client(postgres_url, temporal=fleet.address, task_queue=fleet.queue)
    async with fleet.worker(agent, store=postgres_url):
        result = await client.result(await client.submit("Which port?"), output=Port)
    assert result.output == Port(number=81)
    assert "81" in [message.content for message in result.messages]
    assert [entry.content for entry in await Memory(postgres_url).entries()] == ["The port is 81"]


async def test_a_copied_pause_is_answered_and_suggested_commands_work_as_shown(fleet, tmp_path):
    failures = [ValueError("once")]

    def ask(ctx: Context, task):
        answers = ctx.ask("First?"), ctx.ask("Second?")
        if failures:
            raise failures.pop()
        return " ".join(answers)

    agent, name = Agent(ScriptedModel([]), strategy=chain(ask), store=tmp_path / "local.db"), "my job"
    question = (await agent.run(session=name)).question
    assert (await command("sessions", "copy", str(tmp_path / "local.db"), fleet.store)).returncode == 0
    reach = ["--store", fleet.store, "--temporal", fleet.address]
    async with fleet.worker(agent):
        await command("client", "answer", name, "a", "--question", str(question.id), *reach, *fleet.options)
        for lead in ("To answer: strategraph", "To go on: strategraph"):
            await asyncio.wait_for(asyncio.gather(fleet.client.result(name), return_exceptions=True), 20)
            shown = (await command("client", "result", name, *reach)).stderr
            assert (await command(*shlex.split(shown.partition(lead)[2].splitlines()[0]))).returncode == 0
        assert (await fleet.client.result(name)).output == "a TEXT"
