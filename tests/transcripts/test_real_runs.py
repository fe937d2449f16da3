import pytest

from strategraph.experiments import compare, load_transcripts
from tests.transcripts.samples import assert_valid, calls_of, load_one

# Counted in the raw JSON without the loader, in the order of the files' names.
EXPECTED = {
    "atif": ("atif", [2]),
    "bedrock": ("bedrock", [1]),
    "claude-code": ("claude-code", [12, 13]),
    "cline": ("anthropic", [11]),
    "codex": ("codex", [18]),
    "gemini-cli": ("gemini-cli", [11]),
    "langchain": ("langchain", [1, 1]),
    "mini-swe-agent": ("openai-chat", [138, 156, 97, 104, 107, 100]),
    "mini-swe-agent-v1": ("fenced-commands", [91]),
    "nemo-gym": ("openai-responses", [9, 14, 16, 11, 18]),
    "otel-genai": ("otel-genai", [3]),
    "pi": ("pi", [2]),
    "swe-smith": ("swe-agent", [22]),
    "tau-bench": ("openai-chat", [8, 0, 7, 20, 6, 6, 6, 5, 0, 0, 9, 10, 2, 14, 8, 3, 0, 11, 3, 5, 3, 4, 5, 2, 7]),
}


@pytest.mark.parametrize("folder", EXPECTED)
def test_real_runs_load_with_all_their_calls_and_save_without_loss(folder, transcripts, tmp_path):
    format, counts = EXPECTED[folder]
    runs = load_transcripts(transcripts / folder)
    assert [(run.format, len(calls_of(run))) for run in runs] == [(format, count) for count in counts]
    for run in runs:
        assert_valid(run)
        assert run.warnings == ()
        assert run.repairs.keys() <= {"missing result added", "task taken from metadata"}
        assert not any(message.origin == "repair" for message in run.messages[:-1])
        run.save(tmp_path / "saved.json")
        assert load_one(tmp_path / "saved.json").messages == run.messages


@pytest.mark.parametrize("folder", ["bedrock", "claude-code", "codex", "gemini-cli", "langchain", "otel-genai", "pi"])
def test_real_runs_are_replayed_with_a_request_for_each_reply(folder, transcripts):
    comparison = compare(transcripts / folder, window=64_000, variants=["none"])
    assert comparison["none"].turns == sum(run.turns for run in load_transcripts(transcripts / folder))


@pytest.mark.parametrize(
    ("name", "tool", "output"),
    [("bedrock/converse.json", "temperature", "30°C"), ("langchain/logged-input.json", "Web-Search", "Example Result")],
)
def test_requests_that_look_like_plain_chats_keep_their_call_result_and_schema(name, tool, output, transcripts):
    run = load_one(transcripts / name)
    (result,) = (message for message in run.messages if message.role == "tool")
    assert (calls_of(run)[0].name, run.tools[0]["name"]) == (tool, tool)
    assert output in result.content
