import asyncio
import contextlib
import signal
from collections import Counter

import pytest

from strategraph.log.journal import OUTCOME_UNKNOWN
from tests.distributed.fleet import Fleet, until
from tests.distributed.served import CALLS, described
from tests.distributed.temporal import worker_process
from tests.support.agents import assert_valid, results_in

pytestmark = pytest.mark.services
SESSIONS = [f"s{number}" for number in range(100)]


@pytest.mark.usefixtures("fleet")
async def test_a_kill_a_freeze_and_a_restart_lose_no_event_and_repeat_no_tool(
    temporal, postgres, postgres_url, tmp_path
):
    fleet = Fleet(temporal, postgres_url)

    def lines(name):
        path = tmp_path / name
        return [line.split() for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def at_call(number):
        """Each session that has made this call, with the worker that made it."""
        return {session: int(pid) for session, made, pid in lines("effects") if int(made) == number}

    def held_by(worker, number):
        return {session for session, pid in at_call(number).items() if pid == worker.pid}

    holds = [tmp_path / f"hold-{number}" for number in range(CALLS)]
    for hold in holds[:3]:
        hold.touch()

    with contextlib.ExitStack() as stack:

        def start(concurrency):
            options = [*fleet.options, "--heartbeat-timeout", 6, "--concurrency", concurrency]
            environment = {"EFFECTS": tmp_path, "STRATEGRAPH_STORE": postgres_url}
            return stack.enter_context(
                worker_process("tests.distributed.served:plain", tmp_path / "log", *options, **environment)
            )

        # The first two are given their fill before the third starts, so that each fault is sure of its victims.
        killed, frozen = start(25), start(25)
        await asyncio.gather(*(fleet.client.submit(name, session=name) for name in SESSIONS))
        await until(lambda: len(at_call(0)) >= 50)
        survivor = start(100)
        await until(lambda: len(at_call(0)) == 100)

        # The kill comes while sessions are between steps, in writes and in tools.
        of_killed = held_by(killed, 0)
        holds[0].unlink()
        await until(lambda: held_by(killed, 1))
        killed.kill()
        of_frozen = await until(lambda: len(held := held_by(frozen, 1)) >= 20 and held)
        frozen.send_signal(signal.SIGSTOP)
        holds[1].unlink()
        await until(lambda: of_frozen <= held_by(survivor, 2), 120)
        written_before_waking = {name: len(await fleet.events(name)) for name in of_frozen}
        frozen.send_signal(signal.SIGCONT)  # Its tools return at once, and it tries to go on.
        await until(lambda: len(at_call(2)) >= 90, 120)

        # Tools end while the store is down, so their results exist only in the workers.
        running = [name for name in SESSIONS if not await fleet.events(name, "run_ended")]
        await asyncio.to_thread(postgres.stop, crash=True)
        holds[2].unlink()
        await asyncio.sleep(1)
        assert not at_call(3), "a tool started although its start could not be logged"
        await asyncio.to_thread(postgres.start)

        async with asyncio.timeout(120):
            results = await asyncio.gather(*map(fleet.client.result, SESSIONS))
        for worker in (frozen, survivor):
            worker.terminate()
        assert [await asyncio.to_thread(worker.wait, 60) for worker in (frozen, survivor)] == [0, 0]

    assert [result.output for result in results] == [f"finished {name}" for name in SESSIONS]
    effects = Counter((session, int(number)) for session, number, _ in lines("effects"))
    assert set(effects.values()) == {1}
    logs = {name: await fleet.events(name) for name in SESSIONS}
    for result in results:
        log = logs[result.session]
        assert [event.seq for event in log] == list(range(1, len(log) + 1))
        counts = Counter(event.type for event in log)
        assert (counts["run_started"], counts["run_ended"], counts["tool_started"]) == (1, 1, CALLS)
        assert_valid(result.messages)
        for number, told in enumerate(results_in(result.messages)):
            assert told == OUTCOME_UNKNOWN or (told == f"did {number}" and effects[result.session, number])
        assert results_in(result.messages)[2:] == ["did 2", "did 3"], "the restart cost a tool's result"
    acknowledged = lines("acknowledged")
    assert {" ".join(line[:3]) for line in acknowledged} <= {described(e) for log in logs.values() for e in log}

    # The faults hit running sessions, and the worker that woke wrote nothing more to those that it had lost.
    assert len(of_killed) >= 20
    assert len(running) == 100
    for name in of_killed | of_frozen:
        assert any(event.type == "run_resumed" for event in logs[name])
    for name, seq, _, pid in acknowledged:
        if int(pid) == frozen.pid and int(seq) > written_before_waking.get(name, float("inf")):
            takeovers = [e.seq for e in logs[name] if e.type == "run_resumed" and e.seq > written_before_waking[name]]
            assert takeovers, "it wrote without being given the session again"
    assert postgres.password not in (tmp_path / "log").read_text()
