import pytest

from strategraph import Agent, ConfigurationError, History, LimitExceededError, Message, NodeError
from strategraph.compression import characters_over, messages_over, tokens_over, window_share_over
from strategraph.nodes import Approve, CallLLM, CheckHistory, LoopGuard, SendToolResult
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, model_at, read, results_in
from tests.support.provider import Provider, Say


def write(text: str) -> str:
    return "written"


async def test_a_model_node_overrides_the_model_its_parameters_and_the_tools(protocol):
    script = [Say(calls=[("write", {"text": "x"}), ("read", {"i": 1})]), Say(calls=[("write", {"text": "x"})]), "end"]
    with Provider(script) as provider:
        strategy = single_run()
        strategy.replace("call_llm", CallLLM(model_at(provider, protocol, "planner"), tools=[write], temperature=0.25))
        result = await Agent(model_at(provider, protocol), [read], strategy=strategy).run("go")
    sent = [(seen.body["model"], seen.body.get("temperature"), seen.tools) for seen in provider.accepted[:2]]
    assert sent == [("planner", 0.25, ["write"]), ("test-model", None, ["read"])]
    assert [text[:27] for text in results_in(result.messages)] == [
        "written",
        "Error: Unknown tool 'read'.",
        "Error: Unknown tool 'write'",
    ]


async def test_with_no_tools_on_offer_results_are_sent_as_text(protocol):
    with Provider([Say(calls=[("read", {"i": 1})]), "end"]) as provider:
        strategy = single_run()
        strategy.replace("send_tool_result", SendToolResult(tools=[]))
        await Agent(model_at(provider, protocol, tool_choice="auto"), [read], strategy=strategy).run("go")
    assert provider.accepted[1].tools == []
    assert read(1) in provider.accepted[1].text


def test_a_mistyped_tool_in_a_node_is_found_when_the_agent_is_built():
    with pytest.raises(ConfigurationError, match=r"'call_llm'.*Did you mean 'read'"):
        Agent("openai/x", [read], strategy=chain(CallLLM(tools=["reed"])))


async def test_a_denied_call_is_answered_and_not_run():
    def no_writing(ctx, reply):
        for each in reply.tool_calls:
            if each.name == "write":
                reply.deny(each, "read-only today")
        return reply

    strategy = single_run()
    strategy.insert(no_writing, before="execute_tool")
    model = ScriptedModel([[call("write", text="x"), call("read", i=1)], "end"])
    result = await Agent(model, [read, write], strategy=strategy).run("go")
    assert results_in(result.messages) == ["Error: This call was not run: read-only today", read(1)]


async def test_a_node_that_forgets_to_return_the_reply_is_pointed_at():
    strategy = single_run()
    strategy.insert(lambda ctx, value: None, before="execute_tool")
    with pytest.raises(NodeError, match=r"was given NoneType.*must return"):
        await Agent(ScriptedModel([call("read", i=1)]), [read], strategy=strategy).run("go")


@pytest.mark.parametrize("prebuilt", [single_run, single_run_with_history_compression])
async def test_results_that_a_node_forgets_to_return_wait_for_it_to_be_mended(prebuilt):
    is_mended, strategy = False, prebuilt()
    strategy.insert(lambda ctx, value: value if is_mended else None, after="execute_tool")
    agent = Agent(ScriptedModel([call("read", i=1), "end"]), [read], strategy=strategy)
    with pytest.raises(NodeError, match=r"'lambda' was given tool results and passed on None"):
        await agent.run("go", session="s")
    is_mended = True
    assert results_in((await agent.resume("s")).messages) == [read(1)]


async def test_check_history_measures_the_request_about_to_be_sent():
    measured = []
    model = ScriptedModel([call("read", i=1), "end"], context_window=9_000)
    strategy = single_run_with_history_compression(measured.append)
    result = await Agent(model, [read], system_prompt="Be brief.", strategy=strategy).run("go")
    for history, request in zip(measured, model.requests, strict=True):
        assert [m.content for m in history.messages] == [m.content for m in request.messages]
        assert history.characters == sum(message.characters for message in request.messages)
        assert (history.window, history.capacity) == (9_000, 8_100)
    assert sum(history.tokens for history in measured) == result.usage.input_tokens


async def test_the_history_must_fit_the_smallest_model_that_reads_it():
    measured = []
    strategy = single_run_with_history_compression(measured.append)
    strategy.replace("send_tool_result", SendToolResult(ScriptedModel([], context_window=4_000), max_tokens=1_500))
    await Agent(ScriptedModel(["end"], context_window=100_000), strategy=strategy).run("go")
    assert (measured[0].window, measured[0].capacity) == (4_000, 2_500)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        (History([None] * 200, 200_000, 10**9), False),
        (History([None] * 201, 0, 0), True),
        (History([], 200_001, 0), True),
        (History([None] * 999, 10**9, 800, 1_000, 900), False),
        (History([], 0, 801, 1_000, 900), True),
        (History([], 0, 601, 1_000, 600), True),
    ],
)
def test_the_default_trigger(history, expected):
    assert CheckHistory().is_history_too_big(history) is expected


def test_triggers_combine_with_each_other_and_with_functions():
    trigger = (messages_over(1) | characters_over(10)) & tokens_over(5)
    assert trigger.label == "(over 1 messages or over 10 characters) and over 5 tokens"
    cases = [History([1, 2], 0, 6), History([], 11, 6), History([1, 2], 11, 5), History([], 0, 6)]
    assert [trigger(history) for history in cases] == [True, True, False, False]
    assert ((lambda history: True) | window_share_over(0.5))(cases[0])
    for mistake in (lambda: tokens_over(1) or tokens_over(2), lambda: window_share_over(80), lambda: CheckHistory(200)):
        with pytest.raises(ConfigurationError):
            mistake()


async def guarded(script, tools=(read,), **settings):
    strategy = single_run()
    strategy.insert(LoopGuard(**settings), before="execute_tool")
    return await Agent(ScriptedModel(script), tools, strategy=strategy).run("go")


async def test_the_loop_guard_ends_a_cycle_too():
    result = await guarded(lambda r: call("read", i=len(r.messages) // 2 % 2) if r.tools else "the answer")
    assert (result.output, result.usage.calls) == ("the answer", 7)


async def test_the_loop_guard_warns_and_then_asks_for_an_answer_without_tools():
    result = await guarded(lambda request: call("read", i=1) if request.tools else "the answer")
    first, second, warning, last_word = results_in(result.messages)
    assert (first, second, result.output) == (read(1), read(1), "the answer")
    assert "try something else" in warning
    assert "Now answer" in last_word


async def test_the_loop_guard_stops_a_model_that_will_not_stop():
    with pytest.raises(LimitExceededError, match="keeps calling read") as caught:
        await guarded(lambda request: call("read", i=1), max_repeats=1, warnings=0)
    assert caught.value.result.usage.calls == 3


async def test_the_loop_guard_breaks_a_cycle_but_not_polling_or_progress():
    result = await guarded([*(call("read", i=i) for i in (1, 2, 1, 2, 1, 3, 1)), "end"])
    assert [message.is_error for message in result.messages if message.role == "tool"] == [0, 0, 0, 0, 1, 0, 0]
    progress = iter(range(9))

    def poll():
        return next(progress)

    assert results_in((await guarded([*[call("poll")] * 6, "end"], [poll])).messages) == list("012345")


class AsyncTest:
    async def __call__(self, value):
        return False


@pytest.mark.parametrize("test", [AsyncTest(), AsyncTest().__call__, lambda: True, "big"])
@pytest.mark.parametrize("build", [CheckHistory, lambda test: Approve(when=test)])
def test_a_test_that_could_not_be_called_for_its_verdict_is_refused(build, test):
    with pytest.raises(ConfigurationError, match="takes a function"):
        build(test)


async def test_a_side_call_can_be_given_a_result_without_its_call(protocol):
    async def ask(ctx, value):
        return await ctx.complete([Message("tool", "42", tool_call_id="cut_away")])

    with Provider(["ok"]) as provider:
        assert (await Agent(model_at(provider, protocol), strategy=chain(ask)).run()).output == "ok"
