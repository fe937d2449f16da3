import asyncio
import base64
import dataclasses
import json
import re
import signal

import pytest
from pydantic import BaseModel

from strategraph import (
    START,
    Agent,
    ConfigurationError,
    Context,
    LimitExceededError,
    ModelError,
    SessionError,
    StoreError,
    Usage,
)
from strategraph.distributed import Client, serve
from strategraph.experiments import Experiment
from strategraph.log.journal import OUTCOME_UNKNOWN
from strategraph.stores.sqlite import SQLiteStore
from strategraph.strategies import handoffs, single_run
from strategraph.testing import ScriptedModel, call
from tests.distributed.fleet import until
from tests.distributed.served import asking, echo
from tests.distributed.temporal import own_environment, worker_process
from tests.distributed.tls_proxy import tls_proxy
from tests.support.agents import chain, python, results_in
from tests.viz.test_trace import data_of

pytestmark = pytest.mark.services


class Gate:
    """A tool that waits to be let through, and an agent that calls it."""

    def __init__(self):
        self.calls, self.open = [], asyncio.Event()

    async def work(self, number: int) -> str:
        self.calls.append(number)
        await self.open.wait()
        return f"did {number}"

    def agent(self, rounds=2, together=1, **settings):
        def script(request):
            done = len(results_in(request.messages))
            return [call("work", number=done + n) for n in range(together)] if done < rounds * together else "done"

        return Agent(ScriptedModel(script), [self.work], **{"strategy": single_run(), **settings})


async def history_text(fleet, session):
    text = (await (await fleet.workflow(session)).fetch_history()).to_json()
    return text + "".join(base64.b64decode(data).decode() for data in re.findall(r'"data": "([^"]*)"', text))


async def test_one_run_however_often_it_is_submitted_and_then_another_turn(fleet):
    client = fleet.client
    await asyncio.gather(*(client.submit("one", session="s") for _ in range(8)))
    with pytest.raises(SessionError, match="unfinished run of another task"):
        await client.submit("two", session="s")
    async with fleet.worker(echo()):
        assert [event async for event in client.watch("s")] == await fleet.events("s")
        assert (await client.result("s")).output == "heard one"
        for task, key in [("two", None), ("one", None), ("two", "again"), ("two", "again")]:
            await client.submit(task, session="s", key=key)
            result = await client.result("s")
        with pytest.raises(SessionError, match="Use a new key"):
            await client.submit("three", session="s", key="again")
    assert [message.content for message in result.messages if message.role == "user"] == ["one", "two", "one", "two"]
    assert [run["status"] for run in data_of(await fleet.events("s"))["runs"]] == ["finished"] * 4


async def test_the_same_words_after_a_run_has_ended_are_a_new_turn(fleet):
    client, answers = fleet.client, []
    async with fleet.worker(Agent(ScriptedModel(["1", "2", "3", "4", ModelError("down"), "6"]))):
        for task in ("Book it.", "yes", "And a car?", "yes"):
            await client.submit(task, session="s")
            answers.append((await client.result("s")).output)
        await client.submit("yes", session="s")
        with pytest.raises(ModelError, match="down"):
            await client.result("s")
        await client.submit("yes", session="s")
        answers.append((await client.result("s")).output)
    assert answers == ["1", "2", "3", "4", "6"]


async def test_only_the_task_under_way_is_repeated_for_nothing(fleet):
    client = fleet.client
    async with fleet.worker(echo()):
        await client.submit("earlier", session="s")
        await client.result("s")
    async with fleet.worker(asking(1)):
        await client.submit("now", session="s")
        question = (await client.result("s")).question
    for go_on in (lambda: client.answer("s", 1, question=question), lambda: client.cancel("s")):
        before = await fleet.events("s")
        await client.submit("now", session="s")  # Paused, and then with its answer queued.
        with pytest.raises(SessionError, match="unfinished run of another task"):
            await client.submit("earlier", session="s")
        assert await fleet.events("s") == before
        await go_on()
    gate = Gate()
    async with fleet.worker(gate.agent(rounds=1)):
        await client.submit("now", session="s")
        await until(lambda: gate.calls)
        await client.submit("now", session="s")
        gate.open.set()
        assert (await client.result("s")).output == "done"
    assert len(await fleet.events("s", "run_started")) == 3


async def test_an_experiment_runs_each_repeat_of_a_task(fleet):
    async with fleet.worker(Agent(ScriptedModel(["a", "b", "c"]))):
        results = await Experiment(["yes"], {"workers": fleet.client}, score=lambda *_: True, repeats=3).run()
    assert sorted(trial.output for trial in results.trials) == ["a", "b", "c"]


async def test_a_crash_between_the_store_and_temporal_is_mended_by_submitting_again(fleet, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Client, "_notify", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await fleet.client.submit("one", session="s")
    async with fleet.worker(echo()):
        await fleet.client.submit("one", session="s")
        assert await fleet.workflow_ends("s") == "finished"
    assert len(await fleet.events("s", "requested", "run_started")) == 2


async def test_temporal_sees_only_ids_and_the_log_only_what_nodes_left(fleet):
    def redact(ctx: Context, task):
        return f"{len(task)} characters, {ctx.ask('private question')}"

    strategy = single_run()
    strategy.insert(redact, after=START)
    client = fleet.client
    async with fleet.worker(Agent(ScriptedModel([ModelError("private error"), "private output"]), strategy=strategy)):
        await client.submit("secret12" * 625_000, session="s")
        await client.answer("s", "private answer", question=(await client.result("s")).question.id)
        with pytest.raises(ModelError, match="private error") as failure:
            await client.result("s")
        assert failure.value.result.status == await fleet.workflow_ends("s") == "failed"
        seen = await history_text(fleet, "s")
        await client.resume("s")
        result = await client.result("s")
        await fleet.workflow_ends("s")
    seen += await history_text(fleet, "s")
    assert (result.output, result.messages[0].content) == ("private output", "5000000 characters, private answer")
    assert '"paused"' in seen
    assert len(seen) < 100_000
    assert not re.search("private|secret12", seen)
    assert "secret12" not in repr(await fleet.events("s"))
    assert await client.store.read_scratch("s") == {}


async def test_pauses_hold_no_worker_and_history_stays_bounded(fleet):
    client = fleet.client
    async with fleet.worker(asking(22), concurrency=1):
        await client.submit(session="idle")
        await client.result("idle")
        await client.submit(session="s")
        for number in range(22):
            question = (await client.result("s")).question
            await client.answer("s", number, question=question.id)
        assert (await client.result("s")).output == list(range(22))
        await fleet.workflow_ends("s")
    events = (await (await fleet.workflow("s")).fetch_history()).events
    assert events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(events) < 250


async def test_an_answer_goes_only_to_its_question(fleet):
    client = fleet.client
    async with fleet.worker(asking(2)):
        await client.submit(session="s")
        first = (await client.result("s")).question
        await asyncio.gather(*(client.answer("s", 1, question=first.id) for _ in range(3)))
        second = (await client.result("s")).question
        await client.answer("s", 1, question=first.id)
        assert (await client.result("s")).question.id == second.id
        with pytest.raises(SessionError, match="different answer"):
            await client.answer("s", 2, question=first.id)
        with pytest.raises(SessionError, match="another question"):
            await client.answer("s", 2, question=1)
        await client.answer("s", "many", question=second.id)
        with pytest.raises(ConfigurationError, match="will not do") as refusal:
            await client.result("s")
        await client.answer("s", 2, question=refusal.value.result.question.id)
        assert (await client.result("s")).output == [1, 2]


async def test_cancelling_a_queued_and_a_paused_run(fleet):
    client = fleet.client
    await client.submit(session="queued")
    with pytest.raises(SessionError, match="waiting for a worker"):
        await Agent(ScriptedModel([]), store=fleet.store).resume("queued")
    await client.cancel("queued")
    assert (await client.result("queued")).status == "cancelled"
    async with fleet.worker(asking(1)):
        await client.submit(session="paused")
        await client.result("paused")
        await client.cancel("paused")
        assert (await client.result("paused")).status == "cancelled"
        await fleet.workflow_ends("paused")
    assert not await fleet.events("queued", "run_started")


async def test_cancelling_a_running_run_which_can_be_resumed(fleet):
    client, gate = fleet.client, Gate()
    async with fleet.worker(gate.agent()):
        await client.submit("go", session="s")
        await until(lambda: gate.calls)
        await client.cancel("s")
        assert (await client.result("s")).status == "cancelled"
        gate.open.set()
        await client.resume("s")
        assert results_in((await client.result("s")).messages) == [OUTCOME_UNKNOWN, "did 1"]
    assert gate.calls == [0, 1]


async def interrupted(fleet, gate, agent, **settings):
    async with fleet.worker(agent, **settings) as stop:
        await fleet.client.submit("go", session="s")
        await until(lambda: gate.calls)
        stop.set()
        if settings.get("grace_period") != 0:
            gate.open.set()
    gate.open.set()
    assert not await fleet.events("s", "run_ended")


@pytest.mark.parametrize("nested", [False, True])
async def test_a_drain_hands_over_without_losing_a_result(fleet, nested):
    gate = Gate()
    agent = gate.agent(together=2)
    if nested:
        model = ScriptedModel(lambda request: "done" if results_in(request.messages) else call("inner", task="go"))
        agent = Agent(model, [agent.as_tool(name="inner", description="Works.")])
    await interrupted(fleet, gate, agent)
    assert len(gate.calls) <= 2
    async with fleet.worker(agent):
        assert (await fleet.client.result("s")).output == "done"
    assert sorted(gate.calls) == [0, 1, 2, 3]
    assert OUTCOME_UNKNOWN not in repr(await fleet.events("s"))


async def test_a_tool_that_outlasts_the_grace_period_is_not_run_again(fleet):
    gate = Gate()
    await interrupted(fleet, gate, gate.agent(), grace_period=0)
    async with fleet.worker(gate.agent()):
        assert results_in((await fleet.client.result("s")).messages) == [OUTCOME_UNKNOWN, "did 1"]


async def test_limits_count_across_workers_and_afresh_after_resume(fleet):
    gate = Gate()
    agent = gate.agent(max_steps=4)
    await interrupted(fleet, gate, agent)
    async with fleet.worker(agent):
        with pytest.raises(LimitExceededError) as stopped:
            await fleet.client.result("s")
        assert (stopped.value.limit, len(stopped.value.result.path)) == ("max_steps", 4)
        await fleet.client.resume("s")
        assert (await fleet.client.result("s")).output == "done"


async def test_max_seconds_counts_across_workers_and_afresh_after_resume(fleet):
    gate = Gate()
    await interrupted(fleet, gate, gate.agent())
    await asyncio.sleep(3)
    async with fleet.worker(gate.agent(max_seconds=3)):
        with pytest.raises(LimitExceededError, match="max_seconds"):
            await fleet.client.result("s")
        await fleet.client.resume("s")
        assert (await fleet.client.result("s")).output == "done"


async def test_a_sub_agents_limits_count_across_workers(fleet):
    gate = Gate()
    helper = gate.agent(rounds=9, max_steps=4).as_tool(name="helper", description="Helps.")
    model = ScriptedModel(lambda request: "done" if results_in(request.messages) else call("helper", task="work"))
    await interrupted(fleet, gate, Agent(model, [helper]), grace_period=0)
    async with fleet.worker(Agent(model, [helper])):
        result = await fleet.client.result("s")
    assert "reached its max_steps" in results_in(result.messages)[0]
    assert sum(e.type == "step" and e.data["node"] != START for e in result.events if e.scope) == 4


async def test_a_changed_graph_is_refused_until_allowed(fleet):
    gate, changed = Gate(), single_run()
    changed.insert(lambda ctx, value: value, after=START, name="added")
    await interrupted(fleet, gate, gate.agent())
    steps = await fleet.events("s", "step")
    async with fleet.worker(gate.agent(strategy=changed)):
        for allowed in (False, True):
            with pytest.raises(SessionError, match="strategy has changed"):
                await fleet.client.result("s")
            assert await fleet.events("s", "step") == steps
            await fleet.client.resume("s", allow_changed_graph=allowed)
        assert results_in((await fleet.client.result("s")).messages) == ["did 0", "did 1"]


async def test_a_worker_that_lost_its_session_writes_nothing_and_starts_no_tool(fleet):
    from strategraph.distributed.attempt import Attempt, HeldSession

    def attempt(gate, lease):
        session = HeldSession("s", SQLiteStore(fleet.store), lambda: False)
        return asyncio.create_task(Attempt(gate.agent(), session, fleet.queue, lease).advance(0))

    await fleet.client.submit("go", session="s")
    old, new, late = Gate(), Gate(), Gate()
    loser = attempt(old, 1)
    await until(lambda: old.calls)
    winner = attempt(new, 3)  # Although the loser still holds the claim.
    await until(lambda: new.calls)
    log = await fleet.events("s")
    old.open.set()
    for stale in (loser, attempt(late, 2)):
        with pytest.raises(SessionError, match="Another writer"):
            await stale
    assert await fleet.events("s") == log
    new.open.set()
    assert await winner == "finished"
    assert (old.calls, new.calls, late.calls) == ([0], [1], [])


async def test_a_worker_takes_the_claim_once_the_one_that_it_replaced_lets_go(fleet):
    gate, store = Gate(), SQLiteStore(fleet.store)

    async def is_claimed():
        try:
            async with store.claim("s"):
                return False
        except SessionError:
            return True

    async with fleet.worker(gate.agent(), grace_period=0):
        async with store.claim("s"):
            await fleet.client.submit("go", session="s")
            await until(lambda: gate.calls)
        await until(is_claimed, 20)
        with pytest.raises(SessionError, match="busy"):
            await store.delete("s")
        gate.open.set()
        assert results_in((await fleet.client.result("s")).messages) == ["did 0", "did 1"]
    assert not await is_claimed()


async def test_a_second_signal_of_the_other_kind_ends_a_drain(fleet, tmp_path):
    (tmp_path / "hold-0").touch()
    options, log = [*fleet.options, "--store", fleet.store], tmp_path / "log"
    with worker_process("tests.distributed.served:plain", log, *options, EFFECTS=tmp_path) as worker:
        await fleet.client.submit("job")
        await until((tmp_path / "effects").exists)
        worker.send_signal(signal.SIGINT)
        await until(lambda: "worker draining" in log.read_text())
        worker.terminate()
        assert worker.wait(15) == -signal.SIGTERM


async def test_store_errors_are_retried_even_if_the_write_went_through(fleet):
    class Flaky(SQLiteStore):
        failures = ("read", "before", "after")

        def fail(self, when):
            if self.failures[:1] == (when,):
                self.failures = self.failures[1:]
                raise StoreError("private outage")

        async def read_scratch(self, session):
            self.fail("read")
            return await super().read_scratch(session)

        async def append(self, session, expected_seq, events, scratch=None):
            finishing = events[0].type == "tool_finished"
            self.fail(finishing and "before")
            await super().append(session, expected_seq, events, scratch)
            self.fail(finishing and "after")

    gate, store = Gate(), Flaky(fleet.store)
    gate.open.set()
    async with fleet.worker(gate.agent(), store=store):
        await fleet.client.submit("go", session="s")
        assert results_in((await fleet.client.result("s")).messages) == ["did 0", "did 1"]
        await fleet.workflow_ends("s")
    assert not store.failures
    assert not await fleet.events("s", "run_resumed")
    seen = await history_text(fleet, "s")
    assert "StoreError" in seen
    assert "private" not in seen


class Order(BaseModel):
    size: int


async def test_typed_tasks_and_outputs(fleet):
    class Unknown(BaseModel):
        pass

    def double(ctx: Context, order: Order) -> Order:
        return Order(size=order.size * 2)

    client = fleet.client
    async with fleet.worker(Agent(ScriptedModel([]), strategy=chain(double))):
        await client.submit(Unknown(), session="s")
        with pytest.raises(SessionError, match="no annotation"):
            await client.result("s")
        await client.submit(Order(size=2), session="s")
        assert (await client.result("s", output=Order)).output == Order(size=4)
        assert (await client.result("s")).output == {"size": 4}


async def test_wrong_settings_are_explained(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr("strategraph.distributed.client._SECONDS_BETWEEN_CHECKS", 0.1)
    async with fleet.worker(echo(), store=tmp_path / "another.db"):
        await fleet.client.submit("one", session="s")
        with pytest.raises(SessionError, match="workers cannot find"):
            await fleet.client.result("s")
    with pytest.raises(ConfigurationError, match="nowhere"):
        await serve(echo(), store=fleet.store, temporal=fleet.address, namespace="nowhere")
    with pytest.raises(ConfigurationError, match="host:port") as error:
        await Client(fleet.store, temporal=f"user:hunter2@{fleet.address}").submit("one")
    assert "hunter2" not in str(error.value)


async def test_tls_and_the_api_key_reach_temporal(fleet, tmp_path, monkeypatch):
    async with tls_proxy(fleet.address, tmp_path) as proxy:
        monkeypatch.setenv("TEMPORAL_ADDRESS", proxy.address)
        monkeypatch.setenv("TEMPORAL_API_KEY", "ZZZZZZZZ")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(proxy.certificate))
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "wrong.test")
        client = Client(fleet.store, task_queue=fleet.queue)
        with pytest.raises(ConfigurationError, match="Cannot connect") as error:
            await client.submit("one", session="s")
        assert not await fleet.events("s")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "localhost")
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", str(proxy.certificate))
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(proxy.key))
        async with fleet.worker(echo(), temporal=None):
            assert (await client.result(await client.submit("one"))).output == "heard one"
    assert "ZZZZZZZZ" not in f"{error.value} {client!r}"
    assert proxy.saw_bearer_of_zs()


async def test_an_experiment_fans_out_and_its_cap_cancels_trials(fleet):
    class Priced(ScriptedModel):
        async def send(self, request):
            await asyncio.sleep(0.05)
            return dataclasses.replace(await super().send(request), usage=Usage(10, 1, cost=1.0, calls=1))

    def again() -> str:
        return "again"

    model = Priced(lambda request: call("again") if request.messages[0].content == "endless" else "done")
    async with fleet.worker(Agent(model, [again], strategy=single_run())):
        variants = {"remote": fleet.client, "local": echo()}
        results = await Experiment(["a", "b"], variants, lambda task, result: result.output == "done").run()
        assert [variant.success for variant in results.variants.values()] == [1, 0]
        assert results.spent.cost == 2
        capped = await Experiment(["endless"] * 3, {"r": fleet.client}, lambda *_: 1, max_cost=3, concurrency=2).run()
    assert (capped.stopped_by, capped.remaining) == ("max_cost", 3)
    logs = [await fleet.events(last.session, "model_call") for last in await fleet.client.store.last_events()]
    assert capped.spent.cost + 2 == sum(map(len, logs))


async def test_the_command_line_with_a_drain_on_sigterm(fleet, tmp_path):
    environment = {"EFFECTS": tmp_path, "STRATEGRAPH_STORE": fleet.store, "STRATEGRAPH_TASK_QUEUE": fleet.queue}
    environment |= {"TEMPORAL_ADDRESS": fleet.address}

    def client(*arguments):
        return python("-m", "strategraph", "client", *arguments, env=own_environment(**environment))

    def worker():
        target = "tests.distributed.served:guarded"
        return worker_process(target, tmp_path / "log", "--heartbeat-timeout", 2, **environment)

    (tmp_path / "hold-0").touch()
    with worker() as first:
        assert client("submit", "job", "--session", "s").stdout == "s\n"
        paused = client("watch", "s")
        assert paused.returncode == 3
        assert client("answer", "s", "yes", "--question", paused.stderr.split()[-1]).returncode == 0
        await until((tmp_path / "effects").exists)
        first.send_signal(signal.SIGTERM)
        with worker():
            await asyncio.sleep(3)  # Longer than the time-out: a draining worker must keep its heartbeat up.
            (tmp_path / "hold-0").unlink()
            assert first.wait(60) == 0
            assert client("result", "s").stdout == "finished job\n"
    events = [json.loads(line) for line in client("watch", "s", "--json").stdout.splitlines()]
    assert sum(event["type"] == "tool_finished" for event in events) == 4
    assert [line.endswith(f" {first.pid}") for line in (tmp_path / "effects").read_text().splitlines()] == [1, 0, 0, 0]


async def test_a_history_a_hand_off_and_messages_that_are_sent_all_work_on_workers(fleet):
    gate, client = Gate(), fleet.client
    triage = Agent(ScriptedModel(lambda request: call("transfer_to_work")), system_prompt=lambda ctx: ctx.session)
    desk = triage.replace(strategy=handoffs(triage=triage, work=gate.agent(rounds=2)))
    await client.submit("Go.", session="s", history=[{"role": "user", "content": "Earlier."}])
    await client.send("s", "While queued.")
    async with fleet.worker(desk):
        await until(lambda: gate.calls)
        await client.send("s", "While running.")
        gate.open.set()
        result = await client.result("s")
    said = [message.content for message in result.messages if message.role == "user"]
    assert (result.output, said) == ("done", ["Earlier.", "Go.", "While queued.", "While running."])
    with pytest.raises(SessionError, match="has ended"):
        await client.send("s", "Late.")
