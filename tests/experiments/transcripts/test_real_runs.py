import pytest

from strategraph.experiments import load_transcripts
from tests.experiments.transcripts.samples import assert_valid, calls_of, load_one

# Counted in the raw JSON without the loader, in the order of the files' names.
EXPECTED = {
    "atif": ("atif", [2]),
    "claude-code": ("claude-code", [12, 13]),
    "cline": ("anthropic", [11]),
    "mini-swe-agent": ("openai-chat", [138, 156, 97, 104, 107, 100]),
    "mini-swe-agent-v1": ("fenced-commands", [91]),
    "nemo-gym": ("openai-responses", [9, 14, 16, 11, 18]),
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
        assert run.repairs.keys() <= {"missing result added", "task taken from metadata"}
        assert not any(message.origin == "repair" for message in run.messages[:-1])
        run.save(tmp_path / "saved.json")
        assert load_one(tmp_path / "saved.json").messages == run.messages
