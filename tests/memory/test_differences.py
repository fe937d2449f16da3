import pytest

from strategraph import Agent, ContextOverflowError
from strategraph.compression import SlidingWindow, TrimToolOutputs
from strategraph.memory import CodeGraph, Items
from strategraph.nodes import DiffResults
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import coding_tools
from tests.support.agents import page, read, results_in, text_of

TEXT = page(0, lines=60)
EDITED = TEXT.replace("line 30:", "line thirty:")
AGAIN = ". If that is no longer above, call again]"
LOOK = call("read_file", path="a.txt")


def written(result):
    """Each result as the model was shown it."""
    records = (event.data for event in result.events if event.type == "message")
    return [record.get("shown", record["content"]) for record in records if record["role"] == "tool"]


def editor(project):
    def put(version: int) -> None:
        project.put("a.txt", [TEXT, EDITED, page(9, lines=60).upper()][version])

    put(0)
    return put


async def test_a_file_comes_whole_then_unchanged_then_as_a_diff(project):
    script = [LOOK, call("read_file", path="./a.txt"), call("put", version=1), LOOK, LOOK]
    script += [call("put", version=0), LOOK, call("put", version=2), LOOK, "ok"]
    result = await project.agent(script, [editor(project)]).run("go")
    whole, same, diff, same_as_diff, back, rewritten = filter(None, written(result))
    assert whole == TEXT
    assert same.startswith("[unchanged") and "(m3)" in same  # noqa: PT018
    assert [line[:18] for line in diff.splitlines() if line[0] in "+-"] == ["-Page 0, line 30: ", "+Page 0, line thir"]
    assert "unchanged since you last read it (m9)" in same_as_diff
    assert "changed back" in back
    assert rewritten == page(9, lines=60).upper()


@pytest.mark.parametrize("start", [1, 40])
async def test_a_new_line_in_a_numbered_file_is_a_small_diff_with_true_numbers(tmp_path, start):
    (tmp_path / "a.txt").write_text("".join(f"row {n}.\n" for n in range(1, 301)))
    look = call("read_file", path="a.txt", start_line=start)
    edit = call("edit_file", path="a.txt", old_text="row 50.", new_text="one\ntwo")
    strategy = single_run()
    strategy.insert(DiffResults(), before="send_tool_result")
    result = await Agent(ScriptedModel([look, edit, look, "ok"]), coding_tools(tmp_path), strategy=strategy).run("go")
    diff = written(result)[-1].split("\n")
    assert diff[1:10] == [
        *("@@ -48,5 +48,6 @@", " 48\trow 48.", " 49\trow 49."),
        *("-50\trow 50.", "+50\tone", "+51\ttwo", " 52\trow 51.", " 53\trow 52."),
        "[The lines below a change have new numbers.]" if start == 1 else "@@ -299,3 +300,3 @@",
    ]
    assert len(diff) < 16


@pytest.mark.parametrize("compressor", [None, SlidingWindow(), TrimToolOutputs()])
@pytest.mark.parametrize("pages", range(2, 9))
async def test_the_model_can_always_see_what_it_has_just_read(project, compressor, pages):
    editor(project)
    base = single_run_with_history_compression(compression_strategy=compressor)
    agent = project.agent(
        [LOOK, *(call("read", i=i + 1) for i in range(pages)), LOOK, "ok"], [read], base=base, window=6_000
    )
    await agent.run("go")
    assert text_of(agent.model.requests[-1]).count(TEXT) == 1


async def test_an_overflow_that_removes_the_copy_brings_the_file_whole(project):
    editor(project)
    script = [LOOK, call("read", i=1), call("read", i=2), LOOK, ContextOverflowError("too long"), "ok"]
    agent = project.agent(script, [read])
    await agent.run("go")
    refused, accepted = (results_in(request.messages)[-1] for request in agent.model.requests[-2:])
    assert (refused[:10], accepted) == ("[unchanged", TEXT)


async def test_a_diff_never_gives_away_what_a_later_node_redacts(project):
    def read_file(path: str) -> str:
        return next(versions)

    def redact(ctx, results):
        return results.map(lambda text: text.replace("hunter2", "***"))

    versions, strategy = iter([TEXT, f"{TEXT}\nhunter2"]), single_run()
    strategy.insert(DiffResults(), before="send_tool_result")
    strategy.insert(redact, before="send_tool_result")
    result = await Agent(ScriptedModel([LOOK, LOOK, "ok"]), [read_file], strategy=strategy).run("go")
    assert "hunter2" not in str(result.events)


async def test_items_go_by_id(project):
    def fetch(ids: str, version: int = 0) -> Items:
        return Items({name: page(f"{name}{version * (name == 'a')}", lines=3) for name in ids})

    script = [
        call("fetch", ids="ab"),
        call("fetch", ids="bc"),
        call("fetch", ids="ac", version=1),
        call("fetch", ids="a"),
        "ok",
    ]
    _, second, third, changed_back = written(await project.agent(script, [fetch]).run("go"))
    assert second == f"## b\n[unchanged: shown in m3{AGAIN}\n\n## c\n{page('c0', lines=3)}"
    assert third == f"## a\n{page('a1', lines=3)}\n\n## c\n[unchanged: shown in m5{AGAIN}"
    assert page("a0", lines=3) in changed_back


async def test_a_code_graphs_symbol_is_sent_once(project):
    project.put("src/users.py", "def delete_user(user_id):\n    return database.update(user_id, deleted_at=now())\n")
    look = call("lookup_symbol", name="delete_user")
    first, second = written(await project.agent([look, look, "ok"], [CodeGraph(project.root).lookup_symbol]).run("go"))
    assert ("deleted_at" in first, "deleted_at" in second, "unchanged" in second) == (True, False, True)
