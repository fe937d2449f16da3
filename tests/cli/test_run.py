import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.agents import python
from tests.support.provider import Provider, Say

READ = Say(calls=[("read_file", {"path": "notes.txt"})])


def at(provider):
    return "--model", "openai/test", "--api-base", provider.api_base("openai")


def test_the_answer_alone_goes_to_standard_output(command):
    Path("notes.txt").write_text("The code is 4172.")
    odd = Say(calls=[("list_directory", {"path": "."}), ("[red]\x1b[2J", {})])
    with Provider([odd, READ, "It is [bold]4172[/bold]."]) as provider:
        done = command("run", "What is the code?", *at(provider))
    assert (done.code, done.out) == (0, "It is [bold]4172[/bold].\n")
    assert '> read_file {"path": "notes.txt"}' in done.err
    assert r"[red]\x1b[2J" in done.err
    assert provider.accepted[-1].messages[-1]["content"] == "The code is 4172."


def test_the_default_strategy_breaks_a_loop_and_the_model_can_come_from_the_environment(command, monkeypatch):
    monkeypatch.setenv("STRATEGRAPH_MODEL", "openai/test")
    with Provider(lambda seen: READ if seen.tools else "I give up.") as provider:
        done = command("run", "Read it", "--api-base", provider.api_base("openai"))
    assert (done.out, len(provider.accepted)) == ("I give up.\n", 5)


def test_a_strategy_from_a_file_which_may_print_and_import_its_neighbours(command):
    Path("loud_helper.py").write_text("def shout(ctx, reply):\n    print('noise')\n    return reply.text.upper()")
    Path("json.py").write_text(
        "from loud_helper import shout\nfrom strategraph.strategies import single_run\n"
        "mine = single_run()\nmine.insert(shout, before='finish')"
    )
    with Provider(["quiet", "plain"]) as provider:
        assert command("run", "go", "--strategy", "json.py:mine", *at(provider)).out == "QUIET\n"
        assert command("run", "go", "--strategy", "single_run", *at(provider)).out == "plain\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--strategy", "singel_run"], "Did you mean 'single_run'?"),
        (["--strategy", "missing.py:s"], "There is no file missing.py"),
        (["--strategy", "good.py"], "good.py:name"),
        (["--strategy", "good.py:numbr"], "Did you mean 'number'?"),
        (["--strategy", "good.py:number"], "gives a int"),
        (["--strategy", "bad.py:s"], "at bad.py, line 2: ZeroDivisionError"),
        (["--model", "anthropic/claude-x"], "set ANTHROPIC_API_KEY"),
        (["--model", "nonsense"], "Unknown model"),
        (["--api-base", "http://127.0.0.1:1"], "needs a model"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    Path("good.py").write_text("number = 1")
    Path("bad.py").write_text("\n1 / 0")
    done = command("run", "go", *arguments)
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1)
    assert message in done.err


def test_without_the_extra_the_error_says_what_to_install_or_set(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    done = command("run", "go")
    assert done.code == 1
    assert all(remedy in done.err for remedy in ("[local]", "STRATEGRAPH_MODEL"))


@pytest.mark.slow
def test_ctrl_c_ends_it_quietly(command):
    asked, release = threading.Event(), threading.Event()

    def hang(seen):
        asked.set()
        release.wait(60)
        return "late"

    with Provider(hang) as provider:
        # A job in the background inherits an ignored SIGINT.
        program = (
            "import runpy, signal as s; s.signal(s.SIGINT, s.default_int_handler); runpy.run_module('strategraph')"
        )
        arguments = [sys.executable, "-c", program, "run", "go", *at(provider)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            assert asked.wait(60)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
        release.set()
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err


@pytest.mark.model
def test_a_real_model_answers_about_a_file(tmp_path):
    (tmp_path / "notes.txt").write_text("The door code is 4172.\n")
    arguments = [
        "run",
        "Use the read_file tool to read notes.txt. What is the door code?",
        "--model",
        "local/HuggingFaceTB/SmolLM2-360M-Instruct",
    ]
    done = python("-m", "strategraph", *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "> read_file" in done.stderr
    assert "4172" in done.stdout


def test_an_incomplete_answer_is_an_error(command):
    with Provider([Say("It is safe to delete", finish="length")]) as provider:
        done = command("run", "Is it safe?", *at(provider))
    assert (done.code, done.out) == (1, "")
    assert "cut off by the output limit" in " ".join(done.err.split())
