"""What particular providers need, each through litellm against a server that behaves as that provider does."""

import asyncio
import itertools
import json

import pytest
from pydantic import BaseModel

from strategraph import Agent, CompressionError, ContextOverflowError, Image, Message, Model, ModelError, tool
from strategraph.compression import messages_over
from strategraph.nodes import CallLLM
from strategraph.strategies import plan_and_execute, single_run, single_run_with_history_compression
from tests.support.agents import chain, events_of, model_at, python, read
from tests.support.compressing import asks_for_notes
from tests.support.playback import Playback, Recorded
from tests.support.provider import Fail, Provider, Say

TASK = "Read the pages."
READ = [("read", {"i": 1})]
SMALL, LARGE = (Image.from_bytes(b"\x89PNG\r\n\x1a\n" + bytes(size)) for size in (10, 5_000))
BUDGET = {"type": "enabled", "budget_tokens": 1_024}
CLAUDE = "claude-opus-5-5"


def agent(model, *tools, **options):
    return Agent(model, tools or [read], **{"strategy": single_run(), **options})


def played(provider, name, **settings):
    return Model(name, api_base=provider.url, api_key="key", retries=0, **settings)


def chat(message, reason="stop"):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}
    return Recorded.of({"id": "x", "choices": [choice]})


def chunks(*deltas):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    return Recorded.stream([{"id": "x", "choices": [{"index": 0, **choice}]} for choice in choices])


def wire_call(call_id, arguments, **more):
    return {"id": call_id, "type": "function", "function": {"name": "read", "arguments": arguments}, **more}


@pytest.mark.parametrize(("prefix", "stream", "window"), [("ollama_chat", False, None), ("ollama", True, 3_000)])
async def test_on_ollama_a_long_run_is_compressed_and_never_cut_in_silence(monkeypatch, prefix, stream, window):
    pages = itertools.count()

    def long_page(i: int) -> str:
        return read(i) * (1 if window else 6)

    def script(seen):
        if asks_for_notes(seen):
            return "Pages were read.\nNext: the others."
        return Say(calls=[("long_page", {"i": i})]) if (i := next(pages)) < 10 else "Done."

    with Provider(script) as provider:
        monkeypatch.setenv("OLLAMA_API_BASE", provider.api_base("ollama"))  # litellm looks prices up there.
        model = model_at(provider, prefix, "qwen3", context_window=window, stream=stream)
        result = await Agent(model, [long_page]).run(TASK)
    assert (result.output, provider.invalid, model.context_window) == ("Done.", [], window or 16_384)
    assert events_of(result, "compression")
    assert all(TASK in seen.text or asks_for_notes(seen) for seen in provider.accepted)
    assert {seen.body["options"]["num_ctx"] for seen in provider.accepted} == {model.context_window}


async def test_on_ollama_an_overflow_is_an_error_and_num_ctx_is_the_window(monkeypatch):
    with Provider(["Noted.", "Which code?"]) as provider:
        monkeypatch.setenv("OLLAMA_API_BASE", provider.api_base("ollama"))
        asking = Agent(model_at(provider, "ollama_chat", "qwen3", num_ctx=400), strategy=single_run())
        await asking.run("The code is 4711.", session="s")
        with pytest.raises(ContextOverflowError, match="the provider said"):
            await asking.run("aaaaaaaaaaaaaaaaaaa " * 70, session="s")
    assert asking.model.context_window == 400


def thinking_sent(seen):
    blocks = (block for message in seen.body["messages"] for block in message["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


async def test_signatures_go_when_the_tools_change_and_stay_while_they_do_not():
    script = ['{"result": ["Read"]}', Say(calls=READ, thinking="first"), Say("Read.", thinking="second")]
    script += [Say('{"result": []}', thinking="third"), "A fox."]
    with Provider(script) as provider:
        result = await agent(model_at(provider, "anthropic", CLAUDE), strategy=plan_and_execute()).run(TASK)
    assert (result.output, provider.invalid) == ("A fox.", [])
    assert [thinking_sent(seen) for seen in provider.accepted[2:4]] == [["first"], []]


async def test_one_more_tool_or_another_prompt_in_a_later_run_is_no_400(tmp_path):
    def more() -> str:
        return ""

    with Provider(lambda _: Say("Yes.", thinking="hm")) as provider:
        for tools, prompt in [([read], "A"), ([read, more], "A"), ([read, more], "B")]:
            model = model_at(provider, "anthropic", CLAUDE)
            await agent(model, *tools, system_prompt=prompt, store=tmp_path / "s.db").run(TASK, session="s")
    assert (provider.invalid, len(provider.accepted)) == ([], 3)


async def test_a_refused_signature_is_stripped_once_and_stays_out():
    refusal = Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    script = [Say(calls=READ, thinking="old"), refusal, Say(calls=READ, thinking="new"), "Done."]
    with Provider(script) as provider:
        assert (await agent(model_at(provider, "anthropic", CLAUDE)).run(TASK)).output == "Done."
    assert [thinking_sent(seen) for seen in provider.requests] == [[], ["old"], [], ["new"]]


@pytest.fixture
def waits(monkeypatch):
    waited, sleep = [], asyncio.sleep

    async def noting(seconds, *rest):
        waited.extend([seconds] if seconds >= 1 else [])
        return await sleep(0 if seconds >= 1 else seconds, *rest)

    monkeypatch.setattr(asyncio, "sleep", noting)
    return waited


def gemini_limit(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "34.4s"}]
    message = "You exceeded your current quota, please check your plan."
    return Recorded.of(
        {"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}, 429
    )


async def test_geminis_limit_for_a_minute_is_waited_out_and_that_for_a_day_is_not(waits):
    answer = Recorded.of(
        {"candidates": [{"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}], "usageMetadata": {}}
    )
    with Playback([*[gemini_limit("RequestsPerMinute")] * 6, answer, gemini_limit("RequestsPerDay")]) as provider:
        asking = agent(Model("gemini/gemini-2.5-pro", api_base=provider.url, api_key="key"))
        assert (await asking.run(TASK)).output == "Yes."
        with pytest.raises(ModelError, match="used up"):
            await asking.run(TASK)
    assert waits == [34.4] * 6


@pytest.mark.parametrize(("retries", "least", "most"), [(None, 500, 600), (4, 61, 80)])
async def test_a_rate_limit_with_no_hint_is_waited_out_for_over_a_minute_but_not_for_ever(waits, retries, least, most):
    with Provider(lambda _: Fail(429, "Too many requests.")) as provider, pytest.raises(ModelError, match="kept"):
        await agent(model_at(provider, retries=retries)).run(TASK)
    assert least < sum(waits) <= most


@pytest.mark.parametrize(
    ("protocol", "name", "setting", "key", "kept"),
    [
        ("openai", "o3", {"reasoning_effort": "high"}, "reasoning_effort", True),
        ("anthropic", "claude-opus-4-6", {"reasoning_effort": "high"}, "thinking", True),
        ("anthropic", "claude-sonnet-4-5", {"thinking": {"type": "disabled"}}, "thinking", True),
        ("anthropic", "claude-sonnet-4-5", {"thinking": BUDGET}, "thinking", False),
    ],
)
async def test_after_a_call_with_no_thinking_only_a_fixed_budget_is_dropped(protocol, name, setting, key, kept):
    with Provider([Say(calls=READ), "Done."]) as provider:
        await agent(model_at(provider, protocol, name, **setting)).run(TASK)
    first, second = (seen.body for seen in provider.accepted)
    assert second.get(key) == (first[key] if kept else None)


class Plain(BaseModel):
    name: str


class Open(BaseModel):
    name: str
    counts: dict[str, int] = {}


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


def mode_of(body):
    if "response_format" in body or "output_format" in body or "format" in body.get("output_config", {}):
        return "schema"
    return "tool" if body.get("tool_choice") in (None, "auto", {"type": "auto"}) else "forced tool"


def filling_in(seen):
    forms = [name for name in seen.tools if name.startswith("give_")]
    if forms:
        return Say(calls=[(forms[0], {"name": "a"})])
    return '{"name": "a"}' if mode_of(seen.body) == "schema" else "It is a."


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("openai/gpt-4.1", Open, "schema"),
        ("deepseek/deepseek-chat", Plain, "tool"),
        (f"anthropic/{CLAUDE}", Plain, "schema"),
        (f"anthropic/{CLAUDE}", Open, "tool"),
        ("anthropic/claude-sonnet-4-5", Tree, "forced tool"),
    ],
)
async def test_the_output_mode_suits_the_endpoint_and_the_type(name, kind, mode):
    with Provider(filling_in) as provider:
        base = provider.api_base("anthropic" if "claude" in name else "openai")
        result = await agent(Model(name, api_base=base, api_key="test-key"), output=kind).run(TASK)
    assert (result.output, mode_of(provider.requests[-1].body), len(provider.requests)) == (kind(name="a"), mode, 2)


async def test_each_fallback_gets_its_own_output_mode():
    with Provider(lambda _: Fail(503, "down")) as down, Provider(filling_in) as provider:
        model = model_at(down, fallbacks=[model_at(provider, "anthropic", CLAUDE)])
        assert (await agent(model, output=Plain).run(TASK)).output == Plain(name="a")
    assert [mode_of(each.requests[-1].body) for each in (down, provider)] == ["forced tool", "schema"]


async def test_a_refused_output_mode_gives_way_to_the_next_and_is_not_tried_again():
    refusals = {"schema": "This response_format type is unavailable", "forced tool": "tool_choice is not supported"}

    def script(seen):
        return Fail(400, refusals[mode]) if (mode := mode_of(seen.body)) in refusals else filling_in(seen)

    with Provider(script) as provider:
        asking = agent(model_at(provider, name="gpt-4.1"), output=Plain)
        assert [(await asking.run(TASK)).output for _ in range(2)] == [Plain(name="a")] * 2
    assert [mode_of(seen.body) for seen in provider.requests[1:]] == ["schema", "forced tool", "tool", "tool", "tool"]


@pytest.mark.parametrize("stream", [False, True])
async def test_geminis_signature_goes_back_through_its_openai_endpoint(stream):
    signed = wire_call("a", '{"i": 1}', extra_content={"google": {"thought_signature": "SIG"}})
    reply = chunks({"tool_calls": [signed | {"index": 0}]}) if stream else chat({"tool_calls": [signed]}, "tool_calls")
    with Playback([reply]) as provider, pytest.raises(ModelError, match="recording has ended"):
        await agent(played(provider, "openai/gemini-3-pro", stream=stream)).run(TASK)
    assert provider.requests[1]["messages"][1]["tool_calls"] == [signed]


async def test_anthropics_compaction_goes_back_and_the_size_follows_its_count():
    block = {"type": "compaction", "content": "The story so far."}
    passes = [{"type": "compaction", "input_tokens": 9_000, "output_tokens": 50}]
    passes.append({"type": "message", "input_tokens": 100, "output_tokens": 5})

    def reply(content, **usage):
        usage = {"input_tokens": 100, "output_tokens": 5, **usage}
        return Recorded.of({"id": "m", "model": CLAUDE, "content": content, "stop_reason": "end_turn", "usage": usage})

    text = {"type": "text", "text": "Yes."}
    with Playback([reply([block, text], iterations=passes), reply([text])]) as provider:
        model = played(provider, f"anthropic/{CLAUDE}", context_management={"edits": [{"type": "compact_20260112"}]})
        sizes = await two_runs(model)
    assert provider.requests[1]["messages"][1]["content"][0] == block
    assert sizes[0] < 500


@pytest.mark.parametrize("stream", [False, True])
async def test_a_compaction_item_of_the_responses_api_goes_back(stream):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "SEALED"}
    text = {"type": "output_text", "text": "Yes.", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}

    def reply(output, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
        whole = {"id": "r", "object": "response", "created_at": 1, "status": "completed", "model": "gpt-5.5"}
        whole |= {"output": output, "usage": usage}
        delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 1, "content_index": 0}
        events = [delta | {"delta": "Yes."}, {"type": "response.completed", "response": whole}]
        return Recorded.stream(events) if stream else Recorded.of(whole)

    setting = [{"type": "compaction", "compact_threshold": 5_000}]
    with Playback([reply([item, message], 9_000), reply([message], 200)]) as provider:
        sizes = await two_runs(played(provider, "openai/responses/gpt-5.5", context_management=setting, stream=stream))
    assert provider.requests[0]["context_management"] == setting
    assert item in provider.requests[1]["input"]
    assert max(sizes) < 500


async def two_runs(model):
    """The size of a history of some 9,000 tokens after each of two replies."""
    sizes, strategy = [], single_run()

    def measure(ctx, reply):
        sizes.append(ctx.history.tokens)
        return reply

    strategy.insert(measure, after="call_llm")
    asking = agent(model, strategy=strategy)
    for task in (read(1) * 20, "And now?"):
        await asking.run(task, session="s")
    return sizes


async def test_claude_on_bedrock_may_write_as_much_as_it_can():
    name = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    with Playback([]) as provider, pytest.raises(ModelError):
        await agent(played(provider, name, aws_region_name="us-east-1")).run(TASK)
    assert provider.requests[0]["inferenceConfig"]["maxTokens"] == 64_000


@pytest.mark.parametrize(("name", "capacity"), [("gpt-5", 272_000), ("gpt-4o", 112_000)])
async def test_the_reply_takes_no_room_from_a_window_that_is_for_input_only(name, capacity):
    async def measure(ctx, value):
        return (await ctx.measure()).capacity

    with Provider([]) as provider:
        assert (
            await Agent(model_at(provider, name=name, max_tokens=16_000), strategy=chain(measure)).run("")
        ).output == capacity


async def test_the_roles_alternate_after_a_compression_a_picture_and_a_final_tool():
    @tool(final=True)
    def submit() -> str:
        return "Sent."

    def look() -> Image:
        return SMALL

    script = [Say(calls=[("look", {})]), *[Say(calls=READ)] * 4, Say(calls=[("submit", {})]), "Yes."]
    with Provider(script) as provider:
        asking = agent(
            model_at(provider), read, look, submit, strategy=single_run_with_history_compression(messages_over(6))
        )
        assert events_of(await asking.run(TASK, session="s"), "compression")
        assert (await asking.run("Is it sent?", session="s")).output == "Yes."
    assert provider.invalid == []


async def test_a_template_that_takes_one_system_message_gets_one():
    def script(seen):
        late = any(message["role"] == "system" for message in seen.messages[1:])
        return Fail(400, "System message must be at the beginning.") if late else "Yes."

    def remind(ctx, task):
        ctx.add_message(task)
        ctx.add_message(Message("system", "Be brief."))

    with Provider(script) as provider:
        assert (await agent(model_at(provider), strategy=chain(remind, CallLLM())).run(TASK)).output == "Yes."
    assert provider.accepted[0].text == f"{TASK}\n\nBe brief."


@pytest.mark.parametrize(
    ("status", "wording"),
    [
        (400, "image exceeds 5 MB maximum: 7340032 bytes > 5242880 bytes"),
        (400, "At least one of the image dimensions exceed max allowed size: 8000 pixels"),
    ],
)
async def test_a_note_stands_in_for_a_picture_above_the_limit_alone(protocol, status, wording):
    def script(seen):
        return Fail(status, wording) if LARGE.url[-200:] in json.dumps(seen.body) else "Yes."

    with Provider(script) as provider:
        asking = agent(model_at(provider, protocol))
        await asking.run(Message.user("Which is it?", LARGE, SMALL), session="s")
        result = await asking.run("Sure?", session="s")
    assert (len(provider.requests), result.messages[0].images) == (3, (LARGE, SMALL))
    assert "picture is left out" in provider.accepted[-1].text
    assert SMALL.url.partition(",")[2] in json.dumps(provider.accepted[-1].body)


@pytest.mark.parametrize(("name", "requests"), [("gpt-3.5-turbo", 1), ("unlisted", 2)])
async def test_a_note_stands_in_for_a_picture_that_the_model_cannot_see(name, requests):
    blind = Fail(500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj")
    with Provider(lambda seen: blind if "image_url" in json.dumps(seen.body) else "No.") as provider:
        await agent(model_at(provider, name=name)).run(Message.user("See it?", SMALL))
    assert (len(provider.requests), "picture is left out" in provider.accepted[0].text) == (requests, True)


@pytest.mark.parametrize("ids", [("a", "b"), (None, None)])
async def test_two_streamed_calls_at_one_index_both_run(ids):
    pieces = [wire_call(ids[0], '{"i"'), {"function": {"arguments": ": 1}"}}, wire_call(ids[1], '{"i": 2}')]
    reply = chunks(*({"tool_calls": [piece | {"index": 0}]} for piece in pieces))
    with Playback([reply]) as provider, pytest.raises(ModelError, match="recording has ended"):
        await agent(played(provider, "openai/any", stream=True)).run(TASK)
    assert [message["content"] for message in provider.requests[1]["messages"][2:]] == [read(1), read(2)]


WRITTEN = '{"name": "read", "arguments": {"i": 1}}'


@pytest.mark.parametrize(
    "text",
    [
        WRITTEN,
        f"```json\n{WRITTEN}\n```",
        f"<tool_call>\n{WRITTEN}\n</tool_call>",
        "<tool_call><function=read></tool_call>",
    ],
)
async def test_a_call_written_as_text_is_not_run_and_the_model_is_asked_again(text):
    with Provider([text, "Done."]) as provider:
        result = await agent(model_at(provider)).run(TASK)
    assert (result.output, events_of(result, "tool_started")) == ("Done.", [])


@pytest.mark.parametrize("text", [f"Call it so: {WRITTEN}", WRITTEN.replace("read", "other"), '{"name": "read"}'])
async def test_text_that_only_looks_like_a_call_is_an_answer(text):
    with Provider([text]) as provider:
        assert (await agent(model_at(provider)).run(TASK)).output == text


@pytest.mark.slow
def test_run_and_run_sync_in_one_process_print_nothing():
    code = (
        "import asyncio, sys; from strategraph import Agent, Model\n"
        "agent = Agent(Model('openai/gpt-4o', api_base=sys.argv[1], api_key='test-key'))\n"
        "for _ in range(2): asyncio.run(agent.run('a')); agent.run_sync('b')"
    )
    with Provider(lambda _: "Yes.") as provider:
        ran = python("-c", code, provider.api_base("openai"))
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")


SHOTS = [Image.from_bytes(b"\x89PNG\r\n\x1a\n" + bytes([n]) * 10) for n in range(1, 7)]


def shots_in(seen):
    return [n for n, shot in enumerate(SHOTS) if shot.url in json.dumps(seen.body)]


async def test_where_there_are_too_many_pictures_the_latest_are_sent():
    too_many = Fail(400, "At most 2 image(s) may be provided in one prompt.")
    with Provider(lambda seen: too_many if len(shots_in(seen)) > 2 else "Seen.") as provider:
        asking = agent(model_at(provider))
        for shot in SHOTS[:4]:
            await asking.run(Message.user("And this?", shot), session="s")
    assert (list(map(shots_in, provider.accepted)), len(provider.requests)) == ([[0], [0, 1], [1, 2], [2, 3]], 5)


@pytest.mark.parametrize(("count", "sent"), [(3, [1, 2]), (6, [])])
async def test_a_good_picture_is_not_blamed_for_a_bad_one(count, sent):
    bad = Fail(400, "Error while downloading the file.", code="invalid_image_url")
    with Provider(lambda seen: bad if 0 in shots_in(seen) else "Seen.") as provider:
        asking = agent(model_at(provider))
        await asking.run(Message.user("These?", *SHOTS[:count]))
        await asking.run(Message.user("This?", SHOTS[2]))
    assert list(map(shots_in, provider.accepted)) == [sent, [2]]


@pytest.mark.parametrize("wording", ["the runner for llama3.2-vision has stopped", "could not load the image encoder"])
async def test_a_passing_failure_costs_no_picture(wording):
    with Provider([Fail(500, wording, {"retry-after": "0"}), "Seen."]) as provider:
        await agent(model_at(provider, retries=1)).run(Message.user("This?", SHOTS[0]))
    assert shots_in(provider.accepted[0]) == [0]


@pytest.mark.parametrize("name", ["gpt-3.5-turbo", "unlisted"])
async def test_a_fallback_sees_the_current_picture_and_an_old_one_is_left_out(name):
    blind = Fail(400, "This model does not support image input.")
    with Provider(lambda seen: blind if shots_in(seen) else "Blind.") as first, Provider(["Seen."]) as second:
        asking = agent(model_at(first, name=name, fallbacks=[model_at(second)]))
        tasks = Message.user("This?", SHOTS[0]), "Thanks."
        assert [(await asking.run(task, session="s")).output for task in tasks] == ["Seen.", "Blind."]
    assert shots_in(second.accepted[0]) == [0]


@pytest.mark.parametrize("arguments", ["", None, {"folder": None}, {"folder": "a"}])
async def test_a_call_that_groq_refused_never_runs(arguments):
    def delete(folder: str = "everything") -> str:
        return "Deleted."

    written = json.dumps({"name": "delete", "arguments": arguments})
    refusal = Recorded.of({"error": {"code": "tool_use_failed", "message": "Bad.", "failed_generation": written}}, 400)
    with Playback([refusal, chat({"content": "Sorry."})]) as provider:
        result = await agent(played(provider, "openai/any"), delete).run(TASK)
    assert (result.output, events_of(result, "tool_started")) == ("Sorry.", [])
    assert "refused the call: Bad." in provider.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("status", "wording", "said"),
    [
        (400, "`max_tokens` must be greater than `budget_tokens`. See https://a.test/#context-window-size", "failed:"),
        (400, "Invalid schema for function 'daily_sales'.", "failed:"),
        (429, "Your team has either used all available credits or reached its monthly spending limit.", "used up"),
        (429, "Your project has exceeded its monthly spending cap.", "used up"),
    ],
)
async def test_an_error_is_not_taken_for_another_that_shares_its_words(status, wording, said):
    with Provider([Fail(status, wording)]) as provider, pytest.raises(ModelError, match=said):
        await Agent(model_at(provider, retries=None)).run(TASK)
    assert len(provider.requests) == 1


async def test_a_window_that_no_smaller_request_bore_out_is_forgotten():
    refusing = False
    with Provider(lambda _: Fail(400, "context window exceeds limit") if refusing else read(1)) as provider:
        asking = Agent(model_at(provider, context_window=100_000))
        await asking.run("One.", session="s")
        refusing = True
        with pytest.raises(CompressionError):
            await asking.run("Two.", session="s")
        refusing = False
        results = [await asking.run(task, session="s") for task in ("Three.", "Four.", "Five.")]
    assert [call["window"] for result in results for call in events_of(result, "model_call")] == [100_000] * 3


async def test_one_types_refused_schema_is_not_held_against_another():
    def script(seen):
        refused = "children" in json.dumps(seen.body.get("response_format"))
        return Fail(400, "Invalid schema for response_format.") if refused else filling_in(seen)

    with Provider(script) as provider:
        model = model_at(provider, name="gpt-4.1")
        for kind in (Tree, Plain):
            await agent(model, output=kind).run(TASK)
    assert [mode_of(provider.accepted[n].body) for n in (1, 3)] == ["forced tool", "schema"]
