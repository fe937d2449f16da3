import json
from pathlib import Path

import pytest

from strategraph import Agent
from strategraph.testing import ScriptedModel
from tests.distributed.conftest import postgres, postgres_url  # noqa: F401
from tests.support.probing import examiner, writer
from tests.support.provider import Provider
from tests.support.recordings import long_run

COMPARE = "compare", "run.json", "--window", 4_000


@pytest.fixture(autouse=True)
def recorded(command):
    Path("run.json").write_text(json.dumps(long_run(), indent=1))


def test_the_table_and_the_three_files(command):
    Path("facts.txt").write_text("vault opens\r\n\r\nPage 19\r\n", encoding="utf-16")
    options = "--facts", "facts.txt", "--prices", "3,15", "--json", "out.json", "--csv", "out.csv", "--html", "out.html"
    for _ in range(2):
        done = command(*COMPARE, *options)
        assert done.code == 0
        assert all(text in done.out for text in ("23 turns", "dollars", "Skipped", "SlidingWindow lost: 'vault opens'"))
    rows = json.loads(Path("out.json").read_text())["results"]
    assert {"variant", "turns", "peak_tokens", "names_missed"} <= rows[0].keys()
    assert Path("out.csv").read_text().count("\n") == 1 + 2 * (len(rows) + 2)  # With the two controls.
    assert "<html" in Path("out.html").read_text()


@pytest.mark.parametrize(
    "arguments", [(*COMPARE, "--json"), ("compare", "--json", *COMPARE[1:]), (*COMPARE, "--json", "-")]
)
def test_json_alone_goes_to_standard_output_and_never_over_an_input(command, arguments):
    Path("mine.py").write_text("def loud(exchanges):\n    print('noise')\n    return []")
    done = command(*arguments, "--variant", "mine.py:loud", "--variant", "sliding_window", "--sweep", "keep_last=2,4")
    assert [row["variant"] for row in json.loads(done.out)["results"]] == [
        "mine.py:loud",
        "sliding_window keep_last=2",
        "sliding_window keep_last=4",
    ]
    assert json.loads(Path("run.json").read_text()) == long_run()


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_another_way_gives_the_same_figures(command, encoding):
    Path("run.txt").write_text("\n\n".join(map(json.dumps, long_run())), encoding=encoding, newline="\r\n")
    figures = [
        json.loads(command("compare", name, *COMPARE[2:], "--json").out)["results"] for name in ("run.json", "run.txt")
    ]
    assert figures[0] == figures[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "missing.json"),
        (["--html", "run.json"], "not an earlier report"),
        (["--html", "nowhere/out.html"], "no folder nowhere"),
        (["--json", "--csv"], "Only one"),
        (["--sweep", "threshold"], "SETTING=VALUE"),
        (["--facts", "missing.txt"], "Cannot read the facts"),
        (["--variant", "nothing"], "no variant 'nothing'"),
        (["--probes", "probes.json"], "go together"),
        (["--probes", "probes.json", "--judge", "openai/m"], "probes.json"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    done = command(*COMPARE, *arguments)
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1)
    assert message in done.err


@pytest.mark.parametrize("option", ["--json", "--csv", "--html"])
@pytest.mark.parametrize("name", ["b.json", "b.csv"])
def test_a_transcript_after_an_output_option_is_refused(command, option, name):
    Path(name).write_text(json.dumps(long_run()))
    done = command(*COMPARE, option, name)
    assert (done.code, done.out, json.loads(Path(name).read_text())) == (1, "", long_run())
    assert f"{name} could be a transcript to compare or the file to write" in done.err


def test_a_page_that_is_no_report_is_not_replaced(command):
    Path("index.html").write_text("<!doctype html><p>Mine")
    assert command(*COMPARE, "--html", "index.html").code == 1
    assert Path("index.html").read_text() == "<!doctype html><p>Mine"


@pytest.mark.slow
def test_probes_are_written_and_then_decide(command, monkeypatch):
    monkeypatch.setenv("STRATEGRAPH_CACHE", "cache")
    with Provider(lambda seen: (writer if "<history>" in seen.text else examiner)(seen)) as provider:
        server = "--api-base", provider.api_base("openai")
        wrote = command("probes", "run.json", "--model", "openai/m", "-o", "probes.json", *server)
        assert (wrote.code, wrote.out) == (0, "")
        assert "Wrote 2 probes" in wrote.err
        options = "--probes", "probes.json", "--judge", "openai/m", "--variant", "Ledger", "--variant", "SlidingWindow"
        capped = command(*COMPARE, *options, *server, "--max-tokens", 100)
        done = command(*COMPARE, *options, *server)
    assert (capped.code, capped.out, done.code) == (1, "", 0)
    assert "Best here: Ledger" in done.out
    assert "expect from" in done.err


def test_probes_never_replace_a_transcript(command):
    done = command("probes", "run.json", "--model", "openai/m", "-o", "run.json")
    assert (done.code, json.loads(Path("run.json").read_text())) == (1, long_run())


def test_a_metric_and_a_sweep_of_the_window(command):
    Path("mine.py").write_text("def short(request, turn):\n    return len(request.messages) < 20")
    done = command(
        "compare", "run.json", "--variant", "none", "--sweep", "window=4000,8000", "--metric", "mine.py:short", "--json"
    )
    rows = json.loads(done.out)["results"]
    assert [(row["window"], row["scores"]["short"]) for row in rows] == [(n, round(9 / 23, 6)) for n in (4_000, 8_000)]


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def test_a_store_is_read_by_its_url(command, request, kind):
    url = "sqlite:///runs.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    Agent(ScriptedModel(["One."]), store=url).run_sync("Count.")
    done = command("compare", "--json", url, "--window", 4_000, "--variant", "none")
    assert [row["turns"] for row in json.loads(done.out)["results"]] == [1]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("sqlite:///none.db", "none.db"),
        ("postgresql+psycopg://ada:hunter2@localhost/runs", "no store"),
        ("jdbc:postgresql://ada:hunter2@localhost/runs", "server's address"),
        ("dbname=runs password=hunter2", "server's address"),
    ],
)
def test_a_url_of_no_store_is_refused_without_its_password(command, url, said):
    done = command("compare", url, "--window", 4_000)
    assert (done.code, said in done.err, "hunter2" in done.err, Path("none.db").exists()) == (1, True, False, False)
