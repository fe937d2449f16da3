"""Skills, and the reading of their folders."""

import asyncio
import re

import pytest

from strategraph import START, Agent, ConfigurationError
from strategraph.compression import Briefing, Ledger, SlidingWindow, TrimToolOutputs, WholeHistory
from strategraph.nodes import ExecuteTool, Parallel, Skills, Subgraph
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import read_skills
from strategraph.viz import draw
from tests.support.agents import assert_valid, chain, events_of, model_at, page, read, results_in, text_of
from tests.support.compressing import summariser
from tests.support.provider import Provider, Say

BODY = "Flatten the form before you sign it."
CLEAN = f"---\nname: pdf\ndescription: Fill in forms. Use when: asked, café.\n---\n{BODY}\n"
LOAD = call("load_skill", name="pdf")


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def add_skill(folder, name, body="Do it.", description="For tests."):
    return write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n{body}\n")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "skills/pdf/SKILL.md", CLEAN)
    write(tmp_path / "skills/pdf/references/fields.md", "A field has a name.")
    add_skill(tmp_path / "skills", "sql", "Never drop a table.")
    return tmp_path / "skills"


def with_skills(folder, strategy=None, parallel=False, **settings):
    strategy = strategy or single_run_with_history_compression()
    strategy.insert(Skills(folder, **settings), after=START)
    strategy.replace("execute_tool", ExecuteTool(parallel=parallel))
    return strategy


def copies(model, text=BODY):
    """In each request."""
    return [text_of(request).count(text) for request in model.requests]


async def answers(folder, *calls, **settings):
    agent = Agent(ScriptedModel([list(calls), "Done."]), strategy=with_skills(folder, **settings))
    return results_in((await agent.run("Go.")).messages)


def reading(path, **more):
    return call("read_skill_file", name="pdf", path=path, **more)


async def test_each_level_comes_only_when_asked_for_through_litellm(folder, protocol):
    load, file = ("load_skill", {"name": "pdf"}), ("read_skill_file", {"name": "pdf", "path": "references/fields.md"})
    with Provider([Say(calls=[load, load]), Say(calls=[file]), "Done."]) as provider:
        result = await Agent(model_at(provider, protocol), strategy=with_skills(folder, parallel=True)).run("Go.")
    first, second, third = provider.requests
    assert (result.output, provider.invalid) == ("Done.", [])
    assert "- pdf: Fill in forms. Use when: asked, café.\n- sql: For tests." in first.messages[0]["content"]
    assert [seen.text.count(BODY) for seen in provider.requests] == [0, 1, 1]
    assert "references/fields.md" in second.text
    assert ["A field has a name." in seen.text for seen in provider.requests] == [False, False, True]
    assert "Never drop" not in third.text
    assert third.messages[: len(first.messages)] == first.messages


@pytest.mark.parametrize("compressor", [Briefing, Ledger, SlidingWindow, TrimToolOutputs, WholeHistory])
async def test_a_skill_stays_once_through_compressions_and_turns(folder, compressor):
    pages = [call("read", i=n) for n in range(12)]
    model = ScriptedModel([LOAD, *pages, "Done.", LOAD, *pages, "Done."], context_window=5_000)
    strategy = single_run_with_history_compression(None, compressor(), summariser())
    agent = Agent(model, [read], strategy=with_skills(folder, strategy))
    for text in ("First.", "Second."):
        result = await agent.run(text, session="s")
        assert events_of(result, "compression")
    assert set(copies(model)[1:]) == {1}
    assert not any(message.key for message in result.messages)
    for request in model.requests:
        assert_valid(request.messages)


async def test_a_restart_a_fork_and_a_rollback(folder, tmp_path):
    async def seen_in(session):
        model = ScriptedModel([LOAD, "Done."])
        await Agent(model, strategy=with_skills(folder), store=tmp_path / "a.db").run("More.", session=session)
        return copies(model)

    agent = Agent(ScriptedModel([LOAD, "Done."]), strategy=with_skills(folder), store=tmp_path / "a.db")
    messages = (await agent.run("Go.", session="s")).messages
    asked, loaded = (next(m.id for m in messages if m.role == role) for role in ("user", "tool"))
    assert await seen_in(await agent.fork("s", at=asked)) == [0, 1]
    assert await seen_in(await agent.fork("s", at=loaded)) == [1, 1]
    assert await seen_in("s") == [1, 1]
    assert (await agent.roll_back("s", to=asked)).not_undone == []
    assert await seen_in("s") == [0, 1]


async def test_a_skill_that_was_edited_can_be_loaded_anew(folder, tmp_path):
    for body in ("Sign it.\nSend it.", "Sign it."):
        add_skill(folder, "pdf", body)
        model = ScriptedModel([LOAD, "Done."])
        await Agent(model, strategy=with_skills(folder), store=tmp_path / "a.db").run("Go.", session="s")
    assert copies(model, "Sign it.\n</skill>") == [0, 1]


async def test_a_load_in_a_step_that_was_cut_off_still_holds(folder):
    started = asyncio.Event()

    async def wait() -> None:
        started.set()
        await asyncio.Event().wait()

    model = ScriptedModel([[LOAD, call("wait")], "Done."])
    agent = Agent(model, [wait], strategy=with_skills(folder))
    running = asyncio.create_task(agent.run("Go.", session="s"))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    await agent.resume("s")
    assert copies(model)[-1] == 1


@pytest.mark.parametrize("at_once", [False, True])
async def test_many_skills_do_not_fill_the_window(folder, at_once):
    for n in range(30):
        add_skill(folder, f"s{n}", page(n))
    loads = [call("load_skill", name=f"s{n}") for n in range(30)]
    model = ScriptedModel([*([loads] if at_once else loads), "Done.", "Again."], context_window=8_000)
    agent = Agent(model, strategy=with_skills(folder, parallel=True))
    await agent.run("Go.", session="s")
    result = await agent.run("More.", session="s")
    assert result.output == "Again."
    assert 1_000 < sum(m.tokens for m in result.messages if m.lifetime == "pinned") <= 2_000


@pytest.mark.parametrize("window", [4_000, None])
async def test_a_huge_skill_comes_in_pages_even_with_no_compression(folder, window):
    add_skill(folder, "pdf", page(1, 5_000))
    model = ScriptedModel([LOAD, "Done."], context_window=window)
    result = await Agent(model, strategy=with_skills(folder, single_run())).run("Go.")
    (text,) = results_in(result.messages)
    offset = int(re.search(r'path="SKILL.md", offset=(\d+)', text)[1])
    assert text.startswith((folder / "pdf/SKILL.md").read_text()[:offset] + "\n[")
    assert 1_000 < offset < 25_000


async def test_a_skill_that_is_not_kept_is_given_once_while_in_view_and_again_after(folder):
    script = [[LOAD, LOAD], LOAD, *(call("read", i=n) for n in range(12)), LOAD, "Done."]
    model = ScriptedModel(script, context_window=5_000)
    strategy = single_run_with_history_compression(compression_strategy=SlidingWindow())
    await Agent(model, [read], strategy=with_skills(folder, strategy, parallel=True, max_tokens=0)).run("Go.")
    assert (copies(model)[:3], copies(model)[-2:]) == ([0, 1, 1], [0, 1])


async def test_a_long_list_is_cut_to_fit(folder):
    for n in range(40):
        add_skill(folder, f"s{n}", description="Many words. " * 100)
    model = ScriptedModel(["Done."], context_window=8_000)
    await Agent(model, strategy=with_skills(folder)).run("Go.")
    assert text_of(model.requests[0]).count(": Many words.") == 40


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("history", ["shared", "fresh"])
async def test_in_a_subgraph(folder, history, inside):
    inner = Subgraph(with_skills(folder) if inside else single_run(), history=history)
    model = ScriptedModel([LOAD, "Done."] * 2)
    agent = Agent(model, strategy=chain(inner) if inside else chain(Skills(folder), inner))
    for _ in range(2):
        await agent.run("Go.", session="s")
    assert copies(model) == [0, 1, int(history == "shared"), 1]
    assert copies(model, "- sql: For tests.") == [1] * 4


async def test_what_a_branch_loads_is_its_own(folder):
    model = ScriptedModel(lambda request: "Done." if BODY in text_of(request) else LOAD)
    result = await Agent(model, strategy=chain(Skills(folder), Parallel(single_run(), single_run()))).run("Go.")
    assert sorted(copies(model)) == [0, 0, 1, 1]
    assert BODY not in text_of(result)


def test_it_draws(folder):
    assert "pdf, sql" in str(draw(with_skills(folder)))


async def test_no_file_outside_its_folder_is_read(folder, tmp_path):
    outside = write(tmp_path / "private/notes.txt", "Not for the model.")
    (folder / "pdf/link.txt").symlink_to(outside)
    (folder / "pdf/linked").symlink_to(outside.parent)
    paths = ["../../private/notes.txt", str(outside), "link.txt", "linked/notes.txt", "linked", "..", "../sql/SKILL.md"]
    *refusals, listing = await answers(folder, *map(reading, [*paths, "."]))
    assert ["is outside the skill's folder" in each for each in refusals] == [True] * len(paths)
    assert listing == "SKILL.md\nlink.txt\nreferences/fields.md"


async def test_secrets_binary_files_and_slips(folder):
    write(folder / "pdf/prod.env", "TOKEN=hunter2")
    write(folder / "pdf/logo.png", b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 20)
    write(folder / "pdf/wide.txt", "Größe\r\n".encode("utf-16"))
    write(folder / "pdf/empty.txt", "")
    expected = {
        reading("prod.env"): "withheld",
        reading("logo.png"): "binary data",
        reading("wide.txt"): "Größe\n",
        reading("wide.txt", offset=99): "has 6 characters",
        reading("empty.txt"): "(empty)",
        reading("fields.md"): "references/fields.md",
        call("load_skill", name="pfd"): "The skills are: pdf, sql",
    }
    for answer, part in zip(await answers(folder, *expected), expected.values(), strict=True):
        assert part in answer
    assert "prod.env" not in (await answers(folder, reading(".")))[0]
    assert await answers(folder, reading("prod.env"), allow_secrets=["*.env"]) == ["TOKEN=hunter2"]


@pytest.mark.parametrize("whole", [page(1, 900), "表計算" * 5_000], ids=["lines", "one line"])
async def test_the_pages_of_a_long_file_add_up_to_it(folder, whole):
    write(folder / "pdf/long.txt", whole)
    pages = []

    def read_on(request):
        if request.messages[-1].role != "tool":
            return reading("long.txt")
        text, _, rest = request.messages[-1].content.partition("\n[")
        pages.append(text)
        return reading("long.txt", offset=int(re.search(r"offset=(\d+)", rest)[1])) if rest else "Done."

    await Agent(ScriptedModel(read_on, context_window=12_000), strategy=with_skills(folder)).run("Go.")
    assert len(pages) > 3
    assert "".join(pages) == whole


def described(value):
    return f"---\nname: pdf\ndescription:{value}\n---\n{BODY}"


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "spaces": "\n\n" + CLEAN.replace("\n", "  \n"),
    "no-break spaces": CLEAN.replace(": ", ":\xa0"),
    "quoted": described(' "Fill in forms. Use when: asked, café."'),
    "folded": described(" >\n  Fill in forms.\n  Use when: asked, café."),
    "literal": described(" |-\n  Fill in forms.\n\n  Use when: asked, café."),
    "wrapped": described(" Fill in forms.\n  Use when: asked, café."),
    "next line": described("\n  Fill in forms. Use when: asked, café."),
    "other fields": CLEAN.replace("name:", "argument-hint: [file] or --all\nmetadata:\n  name: other\nname:"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    write(tmp_path / "pdf/SKILL.md", SAVED[form])
    skill = read_skills(tmp_path)["pdf"]
    assert (skill.description, skill.body) == ("Fill in forms. Use when: asked, café.", BODY)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no front matter. Begin it"),
        ("# PDF\n---\nname: pdf\n---\n", "no front matter. Begin it"),
        ("---\nname: pdf\n", "not closed. Put"),
        ("---\nJust words.\n---\n", '"key: value" lines'),
        ("\n" + described(' "Unclosed'), "not valid YAML at line 4: .* quotes"),
        (described(r' "\U99999999"'), "not valid YAML: an escape"),
        (described(" [a, b]"), "description is a list or a mapping, not text. Put"),
        (described(""), "no description. Put"),
        ("---\n---\n", 'no name. Put a line such as "name: pdf"'),
        *((CLEAN.replace("pdf", bad), "name. Use up to 64") for bad in ("PDF", "a b", "-a", "a--b", "a" * 65, "../a")),
        (bytes(range(32)) * 20, "binary data"),
    ],
)
def test_a_broken_file_is_named_with_the_cause_and_the_remedy(folder, content, message):
    file = write(folder / "pdf/SKILL.md", content)
    with pytest.raises(ConfigurationError, match=f"^{re.escape(str(file))}: .*{message}"):
        Skills(folder)


def test_a_skill_file_that_is_a_link_out_is_refused(folder, tmp_path):
    (folder / "sql/SKILL.md").unlink()
    (folder / "sql/SKILL.md").symlink_to(add_skill(tmp_path, "sql"))
    with pytest.raises(ConfigurationError, match="a link out of its folder"):
        Skills(folder)


def test_one_error_names_every_problem(folder):
    twin, broken = write(folder / "twin/SKILL.md", CLEAN), write(folder / "z/SKILL.md", "Words.")
    with pytest.raises(ConfigurationError) as raised:
        Skills(folder)
    first, second = str(raised.value).splitlines()
    assert first == f"{twin}: the name 'pdf' is also that of {folder / 'pdf/SKILL.md'}. Rename or remove one."
    assert second.startswith(str(broken))


def test_wrong_settings(folder):
    for folders, settings, message in [
        ([folder / "nowhere"], {}, "nowhere is not a folder"),
        ([folder / "pdf/references"], {}, "references has no skill"),
        ([[folder]], {}, "each folder of skills as a path"),
        ([], {}, "needs a folder"),
        ([folder], {"max_tokens": -1}, "max_tokens"),
    ]:
        with pytest.raises(ConfigurationError, match=message):
            Skills(*folders, **settings)


def test_which_folders_are_skills(folder, tmp_path):
    add_skill(folder / "team", "404")
    for hidden in ("node_modules", ".old", "pdf/examples"):
        add_skill(folder / hidden, "hidden")
    add_skill(folder, "deploy", description="Deploys.\ndisable-model-invocation: true")
    (folder / "linked").symlink_to(add_skill(tmp_path, "elsewhere").parent)
    assert list(read_skills(folder, tmp_path / "elsewhere")) == ["404", "elsewhere", "pdf", "sql"]
