"""Every recording of a real provider, replayed through litellm: what we make of a reply, and what we send next.

The recordings are from pydantic/pydantic-ai (MIT) and vercel/ai (Apache-2.0). They are read in place.
"""

import contextlib
import json
from dataclasses import dataclass, field

import pytest

from strategraph import Agent, Image, IncompleteReplyError, Message, Model, ModelError, tool
from strategraph.strategies import single_run
from tests.support.playback import RECORDINGS, Playback, read_recording

pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not here")

SONNET, GEMINI, GROQ = "anthropic/claude-sonnet-4-5", "gemini/gemini-3-flash-preview", "groq/openai/gpt-oss-120b"
NOVA, RESPONSES = "bedrock/us.amazon.nova-micro-v1:0", "openai/responses/gpt-5.5"
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1_024}}


@dataclass
class Case:
    """Each reply is its finish reason, the start of its text or the tools that it calls, and its input tokens."""

    model: str
    replies: list
    error: str | None = None
    settings: dict = field(default_factory=dict)
    goes_back: str | None = None
    """For a recording that ends before the next request: a key whose value that request must carry."""


def calls(names, tokens, reason="tool_calls"):
    return reason, names.split(), tokens


def says(text, tokens, reason="stop"):
    return reason, text, tokens


CASES = {
    "anthropic_cache_real_api": Case(SONNET, [says("# What is Python?", 1_114), says("Python is a beginner", 1_532)]),
    "anthropic_model_thinking_part_redacted_stream": Case(SONNET, [says("I notice", 92)], None, BUDGET, "data"),
    "anthropic_opus_46_adaptive_thinking_accepts_tool_output[unified]": Case(
        "anthropic/claude-opus-4-6", [calls("final_result", 671)]
    ),
    "anthropic_tool_with_thinking": Case(SONNET, [calls("get_user_country", 398), says("Based", 566)], None, BUDGET),
    "multiple_parallel_tool_calls": Case(SONNET, [calls("retrieve_entity_info " * 4, 423), says("Based on", 771)]),
    "model_name_suggestion[anthropic]": Case("anthropic/claude-sonet-4-5", [], "does not know .*check the name"),
    "anthropic-clear-thinking.1.chunks": Case(SONNET, [says("925 ÷ 5 = 185", 69)], None, BUDGET, "signature"),
    "anthropic-refusal": Case(SONNET, [says("This request triggered", 18, "refusal")]),
    "anthropic-refusal.chunks": Case(SONNET, [says("This request triggered", 18, "refusal")]),
    "anthropic-tool-no-args.chunks": Case(SONNET, [calls("updateIssueList", 565)]),
    "bedrock_anthropic_tool_with_thinking": Case(
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        [calls("get_user_country", 397), says("Based on your location", 539)],
        settings=BUDGET,
    ),
    "bedrock_model_iter_stream": Case(NOVA, [calls("get_temperature", 471), says("The current temperature", 577)]),
    "bedrock_model_max_tokens": Case(NOVA, [says("The capital of France is", 13, "length")]),
    "bedrock_thinking_high_qwen_variant": Case("bedrock/qwen.qwen3-32b-v1:0", [says("", 15, "empty"), says("ok", 39)]),
    "cerebras_thinking_part_survives_multiturn": Case("cerebras/gpt-oss-120b", [says("4.", 79), says(r"\(4 + 3", 98)]),
    "deepseek_deferred_capability_with_thinking": Case(
        "deepseek/deepseek-reasoner",
        [calls("load_capability", 563), calls("get_player_name roll_dice", 875), says("🎉", 976)],
    ),
    "deepseek-tool-call.chunks": Case(
        "deepseek/deepseek-reasoner", [calls("weather", 339)], goes_back="reasoning_content"
    ),
    "google_instructions_only_with_tool_calls": Case(
        GEMINI,
        [
            calls("generate_topic " * 3, 83),
            *(calls("generate_topic", tokens) for tokens in (348, 415, 546)),
            calls("final_result", 679),
        ],
    ),
    "google_model_max_tokens_thinking_model_empty_response": Case(GEMINI, [says("", 15, "length")]),
    "google_model_safety_settings": Case(GEMINI, [says("", 14, "content_filter")]),
    "google_streaming_tool_call_thought_signature": Case(GEMINI, [calls("get_country", 29), says("The capital", 257)]),
    "multimodal_tool_return_matrix[tool_return_content-url-image-google_vertex]": Case(
        GEMINI, [calls("list_files", 22), calls("get_file", 54), calls("get_file", 146)], "Cannot fetch content"
    ),
    "google-429-retry-info": Case(GEMINI, [], "kept failing .*try again later"),
    "google-tool-call-gemini3.chunks": Case(GEMINI, [calls("weather", 29)], goes_back="thoughtSignature"),
    "tool_use_failed_error": Case(
        GROQ,
        [
            calls("get_something_by_name", None, "malformed_call"),
            calls("get_something_by_name", 301),
            says("The first call", 336),
        ],
    ),
    "tool_use_failed_error_streaming": Case(
        GROQ,
        [
            calls("get_something_by_name", None, "malformed_call"),
            calls("get_something_by_name", 304),
            says("The tool", 339),
        ],
    ),
    "image_as_binary_content_tool_response": Case(
        "mistral/pixtral-12b-latest", [calls("get_image", 65), says("The image shows a kiwi", 1_540)]
    ),
    "mistral-incremental-tool-call.chunks": Case("mistral/mistral-large-latest", [calls("webSearchTool", 171)]),
    "mistral-reasoning.chunks": Case("mistral/magistral-medium-2507", [says("2 + 2 = 4", 10)]),
    "ollama_cloud_tool_output": Case("openai/gpt-oss:20b", [says("Paris.", 134), calls("final_result", 206)]),
    "run_stream_sync_streams_real_model": Case(
        "openai/gpt-4o-mini", [calls("get_capital", 53), says("The capital", 78)]
    ),
    "openai_responses_phase_live": Case(RESPONSES, [calls("get_capital", 63), says("The capital of Potato", 150)]),
    "openai_responses_stream": Case(RESPONSES, [calls("get_capital", 255), says("The capital of France", 278)]),
    "openai_responses_thinking_with_tool_calls": Case(RESPONSES, [calls("update_plan", 124), says("Softly", 2_087)]),
    "openai-error.1.chunks": Case(RESPONSES, [], "credit or the quota .* is used up"),
    "openai-phase.1.chunks": Case(RESPONSES, [says("Got it", 7_112)], goes_back="phase"),
    "openrouter_preserve_reasoning_block": Case(
        "openrouter/openai/gpt-5-mini", [says("Hello!", 8), says("Short answer", 41)], goes_back="data"
    ),
    "openrouter_stream_error": Case("openrouter/minimax/minimax-m2:free", [], "Token limit reached"),
    "openrouter_stream_with_reasoning": Case("openrouter/openai/o3", [says("I\u2019m ChatGPT", 9)], goes_back="data"),
    "xai-tool-call.chunks": Case("xai/grok-3-mini", [calls("weather", 291)]),
}
FILES = {path.stem.removeprefix("test_"): path for path in RECORDINGS.glob("*/*/*")}


def test_every_recording_has_a_case():
    assert FILES.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
async def test_the_replies_are_read_and_the_next_request_is_as_the_provider_took_it(name):
    case, recorded = CASES[name], read_recording(FILES[name])
    replies, error, sent = await replay(case, recorded)

    assert len(replies) == len(case.replies)
    for (reason, expected, tokens), (message, called) in zip(case.replies, replies, strict=True):
        assert called["finish_reason"] == reason
        assert tokens is None or called["input_tokens"] == tokens
        if isinstance(expected, list):
            assert [call.name for call in message.tool_calls] == expected
            assert not any(call.problem or len(call.id) > 64 for call in message.tool_calls)
        else:
            assert message.content.strip().startswith(expected)
    if case.error:
        with pytest.raises(ModelError, match=case.error):
            raise error

    for ours, theirs in zip(sent, recorded, strict=False):
        if case.replies[:1] == [says("", 15, "empty")]:  # Their client complains of an empty reply. We ask again.
            assert ours == sent[0]
        elif theirs.request and theirs.status == 200:
            assert shape(ours) == shape(theirs.request)
            assert keys(ours) <= keys(theirs.request) | {"content", "type"}
    if case.goes_back:
        given = values(case.goes_back, [json.loads(line.removeprefix("data:")) for line in json_lines(recorded[-1])])
        back = values(case.goes_back, sent[-1])
        assert back
        assert "".join(back) == "".join(given) or set(back) <= set(given)


async def replay(case, recorded):
    """Answers each call and asks a new question after each answer, until one request more than was recorded."""
    names = {name for _, expected, _ in case.replies if isinstance(expected, list) for name in expected}
    settings = case.settings | ({"aws_region_name": "us-east-1"} if case.model.startswith("bedrock/") else {})
    error = None
    with Playback(recorded) as provider:
        model = Model(
            case.model, api_base=provider.url, api_key="key", retries=0, stream=recorded[0].is_stream, **settings
        )
        agent = Agent(model, map(stand_in, names), strategy=single_run())
        while error is None:
            try:
                with contextlib.suppress(IncompleteReplyError):
                    await agent.run("A question.", session="s")
            except ModelError as raised:
                error = raised
    events = await agent.store.read("s")
    called = [event.data for event in events if event.type == "model_call"]
    kept = (message for message in error.result.messages if message.role == "assistant")
    messages = [Message("assistant", "") if each["finish_reason"] == "empty" else next(kept) for each in called]
    return list(zip(messages, called, strict=True)), error, provider.requests


def stand_in(name):
    def answer():
        return Image.from_bytes(b"\xff\xd8\xff\xe0 a picture") if name == "get_image" else "A result."

    return tool(answer, name=name, description="A tool.")


OPAQUE = ("signature", "thoughtSignature", "encrypted_content", "phase", "reasoning", "reasoning_content", "name")


def conversation(request):
    items = request.get("messages") or request.get("contents") or request["input"]
    # One recording has a call that its client made up.
    return [item for item in items if item.get("role") != "system" and "auto_load_" not in json.dumps(item)]


def shape(request):
    """Who speaks in what order, the tools called, the pictures, and all that the provider wants back as it gave it."""
    return [
        (
            item.get("role") or item["type"],
            {key: found for key in OPAQUE if (found := values(key, item))},
            len(values("url", item)),
        )
        for item in conversation(request)
    ]


def keys(request):
    return {key for item in conversation(request) for key in item}


def values(key, data):
    """Google takes either spelling of a key, and either alphabet of base64."""
    if isinstance(data, list):
        return [value for item in data for value in values(key, item)]
    found = []
    for name, value in data.items() if isinstance(data, dict) else ():
        if name.replace("_", "").lower() == key.replace("_", "").lower() and isinstance(value, str):
            found.append(value.replace("-", "+").replace("_", "/") if key == "thoughtSignature" else value)
        elif name not in ("input", "args") or isinstance(value, list):
            found += values(key, value)
    return found


def json_lines(recorded):
    lines = recorded.body.decode().splitlines()
    return [line for line in lines if line.startswith(("data: {", "{"))]
