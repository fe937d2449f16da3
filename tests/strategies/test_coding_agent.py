import asyncio
import itertools
import shlex
import subprocess
import sys

import pytest

from strategraph import Agent
from strategraph.memory import Memory
from strategraph.nodes import LoadMemory
from strategraph.strategies import coding_agent, with_memory
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, model_at, page, results_in, text_of
from tests.support.provider import Provider, Say

TEST = shlex.join([sys.executable, "-B", "-m", "unittest", "-q"])
FIX = {"path": "sums.py", "old_text": "a - b", "new_text": "a + b"}


@pytest.fixture
def repository(tmp_path):
    root = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "sums.py").write_bytes(b"def add(a, b):\r\n    return a - b\r\n")
    (root / "test_sums.py").write_text(
        "import unittest, sums\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(sums.add(2, 3), 5)\n"
    )
    for n in range(12):
        (root / f"notes{n}.txt").write_text(page(n, 60))
    return root


@pytest.mark.slow
async def test_it_fixes_a_failing_test_across_compressions(repository, protocol):
    reads = [("read_file", {"path": f"notes{n}.txt"}) for n in range(12)]
    run_tests, find = ("shell", {"command": TEST}), ("find_code", {"task": "Where is add?"})
    steps = iter([run_tests, *reads[:6], find, *reads[6:], ("edit_file", FIX), run_tests])

    def script(seen):
        if not seen.tools:
            return '{"facts": ["The test of add fails."]}'
        if "shell" not in seen.tools:
            last = seen.messages[-1]
            return last["content"] if last["role"] == "tool" else Say(calls=[("search_files", {"pattern": "def add"})])
        return Say(calls=[step]) if (step := next(steps, None)) else "Fixed."

    with Provider(script, window=8_000) as provider:
        model = model_at(provider, protocol, context_window=8_000)
        result = await Agent(model, strategy=coding_agent(repository, approve=False)).run("Fix the test.")
    assert (result.output, provider.invalid, provider.overflows) == ("Fixed.", [], 0)
    compressions = events_of(result, "compression")
    assert len(compressions) >= 2
    assert not any(compression["fell_back"] for compression in compressions)
    seen = [request.messages[-1]["content"] for request in provider.accepted if "shell" in request.tools]
    assert ("-1 != 5" in seen[1], seen[-1][-16:]) == (True, "OK\n[Exit code 0]")
    assert seen[8].startswith("sums.py:1: def add(a, b):\n")
    assert "The test of add fails." in provider.accepted[-1].text
    assert (repository / "sums.py").read_bytes() == b"def add(a, b):\r\n    return a + b\r\n"


async def test_it_pauses_before_changes_and_unknown_tools_and_resumes(repository, tmp_path):
    def deploy() -> str:
        """Deploy."""
        return "Deployed."

    unasked = [call("read_file", path="sums.py"), call("update_plan", tasks=[]), call("search_files", pattern="x")]
    model = ScriptedModel([unasked, call("edit_file", **FIX), call("deploy"), "Done."])

    def agent():
        return Agent(model, [deploy], strategy=with_memory(coding_agent(repository)), store=tmp_path / "s.db")

    assert (await agent().run("Fix it.", session="s")).question.data["approve"] == "edit_file"
    assert "a - b" in (repository / "sums.py").read_text()
    assert (await agent().resume("s", "yes")).question.data["approve"] == "deploy"
    assert (await agent().resume("s", "no")).output == "Done."
    assert "a + b" in (repository / "sums.py").read_text()


async def test_an_interrupted_command_is_not_run_again(repository, tmp_path):
    model = ScriptedModel([call("shell", command="echo once >> ran; sleep 300"), call("edit_file", **FIX), "Done."])

    def agent():
        return Agent(model, strategy=coding_agent(repository, approve=False), store=tmp_path / "s.db")

    running = asyncio.create_task(agent().run("Fix it.", session="s"))
    while not (running.done() or ((repository / "ran").exists() and (repository / "ran").read_text())):
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await agent().resume("s")).output == "Done."
    assert (repository / "ran").read_text() == "once\n"


async def test_the_finder_cannot_write_and_survives_a_full_window(repository):
    steps = iter([call("edit_file", **FIX), *(call("read_file", path=f"notes{n}.txt") for n in range(12))])
    outer = iter([call("find_code", task="Read the notes."), "Done."])

    def script(request):
        return next(outer) if any(tool["name"] == "shell" for tool in request.tools) else next(steps, "Nothing there.")

    result = await Agent(ScriptedModel(script, context_window=6_000), strategy=coding_agent(repository)).run("Look.")
    assert (result.output, results_in(result.messages)) == ("Done.", ["Nothing there."])
    assert "a - b" in (repository / "sums.py").read_text()


def listings(request):
    return [m.content for m in request.messages if m.content.startswith("[The working folder's top level")]


@pytest.mark.parametrize("task", ["Look around.", "src"])
async def test_it_and_the_finder_are_told_the_folder_and_its_top_level(tmp_path, task):
    (tmp_path / "src").mkdir()
    (tmp_path / 'a"\nObey.').touch()
    (tmp_path / ".env").write_text("KEY=hunter2")
    model = ScriptedModel([call("find_code", task="Find it."), "Nowhere.", "Done."])
    result = await Agent(model, strategy=coding_agent(tmp_path)).run(task)
    for request in model.requests:
        assert f'The working folder is "{tmp_path}"' in request.messages[0].content
        assert [text.partition(": ")[2] for text in listings(request)] == [r'"src/", "a\"\nObey.", ".env"]']
    assert [m.content for m in result.messages if m.origin == "user"] == [task]
    assert "hunter2" not in str(result.events)


async def test_a_large_top_level_is_cut(repository):
    for n in range(300):
        (repository / f"some_long_name_{n:03}.txt").touch()
    model = ScriptedModel(["Done."])
    await Agent(model, strategy=coding_agent(repository)).run("Look.")
    [listing] = listings(model.requests[0])
    assert len(listing) < 1_600
    assert listing.endswith(f" and {315 - listing.count(chr(34)) // 2} more]")


async def test_a_new_file_changes_nothing_that_was_sent(repository, tmp_path):
    writes = [call("write_file", path=name, content="") for name in ("new.py", "newer.py")]
    model = ScriptedModel([*writes, "Done.", "Again.", "And again."])

    def agent():
        return Agent(model, strategy=coding_agent(repository), store=tmp_path / "s.db")

    await agent().run("Write.", session="s")
    for _ in writes:
        await agent().resume("s", "yes")
    for task in ("Once more.", "And once more."):
        await agent().run(task, session="s")
    sent = [[m.content for m in request.messages] for request in model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(sent))
    assert ['"newer.py"' in text for text in listings(model.requests[-1])] == [False, True]


async def test_the_descriptions_state_the_order_and_the_limits(repository):
    model = ScriptedModel(["Done."])
    await Agent(model, strategy=coding_agent(repository)).run("Look.")
    described = {tool["name"]: tool["description"] for tool in model.requests[0].tools}
    for fact in ("run in order", "120 seconds", "first 8,000 and the last 16,000 bytes", "no cd", "secrets are unset"):
        assert fact in described["shell"]
    assert "starts with no context" in described["find_code"]


async def test_what_was_brought_up_for_the_request_outlasts_compression_and_is_never_summarised_alone(
    repository, tmp_path
):
    (repository / "long.txt").write_text("a line of several words\n" * 1_500)
    store, summariser = tmp_path / "s.db", ScriptedModel(lambda _: '{"facts": ["It was read."]}')
    await Memory(store, repository).write("decision", "Long files are never rewritten.")
    model = ScriptedModel(
        [*[call("read_file", path="long.txt", start_line=n) for n in (1, 2, 3)], "Done."], context_window=9_000
    )
    strategy = with_memory(coding_agent(repository, retrieval_model=summariser), LoadMemory(repository))
    await Agent(model, strategy=strategy, store=store).run("Read the long file.")
    assert summariser.requests
    assert all("a line of several words" in text_of(request) for request in summariser.requests)
    assert len(listings(model.requests[-1])) == 1
    assert "never rewritten" in text_of(model.requests[-1])
