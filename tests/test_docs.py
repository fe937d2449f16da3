import re
import sys
from pathlib import Path

import pytest

from strategraph import Model
from strategraph.testing import ScriptedModel
from tests.support.agents import ROOT, python
from tests.support.docs import code_blocks, run_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks that need workers are run in tests/distributed.
WITH_CODE = [page for page in PAGES if code_blocks(page, with_workers=False)]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_shown_exist(page):
    pinned = (ROOT / "tests" / "surface" / "surface.json").read_text()
    shown = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8")))
    for command, rest in re.findall(r"(?m)\bstrategraph ((?:sessions |memory |client )?[a-z]+)(.*)", shown):
        (line,) = [line for line in pinned.splitlines() if line.startswith(f' "$ strategraph {command}"')]
        assert [flag for flag in re.findall(r" (--[\w-]+)", rest.partition("#")[0]) if f":{flag}" not in line] == []


def files_for(page):
    """What a page says that you already have."""
    if page.stem in ("experiments", "live-experiments", "transcripts"):
        assert python(ROOT / "examples" / "compare_compressors.py").returncode == 0
        Path("runs").mkdir()
        Path("runs", "run.json").write_bytes(Path("run.json").read_bytes())
    elif page.stem == "on-demand":
        (skill,) = re.findall(r"(?s)```markdown\n(.*?)```", page.read_text(encoding="utf-8"))
        Path("skills", "release-notes").mkdir(parents=True)
        Path("skills", "release-notes", "SKILL.md").write_text(skill, encoding="utf-8")
    elif page.stem == "mcp":
        example = ROOT / "examples" / "mcp_tools.py"
        Path("server.py").write_text(f"import runpy, sys\nsys.argv[1:] = ['serve']\nrunpy.run_path({str(example)!r})")


@pytest.mark.parametrize(
    "page", [pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.stem == "mcp")) for p in WITH_CODE]
)
async def test_code_blocks_run(page, tmp_path, monkeypatch):
    async def prepared(self):
        pass

    monkeypatch.setattr(Model, "prepare", prepared)
    monkeypatch.setattr(Model, "send", ScriptedModel(lambda request: "An answer.").send)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    files_for(page)
    await run_blocks(code_blocks(page, with_workers=False), page.name)
