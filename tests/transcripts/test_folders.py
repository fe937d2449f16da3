import json
import os
import sys
from pathlib import Path

import pytest

from strategraph import Agent
from strategraph.cli import main
from strategraph.experiments import compare, load_transcripts
from strategraph.testing import ScriptedModel
from tests.transcripts.samples import (
    SAMPLES,
    as_file,
    as_lines,
    chat,
    claude_code,
    claude_line,
    load_one,
    refusal,
    user,
    write,
)

LINES = as_lines(chat())


def folder_of(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    return folder


def test_a_folder_is_searched_by_content(tmp_path):
    names = "a/run.json", "b/run.json", "other.txt", ".hidden.json", ".git/run.json"
    folder_of(tmp_path, {**dict.fromkeys(names, LINES), "README.md": "[a link](b)", "a.png": b"\x89PNG\0\0\0"})
    runs = load_transcripts(tmp_path)
    assert [(run.name, run.warnings) for run in runs] == [("other.txt", ()), ("run.json", ()), ("run.json (2)", ())]


def test_a_claude_code_project_is_read_past_its_empty_and_unanswered_sessions(tmp_path):
    files = {
        "a.jsonl": "",
        "b.jsonl": "\n",
        "c.jsonl": as_lines([claude_line(user())]),
        "d.jsonl": as_lines([{"type": "summary", "summary": "Lines", "leafUuid": "1"}]),
        "e.jsonl": as_lines([{"type": "system", "isSidechain": False, "sessionId": "s", "content": "A hook ran."}]),
        "f.jsonl": as_lines([{"type": "file-history-snapshot", "messageId": "1"}, claude_line(user())]),
        "good.jsonl": as_lines(claude_code()),
    }
    assert load_one(folder_of(tmp_path, files)).warnings == (
        f"{tmp_path}: passed over 2 files with no content: a.jsonl, b.jsonl.",
        f"{tmp_path}: passed over 4 files with no reply from the model: c.jsonl, d.jsonl, e.jsonl and 1 more.",
    )


def test_a_run_with_no_reply_does_not_cost_a_file_its_other_runs(tmp_path):
    path = write(tmp_path / "runs.jsonl", as_lines([{"messages": [user()]}, {"messages": chat()}]))
    run = load_one(tmp_path)
    assert (run.name, run.warnings) == ("runs.jsonl#2", (f"{path}: passed over 1 run with no reply from the model.",))


def test_a_damaged_file_is_passed_over_with_its_cause(tmp_path):
    (warning,) = load_one(folder_of(tmp_path, {"good.json": LINES, "bad.txt": '{"role": "user", oops}'})).warnings
    assert "1 file that could not be read: bad.txt (line 1, column 18: not valid JSON" in warning


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_links_that_give_no_run_are_named(tmp_path):
    write(tmp_path / "logs" / "run.json", LINES)
    (tmp_path / "logs" / "up").symlink_to(tmp_path)
    (tmp_path / "logs" / "gone.json").symlink_to(tmp_path / "absent")
    (warning,) = load_one(tmp_path / "logs").warnings
    assert "up (a link to a folder is not followed" in warning
    assert "gone.json (it is a broken link" in warning


def test_a_folder_with_no_run_says_what_it_has(tmp_path):
    message = refusal(folder_of(tmp_path, {"a.jsonl": "", "b.json": '{"a": 1}'}))
    assert "It has 1 file with no content: a.jsonl. It has 1 file in an unknown format: b.json. The known" in message


def test_compare_says_which_logs_it_did_not_read(tmp_path, capsys, monkeypatch):
    files = {
        "codex.jsonl": as_file(SAMPLES["codex"]()),
        "other.json": json.dumps([{"from": "human", "value": "Hi."}]),
        "chat.md": "#### Fix the test",
        "old.zip": b"PK\3\4\0\0\0\0\1\1",
    }
    folder_of(tmp_path, files)
    expected = [
        f"{tmp_path}: passed over 2 files with no JSON messages: chat.md, old.zip.",
        f"{tmp_path}: passed over 1 file in an unknown format: other.json.",
    ]
    assert compare(tmp_path, window=8_000, variants=["none"]).warnings == expected
    monkeypatch.setattr(sys, "argv", ["strategraph", "compare", str(tmp_path), "--window", "8000"])
    with pytest.raises(SystemExit) as stopped:
        main()
    shown = " ".join(capsys.readouterr().err.split())
    assert not stopped.value.code
    assert [warning for warning in expected if warning not in shown] == []


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc/locks.")
def test_a_store_in_a_folder_is_named_and_keeps_its_locks(tmp_path):
    def locks():
        return {line.split()[5] for line in Path("/proc/locks").read_text().splitlines() if f" {os.getpid()} " in line}

    agent = Agent(ScriptedModel(["Hello."]), store=tmp_path / "chat.db")
    agent.run_sync("Hi.")
    inodes = [f":{(tmp_path / name).stat().st_ino}" for name in ("chat.db", "chat.db-shm")]
    assert "Name a store as a source" in refusal(tmp_path)
    assert all(any(lock.endswith(inode) for lock in locks()) for inode in inodes)
