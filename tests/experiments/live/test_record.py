import codecs
import dataclasses
import re
import signal
import sys

import pydantic
import pytest

from strategraph import Agent, Message, StoreError
from strategraph.experiments import Experiment
from strategraph.experiments.live.record import RecordFile
from strategraph.testing import ScriptedModel
from tests.support.agents import python

# Every later release must read this.
VERSION_1 = """\
{"format": "strategraph.experiment", "version": 1}
{"type": "call", "model": "m", "input_tokens": 7, "output_tokens": 2, "cached_tokens": 0, "cost": 0.25}
{"type": "trial", "task_id": "ac8d8342bbb2362d13f0a559-1", "task": "1", "variant": "v", "repeat": 1, "score": 0.5, \
"output": "é", "error": null, "tokens": 9, "cost": 0.25, "compressions": 0, "fallbacks": 0, "seconds": 0.1}
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file locks")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "record.jsonl"


async def run(path, tasks, variants="v", **settings):
    """The results, and what the model was asked."""
    model = ScriptedModel(lambda request: "日本\u2028")
    agents = dict.fromkeys(variants, Agent(model))
    results = await Experiment(tasks, agents, lambda *_: True, record=path, concurrency=1, **settings).run()
    return results, "".join(request.messages[-1].content for request in model.requests)


async def test_only_what_is_new_runs(tmp_path):
    path = tmp_path / "new" / "record.jsonl"
    assert (await run(path, ["a", "b"]))[1] == "ab"
    assert (await run(path, ["c", "b", "a", "a"]))[1] == "ca"
    assert (await run(path, ["a"], "vw"))[1] == "a"
    assert (await run(path, ["b"], repeats=3))[1] == "bb"
    results, asked = await run(path, {"renamed": "a"})
    assert ([trial.task for trial in results.trials], asked) == (["renamed"], "")
    assert (await run(path, {"renamed": "A"}))[1] == "A"


async def test_the_ids_of_inputs_never_change(path):
    class Ticket(pydantic.BaseModel):
        labels: set[str]

    @dataclasses.dataclass
    class Job:
        ticket: Ticket

    inputs = [Message.user("a"), {"b": (1, 2.5), "a": None}, Job(Ticket(labels=set("abcdef")))]
    await run(path, inputs)
    assert re.findall(r'"task_id": "(.{8})', path.read_text()) == ["7a5a75e3", "d25c8f89", "28b565e2"]


@pytest.mark.parametrize("ending", ["", "\r\n\r\n", '\r\n{"type": "tri', '\r\n{"type": "tri\r\n'])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
    ],
)
async def test_a_record_continues_however_it_was_saved(path, mark, encoding, ending):
    whole = mark + VERSION_1.strip().replace("\n", "\r\n").encode(encoding)
    path.write_bytes(whole + ending.encode(encoding))
    results, asked = await run(path, ["a", "b"])
    assert (asked, results.trials[0].output, results.spent.cost) == ("b", "é", 0.25)
    assert ("half-written" in str(results)) == ("tri" in ending)

    again, asked = await run(path, ["a", "b"])
    assert (asked, again.trials) == ("", results.trials)
    assert "half-written" not in str(again)
    assert path.read_bytes().startswith(whole)


@pytest.mark.parametrize("text", ["", "\n", VERSION_1[:20], VERSION_1 + '{"type": "from a later release"}\n'])
async def test_an_empty_file_half_a_header_and_unknown_lines_do_no_harm(path, text):
    path.write_text(text, encoding="utf-8")
    assert [(await run(path, ["b"]))[1] for _ in range(2)] == ["b", ""]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"my notes", "not an experiment's record"),
        (b'{"role": "user"}\n{"ro', "not an experiment's record"),
        (bytes(range(256)), "not an experiment's record"),
        (b"[" * 100_000, "not an experiment's record"),
        (VERSION_1.replace('"version": 1', '"version": 2').encode() + b"{", "version 2.*Upgrade"),
        (VERSION_1.replace("0.25}", "").encode(), "Line 2 .*not a JSON object"),
        (VERSION_1.replace("0.25}", "NaN}").encode(), "Line 2 .*'cost'"),
        (VERSION_1.replace("0.5", '"yes"').encode(), "Line 3 .*'score'"),
    ],
    ids=range(8),
)
async def test_a_bad_file_is_refused_and_left_alone(path, data, message):
    path.write_bytes(data)
    with pytest.raises(StoreError, match=message) as caught:
        await run(path, ["b"])
    assert path.name in str(caught.value)
    assert path.read_bytes() == data


async def test_a_folder_is_refused(tmp_path):
    with pytest.raises(StoreError, match="Cannot use the record"):
        await run(tmp_path, ["a"])


async def test_a_full_disk_ends_the_experiment_and_fails_no_trial(path, monkeypatch):
    def full(self, entry):
        raise StoreError("full")

    await run(path, ["a"])
    with monkeypatch.context() as patch:
        patch.setattr(RecordFile, "append", full)
        with pytest.raises(StoreError, match="full"):
            await run(path, ["a", "b", "c"])
    assert (await run(path, ["a", "b", "c"]))[1] == "bc"


@posix
async def test_a_record_has_one_writer(path):
    async def score(task, result):
        return await run(path, ["b"])

    results = await Experiment(["a"], {"v": Agent(ScriptedModel(["ok"]))}, score, record=path).run()
    assert "Another experiment is using the record" in results.trials[0].error


KILLED = """
import asyncio, os, signal, sys
from strategraph import Agent
from strategraph.experiments import Experiment
from strategraph.testing import ScriptedModel

async def score(task, result):
    if task == "b" and sys.argv[2:]:
        os.kill(os.getpid(), getattr(signal, sys.argv[2]))
        await asyncio.Future()
    return True

signal.signal(signal.SIGINT, signal.default_int_handler)
agent = Agent(ScriptedModel(lambda request: "ok"))
results = Experiment(list("abc"), {"v": agent}, score, concurrency=1, record=sys.argv[1]).run_sync()
print(results.reused, results.spent.calls, results.variants["v"].success)
"""


@posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
@pytest.mark.slow
def test_a_killed_process_loses_no_finished_trial_and_no_spending(path, name):
    assert python("-c", KILLED, path, name).returncode == -getattr(signal, name)
    assert python("-c", KILLED, path).stdout.split() == ["1", "4", "1.0"]
