import email.utils
import http.server
import json
import os
import threading
import time
import traceback

import pytest

from strategraph import Agent, ConfigurationError, ContextOverflowError, Image, Message, Model, ModelError, ToolCall
from strategraph.llm.failures import retry_after
from strategraph.llm.quirks import Quirks
from strategraph.llm.wire import to_wire
from strategraph.strategies import single_run
from tests.support.agents import events_of, model_at, python, read
from tests.support.provider import Fail, Provider, Say

NOW = {"retry-after": "0"}
PICTURE = Image.from_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


def agent(model, *tools):
    return Agent(model, tools or [read], system_prompt="Be brief.", strategy=single_run())


async def streamed(agent, task):
    stream = agent.stream(task)
    return [event async for event in stream], stream.result


async def test_streaming_gives_the_same_history_and_usage_and_reasoning_goes_back_whole(protocol):
    calls = [("read", {"i": 1}, "a"), ("read", {"i": 2}, "b")]
    script = [Say("Let me look.", calls, thinking="First the pages."), Say("All read.", cached_tokens=40)]
    with Provider(script * 2) as provider:
        plain = await agent(model_at(provider, protocol)).run("go")
        events, result = await streamed(agent(model_at(provider, protocol)), "go")
    assert [seen.stream for seen in provider.accepted] == [False, False, True, True]
    assert (result.messages, result.usage) == (plain.messages, plain.usage)
    assert provider.accepted[1].body["messages"] == provider.accepted[3].body["messages"]
    assert "First the pages." in json.dumps(provider.accepted[1].body["messages"])
    assert (plain.usage.input_tokens, plain.usage.cached_tokens) == (sum(s.tokens for s in provider.accepted[:2]), 40)
    for kind, text in (("text", "Let me look.All read."), ("reasoning", "First the pages.")):
        pieces = [event.data["text"] for event in events if event.type == "token" and event.data["kind"] == kind]
        assert "".join(pieces) == text
        assert len(pieces) > 1


async def test_one_providers_reasoning_and_call_ids_do_not_break_another():
    first = [Say(calls=[("read", {"i": i}, "functions.read:0")], thinking="mine") for i in (1, 2)]
    with Provider([*first, "a", Say("b", thinking="signed"), "c"]) as provider:
        openai = agent(model_at(provider))
        await openai.run("1", session="s")
        await Agent(model_at(provider, "anthropic"), [read], store=openai.store).run("2", session="s")
        await openai.run("3", session="s")
    assert provider.invalid == []
    assert "mine" not in json.dumps(provider.accepted[3].body)
    assert "signed" not in json.dumps(provider.accepted[4].body)
    assert [m["content"] for m in provider.accepted[3].messages if m["role"] == "tool"] == [read(1), read(2)]


def test_gemini_signatures_and_responses_items_go_back_unchanged_to_their_provider_alone():
    call = ToolCall("x" * 1_400, "read", "{}", {"thought_signature": "sig"})
    message = Message("assistant", "", (call,), provider="gemini", provider_fields={"reasoning_items": [{"id": "r"}]})
    (own,), (other,) = (to_wire([message], Quirks(provider, "model")) for provider in ("gemini", "openai"))
    assert (own["tool_calls"][0]["id"], own["reasoning_items"]) == (call.id, [{"id": "r"}])
    assert own["tool_calls"][0]["provider_specific_fields"] == {"thought_signature": "sig"}
    assert "sig" not in json.dumps(other)
    assert set(other) == {"role", "content", "tool_calls"}


async def test_pictures_from_the_user_and_from_tools_arrive_whole(protocol):
    def screenshot():
        return PICTURE

    with Provider([Say(calls=[("screenshot", {}), ("screenshot", {})]), "seen"]) as provider:
        await agent(model_at(provider, protocol), screenshot).run(Message.user("Compare", PICTURE))
    assert json.dumps(provider.accepted[1].body).count(PICTURE.url.split(",")[1]) == 3


async def test_cache_marks_go_to_anthropic_alone(protocol):
    with Provider([*(Say(calls=[("read", {"i": i})]) for i in range(5)), "done"]) as provider:
        await agent(model_at(provider, protocol)).run("go")
    marks = [json.dumps(seen.body).count("cache_control") for seen in provider.accepted]
    assert marks == ([2, 3, 3, 3, 3, 3] if protocol == "anthropic" else [0] * 6)


async def test_broken_calls_and_odd_text_do_not_poison_later_requests(protocol):
    def odd():
        return "<|endoftext|> \ud800 \0 end"

    script = [Say(calls=[("odd", '{"a": '), ("odd", {}), ("no such tool!", {})]), "ok", "fine"]
    with Provider(script) as provider:
        running = agent(model_at(provider, protocol), odd)
        await running.run("go", session="s")
        assert (await running.run("and?", session="s")).output == "fine"
    results = [message["content"] for message in provider.accepted[-1].messages if message["role"] == "tool"]
    assert "not valid JSON" in results[0]
    assert results[1] == "<|endoftext|> \ufffd \0 end"


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
async def test_passing_failures_are_retried_once_each_after_the_wait_asked_for(protocol, status):
    failures = [Fail(status, "busy", {"retry-after": "0.01"}), Fail(status, "busy", {"retry-after-ms": "20"})]
    with Provider([*failures, "fine"]) as provider:
        events, result = await streamed(agent(model_at(provider, protocol, retries=2)), "go")
    assert (result.output, len(provider.requests)) == ("fine", 3)
    waits = [event.data["wait"] for event in events if event.type == "retry"]
    assert waits == [0.01, 0.02] or status == 408  # litellm keeps no headers for a time-out.


def test_retry_after_may_be_a_date_or_nonsense():
    error = Exception()
    error.litellm_response_headers = {"Retry-After": email.utils.formatdate(time.time() + 3_000, usegmt=True)}
    assert 2_000 < retry_after(error) <= 3_000
    error.litellm_response_headers = {"Retry-After": "soon"}
    assert retry_after(error) is None


@pytest.mark.slow
async def test_a_broken_stream_is_retried_with_back_off_and_leaves_no_half_reply(protocol):
    with Provider([Say("half of a long reply that breaks", break_stream=True), "whole"]) as provider:
        events, result = await streamed(agent(model_at(provider, protocol, retries=1)), "go")
    assert [message.content for message in result.messages[1:]] == ["go", "whole"]
    assert [0.5 <= event.data["wait"] <= 1 for event in events if event.type == "retry"] == [True]


@pytest.mark.parametrize(
    ("failure", "attempts", "message"),
    [
        (Fail(400, "bad temperature"), 1, "failed: .*bad temperature"),
        (Fail(401, "Incorrect API key provided: test-key"), 1, r"key for .* was refused .*_API_KEY"),
        (Fail(404, "no such model"), 1, "does not know .*check the name"),
        (Fail(429, "You exceeded your current quota", NOW), 1, "quota"),
        (Fail(429, "come back tomorrow", {"retry-after": "86400"}), 1, "try again later"),
        (Fail(429, "Too many tokens, please wait before trying again.", NOW), 3, "kept failing"),
    ],
)
async def test_a_final_failure_is_one_line_without_the_key(protocol, failure, attempts, message):
    with Provider(lambda seen: failure) as provider, pytest.raises(ModelError, match=message) as caught:
        await agent(model_at(provider, protocol, retries=2)).run("go")
    assert (type(caught.value), len(provider.requests)) == (ModelError, attempts)
    assert "\n" not in str(caught.value)
    assert "test-key" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("status", "wording", "window"),
    [
        (400, "Your input exceeds the context window of this model.", None),
        (400, "This endpoint's maximum context length is 8192 tokens. However, you requested 9000.", 8_192),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        (400, "Invalid request: Your request exceeded model token limit: 8192", 8_192),
        (400, "Range of input length should be [1, 30720]", 30_720),
        (400, "The prompt (length 5000) is longer than the maximum model length of 4096.", 4_096),
        (400, "The model is loaded with context length of only 4096 tokens, which is not enough.", 4_096),
        (400, "Requested tokens (600) exceed context window of 512", 512),
        (400, "Please reduce the length of the messages or completion.", None),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", 200_000),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (400, "You passed 9000 input tokens. However, the model's context length is only 8192 tokens.", 8_192),
        (400, "input is longer than the context length", None),
        (400, "the input length exceeds the context length", None),
        (400, "invalid params, context window exceeds limit", None),
        (400, "The messages hold more tokens than this deployment allows: they do not fit.", None),
        (400, "prompt token count of 140000 exceeds the limit of 128000", None),
        (400, "Prompt exceeds max length", None),
        (400, "too many tokens: size limit exceeded by 1000 tokens", None),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9000 `inputs` tokens", None),
        (400, "total message size 5943865 exceeds limit 2097152", None),
        (413, "request_too_large", None),
        (500, "Context size has been exceeded.", None),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.", 30_000),
    ],
)
@pytest.mark.parametrize(("protocol", "stream"), [("openai", False), ("anthropic", True)])
async def test_every_wording_of_overflow_is_recognised_and_not_retried(protocol, stream, status, wording, window):
    with Provider([Fail(status, wording)]) as provider, pytest.raises(ContextOverflowError) as caught:
        await agent(model_at(provider, protocol, retries=2, stream=stream, fallbacks=[model_at(provider)])).run("go")
    assert (caught.value.window, len(provider.requests)) == (window, 1)


async def test_a_request_above_a_known_window_is_not_sent():
    with Provider([]) as provider:
        for model in (model_at(provider, context_window=8_192), model_at(provider, name="gpt-4")):
            with pytest.raises(ContextOverflowError, match="against 8,192, so it was not sent"):
                await agent(model).run("word " * 20_000)
    assert provider.requests == []


async def test_fallbacks_take_over_in_order():
    with Provider(lambda seen: "saved" if seen.protocol == "anthropic" else Fail(503, "down", NOW)) as provider:
        fallbacks = ["nonsense", model_at(provider, "anthropic")]
        result = await agent(model_at(provider, retries=1, fallbacks=fallbacks)).run("go")
        assert [seen.protocol for seen in provider.requests] == ["openai", "openai", "anthropic"]
        assert (result.output, events_of(result, "model_call")[0]["model"]) == ("saved", "anthropic/test-model")
        with pytest.raises(ModelError, match=r"all failed.*Unknown model.*down"):
            await Agent(Model("nonsense", fallbacks=[model_at(provider)])).run("go")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_known_model_has_a_price_and_an_unknown_one_has_none(stream):
    with Provider(["a", "b"]) as provider:
        known = await agent(model_at(provider, name="gpt-4o", stream=stream)).run("go")
        unknown = await agent(model_at(provider, stream=stream)).run("go")
    assert known.cost == pytest.approx(known.usage.input_tokens * 2.5e-6 + known.usage.output_tokens * 1e-5)
    assert unknown.cost is None
    assert "temperature" not in provider.accepted[0].body


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openai/gpt-4.1", "There is no API key for openai/gpt-4.1: set OPENAI_API_KEY, or pass api_key= to Model."),
        ("anthropic/claude-x", "set ANTHROPIC_API_KEY"),
        ("gtp-4", "Unknown model 'gtp-4': write it as provider/model"),
        ("antropic/claude", "did you mean 'anthropic'"),
    ],
)
async def test_a_missing_key_or_unknown_model_is_one_sentence_before_any_request(name, message, capsys):
    with pytest.raises(ModelError) as caught:
        await Model(name).prepare()
    assert message in str(caught.value)
    assert capsys.readouterr().out == ""


async def test_a_server_of_ones_own_needs_no_key_and_one_that_is_down_is_named():
    with Provider(["a"], api_key="none") as provider:
        assert (await agent(model_at(provider, api_key=None)).run("go")).output == "a"
    with pytest.raises(ModelError, match=r"Could not reach .*api_base"):
        await agent(model_at(provider)).run("go")


def test_parameters_that_the_library_owns_are_refused():
    with pytest.raises(ConfigurationError, match=r"Model\(retries=\)"):
        Model("openai/x", num_retries=3)


@pytest.mark.slow
def test_run_sync_again_and_again_prints_nothing():
    program = (
        "import sys; from strategraph import Agent, Model\n"
        "agent = Agent(Model('openai/x', api_base=sys.argv[1], api_key='test-key'))\n"
        "assert [agent.run_sync('go').output for _ in range(3)] == ['a', 'b', 'c']"
    )
    with Provider(["a", "b", "c"]) as provider:
        done = python("-c", program, provider.api_base("openai"))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_a_key_from_the_environment_is_masked_too(monkeypatch):
    key = "0123456789abcdefMADEUP"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with Provider([Fail(401, f"Bad key {key}")], api_key=key) as provider, pytest.raises(ModelError) as caught:
        await agent(model_at(provider, api_key=None)).run("go")
    assert "Bad key ***" in str(caught.value)
    assert key not in str(caught.value.result.events)


@pytest.fixture
def plain_server():
    """Answers every request with one whole JSON body, and no usage."""
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "hello"}}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"id": "1", "object": "chat.completion", "choices": [choice]}).encode())

        def log_message(self, *arguments): ...

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", bodies
        server.shutdown()


async def test_a_server_that_neither_streams_nor_counts_still_answers_and_is_priced(plain_server):
    address, bodies = plain_server
    running = agent(Model("openai/x", api_base=address, input_cost_per_token=0.01, output_cost_per_token=0.01))
    for _ in range(2):
        events, result = await streamed(running, "go")
        assert [event.data["text"] for event in events if event.type == "token"] == ["hello"] == [result.output]
    assert [bool(body.get("stream")) for body in bodies] == [True, False, False]
    assert result.cost == pytest.approx(result.usage.total_tokens * 0.01)
    assert result.cost > 0


async def test_a_server_that_refuses_to_stream_is_asked_plainly():
    with Provider(lambda seen: Fail(400, "stream is not supported") if seen.stream else "plain") as provider:
        assert (await streamed(agent(model_at(provider)), "go"))[1].output == "plain"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
async def test_the_time_out_bounds_a_call_that_trickles(protocol, stream):
    with Provider(lambda _: Say(trickle=True)) as provider, pytest.raises(ModelError, match=r"timed out.*timeout="):
        await agent(model_at(provider, protocol, timeout=0.5, stream=stream)).run("go")


@pytest.mark.slow
async def test_a_stalled_call_is_given_up_after_one_more_try(monkeypatch):
    monkeypatch.setattr("strategraph.llm.endpoint._LONGEST_SILENCE", 0.5)
    with Provider(lambda _: Say("late", delay=60)) as provider, pytest.raises(ModelError, match="timed out"):
        await agent(model_at(provider, retries=4)).run("go")
    assert [seen.stream for seen in provider.requests] == [False, True]


@pytest.mark.slow
def test_a_dot_env_file_is_not_loaded(tmp_path):
    (tmp_path / ".env").write_text("OPENAI_API_KEY=not-a-real-key\nPGPASSWORD=not-a-real-password\n")
    program = """
import os, strategraph
before = dict(os.environ)
try:
    strategraph.Agent("openai/gpt-4.1-mini").run_sync("go")
except strategraph.ModelError as error:
    print(error)
print(dict(os.environ) == before)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    # An address on this machine, in case the key were found after all.
    done = python("-c", program, cwd=tmp_path, env=environment | {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"})
    assert ("load_dotenv()" in done.stdout, done.stdout.split()[-1]) == (True, "True")
