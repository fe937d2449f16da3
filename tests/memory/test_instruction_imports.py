"""Instructions from the folders above, and the files that they import."""

import re

import pytest

from strategraph import Agent
from strategraph.nodes import LoadMemory
from strategraph.strategies import with_memory
from strategraph.testing import ScriptedModel


async def loaded(base, files, project="repo"):
    """The files that the system prompt has headings for."""
    for name, text in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(text or f"The text of {name}", encoding="utf-8")
    model = ScriptedModel(["ok"])
    await Agent(model, strategy=with_memory(load=LoadMemory(base / project, user_instructions=False))).run("go")
    return re.findall(r"(?m)^## Instructions from (.+)", model.requests[0].messages[0].content)


async def test_they_load_from_the_repositorys_root_down(tmp_path):
    names = ("AGENTS.md", "repo/AGENTS.md", "repo/a/.krnl/KRNL.md", "repo/a/b/CLAUDE.md", "repo/c/AGENTS.md")
    assert await loaded(tmp_path, dict.fromkeys(names), "repo/a/b") == ["CLAUDE.md"]
    found = await loaded(tmp_path, {"repo/.git": "gitdir: elsewhere"}, "repo/a/b")
    assert found == ["../../AGENTS.md", "../.krnl/KRNL.md", "CLAUDE.md"]


async def test_imports_are_relative_and_a_cycle_ends(tmp_path):
    files = {"repo/AGENTS.md": "@docs/a.md @c.md", "repo/docs/a.md": "@b.md", "repo/docs/b.md": "@../AGENTS.md @a.md"}
    found = await loaded(tmp_path, files | {"repo/b.md": "", "repo/c.md": ""})
    assert found == ["AGENTS.md", "docs/a.md", "docs/b.md", "c.md"]


async def test_imports_go_five_deep(tmp_path):
    files = {"repo/AGENTS.md": "@1.md"} | {f"repo/{n}.md": f"@{n + 1}.md" for n in range(1, 8)}
    assert await loaded(tmp_path, files) == ["AGENTS.md", "1.md", "2.md", "3.md", "4.md", "5.md"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("See @README.", "README"),
        ("- style (@./a.md), always", "a.md"),
        ("**@a.md#naming**", "a.md"),
        ("@src/__init__.py", "src/__init__.py"),
        (r"@docs\my\ rules.md", "docs/my rules.md"),
        ("```\ncode\n```\n`x` @règles.md `y`", "règles.md"),
    ],
)
async def test_ways_to_write_an_import(tmp_path, text, name):
    assert await loaded(tmp_path, {"repo/AGENTS.md": text, f"repo/{name}": ""}) == ["AGENTS.md", name]


@pytest.mark.parametrize(
    "text",
    [
        *("`see @a.md`", "``a ` @a.md``", "```\n@a.md\n```", "- x\n  ~~~\n  @a.md\n  ~~~", "x\n\n    @a.md"),
        *("<!-- @a.md -->", "me@a.md", "@a.md(1)", "@dataclass, @docs and @missing.md"),
        *("@../outside.md", "@{}/outside.md", "@link.md", "@.env", "@secrets.toml", "@notes.txt", "@.git/config"),
    ],
)
async def test_what_is_not_imported(tmp_path, text):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/link.md").symlink_to("../outside.md")
    key = f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n-----END PRIVATE KEY-----"
    names = ("a.md", "yes.md", "docs/b.md", ".env", "secrets.toml", ".git/config", "../outside.md")
    files = {f"repo/{name}": "" for name in names} | {"repo/notes.txt": key}
    files["repo/AGENTS.md"] = f"@yes.md\n\n{text.format(tmp_path)}"
    assert await loaded(tmp_path, files) == ["AGENTS.md", "yes.md"]
