"""What holds for a built-in node holds for a user's, since it is enforced behind the Context."""

import dataclasses

import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    ConfigurationError,
    ContextOverflowError,
    GraphError,
    InnerGraph,
    LimitExceededError,
    Message,
    NodeError,
    Question,
    Reply,
    Spec,
    Tool,
    ToolCall,
    Usage,
    tool,
)
from strategraph.nodes import Approve, CallLLM, LoadMemory, Subgraph
from strategraph.strategies import single_run, single_run_with_history_compression, with_memory
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw, trace
from tests.support.agents import assert_valid, chain, events_of, read, results_in, text_of


async def execute(ctx, reply):
    return await ctx.run_calls(reply)


async def ask(ctx, text):
    ctx.add_message(text)
    return await ctx.call_model()


async def send(ctx, results):
    ctx.add_results(results)
    return await ctx.call_model()


async def send_by_hand(ctx, results):
    for result in results:
        ctx.add_message(Message("tool", result.content, tool_call_id=result.call.id))
    return await ctx.call_model()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    return pay


@pytest.mark.parametrize("between", [None, lambda ctx, reply: Reply(reply.text, reply.tool_calls)])
@pytest.mark.parametrize("own_executor", [True, False])
@pytest.mark.parametrize(("answer", "expected"), [("no", []), ("yes", [5]), (Approve.edit({"amount": 2}), [2])])
async def test_a_decision_holds_for_any_executor_and_is_asked_for_once(
    pay, paid, between, own_executor, answer, expected
):
    s = single_run()
    s.insert(Approve(), before="execute_tool")
    if between:
        s.insert(between, before="execute_tool", name="rebuild")
    if own_executor:
        s.replace("execute_tool", execute)
    agent = Agent(ScriptedModel([call("pay", amount=5), "ok"]), [pay], strategy=s)
    paused = await agent.run("go")
    result = await agent.resume(paused.session, answer)
    assert (result.output, paid) == ("ok", expected)
    assert result.messages[1].tool_calls[0].arguments == {"amount": 5}


async def test_calls_run_one_at_a_time_keep_their_denials_and_their_place_in_the_history(pay, paid):
    def no_big_ones(ctx, reply):
        return reply.deny(reply.tool_calls[1], "too much.")

    async def one_by_one(ctx, reply):
        results = [result for each in reply.tool_calls for result in await ctx.run_calls(Reply(reply.text, (each,)))]
        return results if ctx.ask("Send them?") else []

    s = single_run()
    s.replace("execute_tool", one_by_one)
    s.insert(no_big_ones, before="execute_tool")
    agent = Agent(ScriptedModel([[call("pay", amount=n) for n in (1, 900, 2)], "ok"]), [pay], strategy=s)
    result = await agent.replace().resume((await agent.run("go")).session, "yes")
    assert paid == [1, 2]
    assert results_in(result.messages) == ["Paid.", "Error: This call was not run: too much.", "Paid."]


async def test_the_history_has_the_arguments_that_a_node_gave_an_approved_call(pay, paid):
    def round_down(ctx, reply):
        return Reply(reply.text, (reply.tool_calls[0].with_arguments({"amount": 90}),))

    s = single_run()
    for node in (Approve(), round_down):
        s.insert(node, before="execute_tool")
    agent = Agent(ScriptedModel([call("pay", amount=99), "ok"]), [pay], strategy=s)
    result = await agent.resume((await agent.run("go")).session, "yes: fine")
    assert [result.messages[1].tool_calls[0].arguments["amount"]] == paid == [90]


async def test_a_retried_node_runs_its_graph_afresh_on_another_input():
    tries, inner = iter(range(9)), InnerGraph(single_run())

    async def insist(ctx, value):
        return int(await ctx.run_graph(inner, f"try {next(tries)}"))

    s = chain(insist)
    s.retry("insist", wait=0)
    assert (await Agent(ScriptedModel(["many", "3"]), strategy=s).run()).output == 3


async def test_a_model_node_of_ones_own_does_not_get_round_approve(pay, paid):
    s = single_run()
    s.replace("send_tool_result", send)
    s.insert(Approve(), between=("call_llm", "execute_tool"))
    agent = Agent(ScriptedModel([call("pay", amount=1), call("pay", amount=900), "ok"]), [pay], strategy=s)
    second = await agent.resume((await agent.run("go")).session, "yes")
    assert (second.question.data["arguments"], paid) == ({"amount": 900}, [1])
    assert ((await agent.resume(second.session, "no")).output, paid) == ("ok", [1])


def test_with_a_spec_that_is_found_before_the_run():
    class Send:
        async def __call__(self, ctx, results):
            return await send(ctx, results)

        def spec(self):
            return Spec("send")

    s = single_run()
    s.replace("send_tool_result", Send())
    s.insert(Approve(), between=("call_llm", "execute_tool"))
    with pytest.raises(GraphError, match="without passing 'approve'"):
        s.validate()


@pytest.mark.parametrize("declared", [True, False])
async def test_the_window_of_an_own_nodes_model_is_measured(declared):
    small = ScriptedModel([*(call("read", i=n) for n in range(1, 12)), "ok"], context_window=2_000, name="small")

    class Send:
        async def __call__(self, ctx, results):
            ctx.add_results(results)
            return await ctx.call_model(model=small)

    if declared:
        Send.spec = lambda self: Spec("send", model=small)
    s = single_run_with_history_compression()
    s.replace("send_tool_result", Send())
    result = await Agent(ScriptedModel([call("read", i=0)], context_window=200_000), [read], strategy=s).run("go")
    assert result.output == "ok"
    assert events_of(result, "compression")
    assert not events_of(result, "overflow")


async def test_an_own_node_offers_a_function_for_this_run_only():
    async def ask_with_secret(ctx, text):
        def whoami() -> str:
            return text

        ctx.add_message(text)
        return await ctx.call_model(tools=[whoami] if text != "nobody" else None)

    s = single_run()
    s.replace("call_llm", ask_with_secret)
    agent = Agent(ScriptedModel([call("whoami"), "ok"] * 3), strategy=s)
    seen = [results_in((await agent.run(name, session="s")).messages)[-1] for name in ("ann", "bob", "nobody")]
    assert seen[:2] == ["ann", "bob"]
    assert "Unknown tool" in seen[2]


@pytest.mark.parametrize("node", [send, send_by_hand])
async def test_a_final_tool_ends_the_run_from_any_send_node(node):
    @tool(final=True)
    def submit(numbers: list[int]) -> list[int]:
        return numbers

    s = single_run()
    s.replace("send_tool_result", node)
    agent = Agent(model := ScriptedModel([call("submit", numbers=[1, 2]), "And now?"]), [submit], strategy=s)
    assert (await agent.run("go", session="s")).output == [1, 2]
    assert len(model.requests) == 1
    assert (await agent.run(None, session="s")).output == "And now?"


async def test_tools_are_withheld_from_any_send_node():
    s = single_run()
    s.replace("send_tool_result", send)
    s.insert(lambda ctx, reply: reply.withhold_tools(), before="execute_tool", name="last_call")
    await Agent(model := ScriptedModel([call("read", i=1), "ok"]), [read], strategy=s).run("go")
    assert [len(request.tools) for request in model.requests] == [1, 0]


async def test_own_check_and_compress_nodes():
    async def check(ctx, value):
        ctx.too_big = len((await ctx.measure(value)).messages) > 6
        return value

    async def shorten(ctx, value):
        await ctx.compress(value, lambda exchanges: ["Some pages were read."])
        return value

    s = single_run_with_history_compression()
    s.replace("check_history", check)
    s.replace("compress", shorten)
    model = ScriptedModel([*(call("read", i=n) for n in range(6)), "ok"])
    await Agent(model, [read], strategy=s, system_prompt="Be brief.").run("The task.")
    last = model.requests[-1].messages
    assert_valid(last)
    assert [m.content for m in last[:2]] == ["Be brief.", "The task."]
    assert "Some pages were read." in last[2].content
    assert len(last) <= 7


async def test_a_wrapper_runs_subgraphs_and_resumes_inside_them(tmp_path, pay, paid):
    inner = single_run()
    inner.insert(Approve(), before="execute_tool")
    work = Subgraph(inner)

    async def twice(ctx, task):
        ctx.add_message(Message("system", "A rule."))
        first = await work(ctx, task)
        ctx.add_message("A note.")
        return [first, await work(ctx, "Again.")]

    def agent(script):
        return Agent(ScriptedModel(script), [pay], strategy=chain(twice), store=tmp_path / "a.db")

    await agent([call("pay", amount=1)]).run("go", session="s")
    await agent(["one", call("pay", amount=2)]).resume("s", "yes")
    result = await agent(["two"]).resume("s", "yes")
    assert (result.output, paid) == (["one", "two"], [1, 2])
    said = [m.content for m in result.messages if m.content]
    assert said == ["A rule.", "go", "Paid.", "one", "A note.", "Again.", "Paid.", "two"]
    assert (await agent([]).resume("s")).messages == result.messages
    assert "Again." in trace(result)


async def test_a_tool_of_ones_own_runs_a_graph_as_a_sub_agent():
    helper = InnerGraph(single_run(), "fresh", tools=[], system_prompt="You help.")

    async def consult(ctx, question: str) -> str:
        return (await ctx.run_graph(helper, question)).upper()

    model = ScriptedModel([call("consult", question="Why?"), "because", "ok"])
    result = await Agent(model, [consult], strategy=single_run()).run("go")
    assert text_of(model.requests[1]) == "You help.\nWhy?"
    assert results_in(result.messages) == ["BECAUSE"]
    with pytest.raises(ConfigurationError, match='history="fresh"'):
        Tool.from_graph(InnerGraph(single_run()), name="a", description="b")


async def test_each_subgraph_is_sent_only_its_own_instructions(tmp_path):
    def step(name, instructions):
        s = single_run().copy(name)
        s.instructions = instructions
        return s

    def pause(ctx, value):
        return ctx.ask("Go on?")

    s = chain(step("poet", "Rhyme."), pause, step("judge", "Be harsh."), ask)
    s.instructions = "Be kind."
    model = ScriptedModel(["a", "b", "c"])
    await Agent(model, strategy=s, system_prompt="Hi.", store=tmp_path / "a.db").run("go", session="s")
    await Agent(model, strategy=s, system_prompt="Hi.", store=tmp_path / "a.db").resume("s", "yes")
    prompts = [[m.content.split("\n\n") for m in request.messages if m.role == "system"] for request in model.requests]
    assert prompts == [[["Hi.", "Be kind.", "Rhyme."]], [["Hi.", "Be kind.", "Be harsh."]], [["Hi.", "Be kind."]]]


async def test_a_failed_subgraphs_instructions_end_with_it():
    failing = chain(CallLLM(), lambda ctx, value: 1 / 0)
    failing.instructions = "Rhyme."
    s = chain(failing)
    s.edge("chain", s.add(ask), on_error=ZeroDivisionError)
    s.edge("ask", FINISH)
    await Agent(model := ScriptedModel(["a", "b"]), strategy=s).run("go")
    assert ["Rhyme." in text_of(request) for request in model.requests] == [True, False]


async def test_a_nodes_instructions_last_while_it_is_in_the_graph():
    def brief(ctx, value):
        ctx.set_instructions(f"Topic: {value}")
        assert ctx.prompt == f"Hi.\n\nTopic: {value}"
        return value

    agent = Agent(model := ScriptedModel(["a", "b", "c"]), system_prompt="Hi.", strategy=chain(brief, ask))
    await agent.run("tea", session="s")
    await agent.run("cake", session="s")
    await agent.replace(strategy=chain(ask)).run("jam", session="s")
    assert [r.messages[0].content for r in model.requests] == ["Hi.\n\nTopic: tea", "Hi.\n\nTopic: cake", "Hi."]


async def test_only_the_tools_that_are_sent_are_measured():
    tools = [tool(read, name=f"read_{n}", description="Reads a page of the manual. " * 12) for n in range(300)]
    s = single_run_with_history_compression()
    for name in ("call_llm", "send_tool_result"):
        s.replace(name, type(s.node(name))(tools=["read_7"]))
    result = await Agent(ScriptedModel([call("read_7", i=1), "ok"], context_window=16_000), tools, strategy=s).run("go")
    assert result.output == "ok"
    assert "compress" not in result.path


@pytest.mark.parametrize("way", ["handed on", "added", "added by the model node"])
@pytest.mark.parametrize("window_known", [True, False])
async def test_a_programs_huge_output_is_an_excerpt_and_no_request(way, window_known):
    output = "\n".join(f"row {n} is fine" for n in range(5_000))

    def run_program(ctx, reply):
        if way == "added":
            return ctx.add_message(output)
        return output if way == "handed on" else Message("user", "again", origin="node")

    async def add_and_ask(ctx, value):
        ctx.add_message(output if isinstance(value, Message) else value)
        return await ctx.call_model()

    def answer(request):
        if sum(message.tokens for message in request.messages) > 8_000:
            return ContextOverflowError("Too long.", 8_000)
        replies.append(request)
        return "run" if len(replies) < 5 else "done"

    s, replies = single_run_with_history_compression(), []
    if way == "added by the model node":
        s.replace("call_llm", add_and_ask)
    s.edge("call_llm", s.add(run_program), when=lambda reply: reply.text == "run", first=True)
    s.edge("run_program", "check_history")
    result = await Agent(ScriptedModel(answer, context_window=8_000 if window_known else None), strategy=s).run("go")
    assert result.output == "done"
    shown = replies[-1].messages[-1]
    assert shown.content.startswith("row 0 ")
    assert shown.content.endswith("row 4999 is fine")
    assert f'recall(handle="{shown.handle}"' in shown.content
    assert "Earlier requests" not in text_of(replies[-1])
    assert [m["content"] for m in events_of(result, "message") if m["id"] == shown.id] == [output]


@pytest.mark.parametrize(
    "value", [Usage(1, 2, cost=0.5), Question("Why?", {"a": 1}, "n", 7), [Usage(), {"q": Question("?")}]]
)
async def test_our_own_types_are_stored(tmp_path, value):
    s = chain(lambda ctx, _: value)
    await Agent(ScriptedModel([]), strategy=s, store=tmp_path / "a.db").run(session="s")
    assert (await Agent(ScriptedModel([]), strategy=s, store=tmp_path / "a.db").resume("s")).output == value


async def test_a_spec_gives_an_own_node_its_place_in_pictures_edits_and_memory(tmp_path):
    class Twice:
        def __init__(self, strategy):
            self.inner = InnerGraph(strategy)

        def spec(self):
            return Spec("subgraph", ["twice", ("api_key", "sk-secret"), ("patience", 3)], graphs=[self.inner])

        async def __call__(self, ctx, value):
            return await ctx.run_graph(self.inner, await ctx.run_graph(self.inner, value))

    original = chain(Twice(single_run()))
    s = with_memory(original, LoadMemory(tmp_path, user_instructions=False))
    assert s.find("memory") == ["load_memory", "twice/load_after_execute_tool", "twice/diff_before_send_tool_result"]
    assert original.find("memory") == []
    picture = str(draw(s))
    assert "patience: 3" in picture
    assert "sk-secret" not in picture
    assert (await Agent(ScriptedModel(["a", "b"]), strategy=s).run("go")).output == "b"


async def test_an_own_compress_node_serves_typed_output_and_compressing_by_hand():
    class Forget:
        def spec(self):
            return Spec("compress")

        async def __call__(self, ctx, value):
            await ctx.compress(value, lambda exchanges: [])
            return value

    s = single_run_with_history_compression()
    s.replace("compress", Forget())
    assert isinstance(Agent(ScriptedModel([]), strategy=s, output=int).strategy.node("compress_for_output"), Forget)
    agent = Agent(ScriptedModel([call("read", i=1), "ok", "fine"]), [read], strategy=s)
    await agent.run("go", session="s")
    events = await agent.compress("s")
    assert [step["compressor"] for step in events[0].data["steps"]] == ["lambda"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ToolCall("1", "read", {"i": 1}), "json.dumps"),
        (lambda: Spec("modle"), "role is one of"),
        (lambda: Spec("model", model="gpt"), "A model is a Model"),
        (lambda: Spec("model", offers="read"), "takes a list"),
        (lambda: single_run().find("modle"), "role is one of"),
        (lambda: InnerGraph(single_run(), "own"), "history= is"),
    ],
)
def test_a_wrong_spec_is_refused(build, message):
    with pytest.raises(ConfigurationError, match=message):
        build()


async def test_an_event_is_recorded_even_if_the_step_fails_but_not_one_of_the_runtimes():
    async def charge(ctx, kind):
        await ctx.record(kind, amount=3)
        raise ValueError("later")

    agent = Agent(ScriptedModel([]), strategy=chain(charge))
    with pytest.raises(NodeError) as caught:
        await agent.run("charged")
    assert events_of(caught.value.result, "charged") == [{"amount": 3}]
    with pytest.raises(ConfigurationError, match="Only the runtime"):
        await agent.run("step")


async def test_an_approval_that_comes_later_does_not_ask_about_a_call_that_has_run(pay, paid):
    async def fail_halfway(ctx, reply):
        await ctx.run_calls(Reply(reply.text, reply.tool_calls[:1]))
        raise ValueError("halfway")

    s = single_run()
    s.replace("execute_tool", fail_halfway)
    agent = Agent(ScriptedModel([[call("pay", amount=1), call("pay", amount=2)]]), [pay], strategy=s)
    with pytest.raises(NodeError):
        await agent.run("go", session="s")
    s.replace("execute_tool", execute)
    s.insert(Approve(), before="execute_tool")
    paused = await agent.replace(strategy=s).resume("s", allow_changed_graph=True)
    assert (paused.question.data["arguments"], paid) == ({"amount": 2}, [1])


async def test_project_instructions_as_the_release_stored_them_stay_on_a_resume(tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    s = single_run()
    s.insert(LoadMemory(tmp_path, user_instructions=False), after=START, name="mem")
    agent = Agent(model := ScriptedModel(["ok"]), strategy=s, system_prompt="Hi.", max_steps=1)
    with pytest.raises(LimitExceededError):
        await agent.run("go", session="s")
    events = [
        dataclasses.replace(e, data=e.data | {"marks": {"addition": len("Hi.\n\n")}}) if "marks" in e.data else e
        for e in await agent.store.read("s")
    ]
    later = agent.replace(store=tmp_path / "a.db")
    await later.store.append("s", 0, events, await agent.store.read_scratch("s"))
    await later.resume("s")
    assert model.requests[0].messages[0].content.count("Use tabs.") == 1
