import asyncio
import logging

import pytest
import structlog

from strategraph import FINISH, START, Agent, ConfigurationError, LimitExceededError, ModelError, SessionError, Strategy
from strategraph.nodes import LoopGuard
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, model_at, python, read, results_in, text_of
from tests.support.provider import Fail, Provider, Say


def endless(request):
    return call("read", i=len(request.messages))


def spinning():
    s = Strategy()
    s.edge(START, s.add(lambda ctx, value: value, name="spin"))
    s.edge("spin", FINISH, when=lambda value: False)
    s.edge("spin", "spin")
    return s


async def test_a_result_has_the_output_messages_path_and_usage():
    result = await Agent(ScriptedModel([["Looking.", call("read", i=1)], "done"]), [read], strategy=single_run()).run(
        "go"
    )
    assert (result.output, result.status) == ("done", "finished")
    assert result.path == ["call_llm", "execute_tool", "send_tool_result"]
    assert [message.content for message in result.messages] == ["go", "Looking.", read(1), "done"]
    assert (result.usage.calls, result.cost) == (2, None)
    assert result.usage.input_tokens > result.usage.output_tokens > 0


async def test_a_session_continues_and_other_runs_are_apart():
    async def echo(request):
        await asyncio.sleep(0)
        return "+".join(message.content for message in request.messages if message.role == "user")

    agent = Agent(ScriptedModel(echo))
    firsts = await asyncio.gather(*(agent.run(str(n)) for n in range(50)))
    seconds = await asyncio.gather(*(agent.run("more", session=first.session) for first in firsts))
    assert [result.output for result in seconds] == [f"{n}+more" for n in range(50)]
    assert seconds[0].usage.calls == 1


async def test_run_sync_works_inside_a_running_loop_but_not_inside_its_own():
    inner = Agent(ScriptedModel(["a"]))
    assert inner.run_sync("1").output == "a"
    with pytest.raises(ConfigurationError, match=r"await agent\.run"):
        Agent(inner.model, strategy=chain(lambda ctx, value: inner.run_sync("2"))).run_sync()


async def test_the_default_limit_lets_300_turns_finish():
    strategy = single_run_with_history_compression(lambda history: False)
    strategy.insert(LoopGuard(), before="execute_tool")
    model = ScriptedModel([*(call("read", i=i) for i in range(300)), "done"])
    assert (await Agent(model, [read], strategy=strategy).run("go")).output == "done"


@pytest.mark.parametrize("limit", [{"max_steps": 10}, {"max_tokens": 3_000}])
async def test_a_limit_stops_the_run_past_any_error_edge_and_resume_goes_on(limit):
    strategy = single_run()
    strategy.edge("send_tool_result", FINISH, on_error=Exception)
    agent = Agent(ScriptedModel(endless), [read], strategy=strategy, **limit)
    with pytest.raises(LimitExceededError, match=f"higher {next(iter(limit))}") as first:
        await agent.run("go", session="s")
    so_far = first.value.result
    assert (first.value.limit, so_far.status) == (*limit, "limit")
    assert len(so_far.path) == 10 if "max_steps" in limit else 3_000 <= so_far.usage.total_tokens < 6_000
    assert_valid(so_far.messages)
    with pytest.raises(LimitExceededError) as second:
        await agent.resume("s")
    assert second.value.result.usage.calls > so_far.usage.calls


async def test_the_cost_limit(protocol):
    with Provider(lambda seen: Say(calls=[("read", {"i": 1})])) as provider:
        model = model_at(provider, protocol, input_cost_per_token=0.001, output_cost_per_token=0.0)
        with pytest.raises(LimitExceededError, match="max_cost") as caught:
            await Agent(model, [read], max_cost=1.5).run("go")
    prices = [seen.tokens * 0.001 for seen in provider.accepted]
    assert sum(prices[:-1]) < 1.5 <= sum(prices) == pytest.approx(caught.value.result.cost)


@pytest.mark.parametrize("strategy", [spinning(), single_run()])
async def test_the_time_limit_stops_a_busy_loop_and_a_hung_call(strategy):
    model = ScriptedModel(lambda request: asyncio.Event().wait())
    with pytest.raises(LimitExceededError, match="max_seconds"):
        await Agent(model, strategy=strategy, max_seconds=0.05, max_steps=None).run("go")


async def cancelled_during_the_second_tool(script):
    started, ran = asyncio.Event(), []

    async def work(n: int):
        ran.append(n)
        if n == 2:
            started.set()
            await asyncio.Event().wait()
        return f"result {n}"

    agent = Agent(ScriptedModel([[call("work", n=n) for n in (1, 2, 3)], *script]), [work])
    task = asyncio.create_task(agent.run("go", session="s"))
    await started.wait()
    with pytest.raises(SessionError, match=r"busy.*resume.*abandon"):
        await agent.run("meanwhile", session="s")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    return agent, ran


async def test_cancelling_leaves_a_valid_history_that_says_what_happened_to_each_call():
    agent, _ = await cancelled_during_the_second_tool(["fine"])
    await agent.run("do something else", session="s")
    sent = agent.model.requests[-1].messages
    assert_valid(sent)
    for text, expected in zip(results_in(sent), ["result 1", "outcome unknown", "not run"], strict=True):
        assert expected in text


async def test_resume_after_cancelling_runs_no_tool_twice_and_then_just_gives_the_result():
    agent, ran = await cancelled_during_the_second_tool(["done"])
    result = await agent.resume("s")
    assert ran == [1, 2, 3]
    assert [text[:28] for text in results_in(result.messages)] == [
        "result 1",
        "Interrupted, outcome unknown",
        "result 3",
    ]
    assert await agent.resume("s") == result


async def test_an_abandoned_or_unknown_session_cannot_be_resumed():
    agent, _ = await cancelled_during_the_second_tool([])
    with pytest.raises(SessionError, match="allow_changed_graph"):
        await Agent(agent.model, strategy=single_run(), store=agent.store).resume("s")
    await agent.abandon("s")
    for session, message in (("s", "abandoned"), ("t", "no session 't'")):
        with pytest.raises(SessionError, match=message):
            await agent.resume(session)


async def test_a_loop_of_sync_nodes_can_be_cancelled():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(Agent("openai/x", strategy=spinning(), max_steps=None).run(), 0.02)


async def test_a_stream_gives_tokens_between_the_logs_events():
    stream = Agent(ScriptedModel([call("read", i=1), "one two three"]), [read]).stream("go")
    events = [event async for event in stream]
    assert [event.data["text"] for event in events if event.type == "token"] == ["one", " two", " three"]
    assert [event for event in events if event.seq] == stream.result.events
    assert (events[-1].type, stream.result.output) == ("run_ended", "one two three")


async def test_leaving_a_stream_cancels_the_run_and_its_error_is_raised():
    agent = Agent(ScriptedModel([call("read", i=1), ModelError("down")]), [read])
    async with agent.stream("go", session="s") as stream:
        async for _ in stream:
            break
    assert (await agent.store.read("s"))[-1].data["status"] == "cancelled"
    with pytest.raises(ModelError, match="down"):
        [event async for event in agent.stream("again", session="s")]
    assert text_of(agent.model.requests[-1]).endswith("again")


async def test_log_lines_carry_session_run_and_node_but_no_key_or_text():
    def leak(word: str):
        raise ValueError(f"bad {word}")

    script = [Fail(429, "PRIVATE", {"retry-after": "0"}), Say("PRIVATE", [("leak", {"word": "PRIVATE"})]), "PRIVATE"]
    with Provider(script) as provider, structlog.testing.capture_logs() as lines:
        result = await Agent(model_at(provider, retries=1), [leak], system_prompt="PRIVATE").run("PRIVATE")
    structlog.reset_defaults()
    assert {"run started", "step", "tool raised", "run finished"} < {line["event"] for line in lines}
    assert all((line["session"], line["run"]) == (result.session, result.run) and line["node"] for line in lines)
    assert "PRIVATE" not in str(lines)
    assert "test-key" not in str(lines) + str(result.events) + repr(result)


async def test_without_structlog_configured_lines_go_to_the_logging_module(caplog, capsys):
    with caplog.at_level(logging.DEBUG, "strategraph"):
        await Agent(ScriptedModel(["a"])).run("go", session="s1")
    assert "node=call_llm" in caplog.text
    assert "session=s1" in caplog.text
    assert capsys.readouterr().out == ""


@pytest.mark.slow
def test_importing_and_running_a_script_prints_nothing_and_does_not_import_litellm():
    program = (
        "import sys, strategraph, strategraph.cli; from strategraph.testing import ScriptedModel\n"
        "strategraph.Agent('openai/gpt-4.1'); strategraph.Agent(ScriptedModel(['a'])).run_sync('go')\n"
        "assert 'litellm' not in sys.modules"
    )
    done = python("-c", program)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": single_run}, r"Call it: single_run\(\)"),
        ({"max_steps": 0}, "max_steps must be a number above zero"),
        ({"max_cost": "1"}, "max_cost must be"),
        ({"model": None}, "A model is a Model or a name"),
        ({"system_prompt": ["a"]}, "takes text"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ConfigurationError, match=message):
        Agent(**{"model": "openai/x", **settings})
