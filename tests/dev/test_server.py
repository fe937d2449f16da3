"""The server of `strategraph dev`, in a process of its own."""

import json
import os

import pytest

from tests.support.agents import python
from tests.support.dev import AGENT, EXTRA_NODE, dev  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.slow


def test_only_its_own_page_with_the_token_is_served(dev):
    dev.start()

    def status(path, **headers):
        return dev.http.post(path, json={"text": "pay"}, headers=headers).status_code

    for action in ("news", "sessions", "say", "answer", "decide", "resume", "stop", "abandon", "fork"):
        assert status(f"/api/{action}") == status(f"/api/{action}", Authorization=f"Bearer {'x' * 32}") == 401
    for foreign in ({"Host": "other.test"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert status("/api/say", **dev.headers, **foreign) == dev.http.get("/", headers=foreign).status_code == 403
    assert dev.http.post("/token", json={"ticket": dev.token}).status_code == 401
    assert dev.post("sessions").json()["sessions"] == []
    page = dev.http.get("/")
    assert dev.token not in page.text
    assert "mine.py" not in page.text
    assert page.headers["referrer-policy"] == "no-referrer"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]

    for action, body, said in [
        ("say", {"text": " "}, "empty"),
        ("say", {"text": 3}, "text"),
        ("say", {"text": "a", "session": "\n"}, "printable"),
        ("resume", {"session": "none"}, "no session"),
        ("fork", {"session": "none", "at": None, "text": "a"}, "no session"),
        ("news", {"sessions": ["a", "b", "c"]}, "at most 2"),
    ]:
        refusal = dev.post(action, **body)
        assert (refusal.is_client_error, said in refusal.json()["detail"]) == (True, True)
    assert dev.http.post("/api/say", content=b"[", headers=dev.headers).status_code == 400


def test_a_save_is_seen_whatever_the_bytecode_says_and_a_bad_one_changes_nothing(dev):
    session, helper = dev.start().do("say", text="hello"), dev.folder / "helper.py"
    assert dev.until(session, "finished")["said"] == "one: hello"
    assert list(dev.folder.glob("__pycache__/helper*"))
    before = helper.stat()
    helper.write_text('WORD = "two"\n')
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    agent = dev.loaded(after=0)

    more = AGENT.splitlines().index("# More") + 1
    for name, text, message, place in [
        ("helper.py", "WORD = (\n", "SyntaxError", ("helper.py", 1)),
        ("helper.py", "\nWORD = 1 / 0\n", "ZeroDivisionError", ("helper.py", 2)),
        ("helper.py", 'WORD = "six"\n', None, None),
        ("mine.py", AGENT.replace("# More", "sys.exit(3)"), "sys.exit(3)", ("mine.py", more)),
        ("mine.py", AGENT.replace("# More", "strategy.add(gate, name='alone')"), "unreachable", ("mine.py", more + 1)),
        ("mine.py", AGENT.replace("# More", "from later import WORD"), "No module named 'later'", ("mine.py", more)),
    ]:
        dev.save(text, name)
        agent = dev.loaded(after=agent["version"])
        if message:
            line = agent["problem"]["lines"][-1]
            assert (message in agent["problem"]["message"], (line["file"], line["number"])) == (True, place)
            assert ("invalid" in agent) == (message == "unreachable")
        word = "two" if message and name == "helper.py" else "six"
        assert dev.until(dev.do("say", text="again", session=session), "finished")["said"] == f"{word}: again"

    dev.save('WORD = "new"\n', "later.py")
    assert "problem" not in dev.loaded(after=agent["version"])
    done = dev.until(dev.do("say", text="last", session=session), "finished")
    assert (done["chat"][0]["text"], done["said"]) == ("hello", "new: last")


def test_a_bare_strategy_is_placed_when_it_is_invalid(dev):
    dev.save(text := AGENT.partition("strategy.insert(Approve")[0])
    dev.start("mine.py:strategy", "--no-store", "--model", "openai/none")
    dev.save(f"{text}strategy.add(gate, name='alone')\n")
    (line,) = dev.loaded(after=0)["problem"]["lines"]
    assert (line["file"], line["code"]) == ("mine.py", "strategy = single_run_with_history_compression()")


def test_runs_outlast_a_change_of_the_graph(dev):
    paused, removed = (dev.start().do("say", text="pay"), dev.do("say", text="pay"))
    question = dev.until(paused, "paused")["question"]["id"]
    dev.until(removed, "paused")
    blocked = dev.do("say", text="block")
    dev.save(AGENT.replace("# More", EXTRA_NODE).replace("{WORD}", "new"))
    assert any("added node extra" in line for line in dev.loaded(after=0)["changes"])
    (dev.folder / "unblocked").touch()
    assert dev.until(blocked, "finished")["said"] == "one: block"

    assert dev.until(paused, "paused")["graphs"] == ["new", "old"]
    assert dev.post("decide", session=paused, question=question, decision="allow").status_code == 409
    dev.do("decide", session=paused, question=question, decision="allow", graph="new")
    assert dev.until(paused, "finished")["said"] == "new: Paid 5."

    dev.save(AGENT.replace('strategy.insert(Approve(["pay"]), before="execute_tool")', ""))
    dev.loaded(after=1)
    assert dev.until(removed, "paused")["graphs"] == ["old"]
    dev.do("decide", session=removed, question=question, decision="deny", graph="old")
    assert ("denied" in dev.until(removed, "finished")["said"], dev.paid) == (True, ["5"])


def test_a_fork_asks_again_and_keeps_its_compressor_over_a_restart(dev):
    session = dev.start("mine.py:agent").do("say", text="pay")
    dev.do("decide", session=session, question=dev.until(session, "paused")["question"]["id"], decision="allow")
    _, paying, answer = dev.until(session, "finished")["chat"]
    assert dev.until(dev.do("fork", session=session, at=paying["before"]), "paused")["question"]["tool"] == "pay"
    assert dev.until(dev.do("fork", session=session, at=answer["before"]), "finished")["said"] == "one: Paid 5."
    assert dev.paid == ["5"]

    for wrong, said in [({"compressor": "os"}, "Ledger"), ({"window": 10**6}, "20,000"), ({}, "Write a message")]:
        assert said in dev.post("fork", session=session, at=answer["handle"], **wrong).json()["detail"]
    assert len(dev.post("sessions").json()["sessions"]) == 3

    fork = dev.do("fork", session=session, at=None, text="hello", compressor="SlidingWindow", window=1500)
    dev.until(fork, "finished")
    dev.stop()
    dev.start("mine.py:agent")
    for name, compresses in [(fork, True), (session, False)]:
        chat = dev.until(dev.do("say", session=name, text="read"), "finished")["chat"]
        assert any(entry["kind"] == "compression" for entry in chat) == compresses
    log = python("-m", "strategraph", "sessions", "export", fork, cwd=dev.folder).stdout
    compressions = [event["data"] for event in map(json.loads, log.splitlines()) if event["type"] == "compression"]
    assert {each["steps"][0]["compressor"].partition("(")[0] for each in compressions} == {"SlidingWindow"}


def test_a_branch_that_exits_ends_only_its_run(dev):
    leaving = """
from strategraph.nodes import Parallel
strategy.insert(Parallel(lambda ctx, task: sys.exit(4) if task == "leave" else task, gate), after=START)
"""
    dev.save(AGENT.replace("# More", leaving))
    dev.start()
    for _ in range(2):
        assert "sys.exit(4)" in dev.until(dev.do("say", text="leave"), "cancelled")["problem"]["message"]


def test_an_exit_in_a_node_reaches_a_blocking_caller(dev):
    dev.save(AGENT.replace('return {}["missing"]', "sys.exit(4)") + 'agent.run_sync("fail")')
    assert python("mine.py", cwd=dev.folder).returncode == 4


def test_a_late_import_is_watched_and_an_import_that_hangs_is_overtaken(dev):
    (dev.folder / "parts").mkdir()
    (late := dev.folder / "parts" / "late.py").write_text('WORD = "early"\n')
    importing = AGENT.replace("def reply(request):", "def reply(request):\n    from parts import late\n")
    dev.save(importing := importing.replace("{WORD}", "{late.WORD}"))
    assert dev.until(dev.start().do("say", text="a"), "finished")["said"] == "early: a"
    dev.save(importing.replace("# More", "Path('hanging').touch(); wait_for('never')"))
    while not (dev.folder / "hanging").exists():
        assert dev.post("sessions").is_success
    assert dev.until(dev.do("say", text="b"), "finished")["said"] == "early: b"
    dev.save(importing)
    dev.loaded(after=0)
    late.write_text('WORD = "later"\n')
    dev.loaded(after=1)
    assert dev.until(dev.do("say", text="c"), "finished")["said"] == "later: c"


def test_what_a_sub_agent_or_a_node_logs_is_not_taken_for_the_sessions_own(dev):
    nested = """
async def note(ctx, task):
    await ctx.record("branched", window="left")
    return task
def echo():
    return "drip"
strategy.insert(note, after=START)
helper = Agent(Pausing([call("echo")]), [echo]).as_tool(name="helper", description="Helps.")
agent = Agent(ScriptedModel([call("helper", task="Go.")]), [helper, pay], strategy=strategy)
"""
    dev.save(AGENT + nested)
    session = dev.start().do("say", text="Go.")
    state = {"drafts": []}
    while not state["drafts"] or state["drafts"][-1]["text"] != "The first words":
        state = dev.until(session, "running")
    assert (state["results"], state["variant"]["window"]) == ({}, None)  # Both agents have a call_1.
    dev.stop()  # Although a thread of the model's still waits.
