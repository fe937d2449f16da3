"""The fake provider refuses what it claims to, and real litellm understands its answers."""

import http.client
import json
import os
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support import provider_anthropic
from tests.support.provider import Fail, Provider, Say

both_protocols = pytest.mark.parametrize("protocol", ["openai", "anthropic"])
both_modes = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = {
    "openai": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
    "anthropic": [{"name": "read", "input_schema": SCHEMA}],
}
USER = {"role": "user", "content": "hi"}
ASSISTANT = {"role": "assistant", "content": "hello"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
MARKED = {"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}


def call(protocol, call_id="a", arguments=None):
    if protocol == "anthropic":
        block = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments or {}}
        return {"role": "assistant", "content": [block]}
    function = {"name": "read", "arguments": arguments or "{}"}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def result(protocol, call_id="a"):
    if protocol == "anthropic":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "ok"}]}
    return {"role": "tool", "tool_call_id": call_id, "content": "ok"}


def post(provider, protocol, messages, key="test-key", **extra):
    url = urlsplit(provider.api_base(protocol))
    path = url.path + {"openai": "/chat/completions", "anthropic": "/v1/messages"}[protocol]
    body = {"model": "x", "messages": messages, "tools": TOOLS[protocol]} | extra
    with closing(http.client.HTTPConnection(url.netloc, timeout=5)) as connection:
        connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key}", "x-api-key": key})
        response = connection.getresponse()
        return response.status, response.read().decode()


def refusals():
    for p in TOOLS:
        yield p, "first non-system", [ASSISTANT, USER], {}
        yield p, "last message", [USER, ASSISTANT], {}
        yield p, "got 0", [USER, call(p), USER], {}
        yield p, "got 0", [USER, call(p), USER, result(p)], {}
        yield p, "got 2", [USER, call(p), result(p), result(p)], {}
        yield p, "has no call", [USER, ASSISTANT, result(p)], {}
        yield p, "not a JSON object", [USER, call(p, arguments='{"path'), result(p)], {}
        yield p, "not a JSON object", [USER, call(p, arguments="[1]"), result(p)], {}
        yield p, "cache_control", [USER | {"cache_control": {"type": "ephemeral"}}], {}
        yield p, "thinking_blocks", [USER, ASSISTANT | {"thinking_blocks": []}, USER], {}
        yield p, "empty list", [USER], {"tools": []}
        yield p, "no tools defined", [USER, call(p), result(p)], {"tools": None}
        yield p, "malformed", [{"content": "hi"}], {}
    yield "openai", "image", [USER, call("openai"), result("openai") | {"content": [IMAGE]}], {}
    yield "openai", "'user' after role 'user'", [USER, USER], {}
    yield "openai", "'user' after role 'tool'", [USER, call("openai"), result("openai"), USER], {}
    p = "anthropic"
    thinking = {"type": "thinking", "thinking": "hm", "signature": provider_anthropic.signature("hm", {"tools": []})}
    yield p, "signature", [USER, ASSISTANT | {"content": [thinking]}, USER], {}
    forged = {"type": "thinking", "thinking": "hm", "signature": "forged"}
    yield p, "non-empty", [USER | {"content": [{"type": "text", "text": ""}]}], {}
    yield p, "unique", [USER, call(p), result(p), call(p), result(p)], {}
    yield p, "ill-formed", [USER, call(p, "a.b"), result(p, "a.b")], {}
    yield p, "signature", [USER, ASSISTANT | {"content": [forged]}, USER], {}
    yield p, "Found 5", [USER | {"content": [MARKED] * 4}], {"system": [MARKED]}


@pytest.mark.parametrize(("protocol", "reason", "messages", "extra"), list(refusals()))
def test_an_invalid_history_is_refused_and_takes_no_answer(protocol, reason, messages, extra):
    with Provider(["only"]) as p:
        status, body = post(p, protocol, messages, **extra)
        assert post(p, protocol, [USER, call(protocol), result(protocol)])[0] == 200
    assert status == 400
    assert p.invalid == [json.loads(body)["error"]["message"]]
    assert reason in p.invalid[0]
    assert p.accepted == p.requests[1:]


def test_tokens_count_bytes_messages_and_images():
    content = [{"type": "text", "text": "語" * 13}, IMAGE]
    with Provider(["ok"], window=11 + 4 + 800) as p:
        assert post(p, "openai", [USER | {"content": content}], tools=None)[0] == 200
    assert p.requests[0].tokens == p.window


def test_openai_streams_usage_only_on_request():
    with Provider(["ok"]) as p:
        assert "usage" not in post(p, "openai", [USER], stream=True)[1]


def test_a_spent_script_says_so():
    with Provider([]) as p:
        status, body = post(p, "openai", [USER])
    assert status == 400
    assert "ran out" in body


def test_an_error_in_the_script_is_raised_on_leaving():
    with pytest.raises(ZeroDivisionError), Provider(lambda seen: 1 / 0) as p:
        status, _ = post(p, "openai", [USER])
    assert status == 400


@pytest.fixture(scope="module")
def litellm():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    import litellm

    return litellm


@pytest.fixture
def ask(litellm, protocol):
    async def ask(provider, messages, stream=False, api_key="test-key", **extra):
        if stream:
            extra |= {"stream": True, "stream_options": {"include_usage": True}}
        response = await litellm.acompletion(
            model=f"{protocol}/x",
            api_base=provider.api_base(protocol),
            api_key=api_key,
            messages=messages,
            tools=TOOLS["openai"],
            max_retries=0,
            **extra,
        )
        return litellm.stream_chunk_builder([chunk async for chunk in response]) if stream else response

    return ask


@both_protocols
@both_modes
async def test_litellm_round_trips_text_parallel_calls_and_thinking(ask, protocol, stream):
    calls = [("read", {"path": "語.txt"}), ("read", {"path": "b.txt"})]
    script = [
        Say("Reading both.", [calls[0], (*calls[1], "mine")], thinking="Two files.", cached_tokens=7),
        Say("They say", finish="length"),
    ]
    opening = [{"role": "system", "content": "Be brief."}, USER]
    with Provider(script) as p:
        first = await ask(p, opening, stream)
        message = first.choices[0].message
        kept = {"role", "content", "tool_calls", "reasoning_content", "thinking_blocks"}
        results = [result("openai", c.id) for c in message.tool_calls]
        echoed = message.model_dump(include=kept, exclude_none=True)
        second = await ask(p, [*opening, echoed, *results], stream)

    assert (message.reasoning_content, message.tool_calls[1].id) == ("Two files.", "mine")
    assert (first.choices[0].finish_reason, second.choices[0].finish_reason) == ("tool_calls", "length")
    assert second.choices[0].message.content == "They say"
    assert first.usage.prompt_tokens == p.requests[0].tokens
    assert first.usage.prompt_tokens_details.cached_tokens == 7
    seen = p.accepted[1]
    assert (seen.protocol, seen.stream, seen.tools) == (protocol, stream, ["read"])
    assert seen.messages == [
        *opening,
        {"role": "assistant", "content": "Reading both.", "calls": calls},
        *[{"role": "tool", "content": "ok"}] * 2,
    ]
    assert "語.txt" in seen.text
    assert "Two files." in json.dumps(seen.body)


@both_protocols
async def test_litellm_recognises_the_errors(litellm, ask):
    with Provider([Fail(429, "Slow down.", {"Retry-After": 3})], window=100) as p:
        with pytest.raises(litellm.AuthenticationError):
            await ask(p, [USER], api_key="wrong")
        with pytest.raises(litellm.ContextWindowExceededError, match=r"\b100 (tokens|maximum)"):
            await ask(p, [USER | {"content": "word " * 100}])
        p.overflow = Fail(400, "Another wording.")
        with pytest.raises(litellm.BadRequestError, match="Another wording"):
            await ask(p, [USER | {"content": "word " * 100}])
        with pytest.raises(litellm.RateLimitError) as caught:
            await ask(p, [USER])
    assert caught.value.litellm_response_headers["retry-after"] == "3"
    assert (len(p.requests), p.overflows, p.accepted, p.invalid) == (4, 2, [], [])


@both_protocols
@both_modes
async def test_a_dropped_connection_raises(litellm, ask, stream):
    dropped = (litellm.APIConnectionError, litellm.InternalServerError, litellm.ServiceUnavailableError)
    with Provider([Say("Half of this is lost.", break_stream=True)]) as p, pytest.raises(dropped):
        await ask(p, [USER], stream)


@both_protocols
async def test_a_delay_times_out_and_does_not_hold_up_shutdown(litellm, ask):
    start = time.monotonic()
    with Provider([Say("late", delay=60)]) as p, pytest.raises(litellm.Timeout):
        await ask(p, [USER], timeout=0.1)
    assert time.monotonic() - start < 30
