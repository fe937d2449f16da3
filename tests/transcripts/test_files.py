import copy
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strategraph.experiments import TranscriptError, load_transcripts
from tests.transcripts.samples import (
    SAMPLES,
    as_file,
    as_lines,
    assert_valid,
    chat,
    load_one,
    refusal,
    reply,
    user,
    write,
)

MAX_BYTES, MAX_DEPTH = 128 * 2**20, 100
CHAT = [*chat(), user("one\u2028two\x85three " + '[{"\\' * 200), reply("Bye.")]
LINES = as_lines(CHAT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\r\n", "\n\n \n"])
def test_encodings_and_line_ends_read_like_a_clean_file(encoding, line_end, tmp_path):
    for text in LINES, as_file({"messages": CHAT}):
        write(tmp_path / "run.log", (line_end + text.replace("\n", line_end)).encode(encoding))
        run = load_one(tmp_path)
        assert (run.messages, run.warnings) == (load_one(CHAT).messages, ())


def test_a_last_line_cut_anywhere_gives_a_warning(tmp_path):
    last = '{"role": "user", "content": "設\\u00e9\\n", "n": [-1.5e3, true, null]}'.encode()
    for length in range(1, len(last)):
        path = write(tmp_path / "run.jsonl", LINES.encode() + last[:length])
        run = load_one(path)
        assert len(run.messages) == len(CHAT)
        assert run.warnings == (f"{path}, line 9: the last line is half-written and was left out.",)


def test_damaged_bytes_give_a_warning(tmp_path):
    run = load_one(write(tmp_path / "f", LINES.encode().replace(b"Bye", b"B\xffe")))
    assert [warning.split(", ")[-1] for warning in run.warnings] == ["line 8: bytes that are not utf-8 were replaced."]


BAD_FILES = [
    ("", ": the file is empty"),
    (b"\x1f\x8b\x08\x00\x00\xff\x00\x00", ": this is binary data"),
    ("# Notes", ", line 1, column 1: not valid JSON"),
    (f"```json\n{LINES}```", ", line 1, column 1: not valid JSON: remove the Markdown fence"),
    ('{"name": "package"}', ": this is an unknown format. Convert it to OpenAI chat messages"),
    (json.dumps(chat(), indent=1)[:40], ", line 4, column 14: not valid JSON: the file is cut off"),
    ('{"role":\n' + LINES, ", line 1: not valid JSON: the line is cut off"),
    (LINES + '{"role": "us\n' + LINES, ", line 9: not valid JSON: the line is cut off"),
    (LINES + '{"role" "user"}', ", line 9, column 9: not valid JSON: expecting ':'"),
    (LINES + "[" + "1" * 5000 + "]", ", line 9: a number has too many digits"),
    (LINES + "[" * 100_000, f", line 9: the JSON is nested deeper than the limit of {MAX_DEPTH}"),
    (as_lines([user(), {"content": "x"}]), ', line 2: "role" is missing'),
    (as_lines([user(), {"role": "\x1b[2J"}]), ', line 2: the role is "\\x1b[2J", not'),
    (json.dumps([chat(), [user(), 7]]), ", run 2, message 2: a message must be an object, not a number"),
    (json.dumps([user(), {**reply(), "tool_calls": [{}]}]), ', message 2, call 1: "name" is missing'),
    (as_lines([{"messages": chat()}, {"messages": [user()]}]), ", line 2: the run has no reply"),
    (as_lines([{"messages": chat()}, {"messages": None}]), ", line 2: this is not a run"),
]


@pytest.mark.parametrize(("text", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_gets_its_name_place_and_cause(text, message, tmp_path):
    path = write(tmp_path / "run.json", text)
    assert refusal(path).startswith(f"{path}{message}")


def test_a_file_over_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "big.json: the file is over the limit of 128 MiB" in refusal(tmp_path / "big.json")


def test_other_bad_sources_are_refused(tmp_path):
    circular = user()
    circular["content"] = [circular]
    assert "no such file or folder" in refusal(tmp_path / "absent")
    assert "the folder has no transcripts" in refusal(tmp_path)
    assert "is empty" in refusal("")
    assert "an empty list" in refusal([])
    assert "from int" in refusal(7)
    assert "not JSON data (found set)" in refusal([user({1})])
    assert "not JSON data" in refusal([circular])
    with pytest.raises(TranscriptError, match="Cannot write"):
        load_one(chat()).save(tmp_path)


@pytest.mark.slow
def test_loading_does_not_import_litellm(tmp_path):
    code = (
        "import sys; from strategraph.experiments import load_transcripts;"
        "load_transcripts(sys.argv[1]); print('litellm' in sys.modules)"
    )
    command = [sys.executable, "-c", code, write(tmp_path / "f", LINES)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "False\n"


ODD = [None, True, 0, 1.5, "", "user", "assistant", "tool", "image", "thinking", "\ud800", [], [None], [[]], {}, [{}]]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutated(value, random):
    value = json.loads(json.dumps(value))
    for _ in range(random.randint(1, 3)):
        places = list(slots(value))
        if places:
            (holder, key), (other, other_key) = random.choice(places), random.choice(places)
            holder[key] = copy.deepcopy(random.choice([*ODD, *[other[other_key]] * 4]))
            if random.random() < 0.2:
                del holder[key]
    data = bytearray(as_file(value).encode(errors="backslashreplace"))
    if data and random.random() < 0.15:
        start = random.randrange(len(data))
        data[start : start + random.choice([0, 1, 10_000])] = random.randbytes(random.randint(0, 2))
    return bytes(data)


@pytest.mark.slow
@settings(max_examples=30)
@given(random=st.randoms(use_true_random=True))
def test_a_mutated_file_is_either_valid_or_refused_by_name(random, tmp_path):
    for sample in SAMPLES.values():
        path = write(tmp_path / "run.json", mutated(sample(), random))
        try:
            runs, message = load_transcripts(path), None
        except TranscriptError as error:
            runs, message = [], str(error)
        assert runs or message.startswith(str(path))
        for run in runs:
            assert_valid(run)
            run.save(tmp_path / "saved.json")
            assert load_one(tmp_path / "saved.json").messages == run.messages
