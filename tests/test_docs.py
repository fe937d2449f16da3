import ast
import inspect
import re

import pytest

from strategraph import Model
from strategraph.testing import ScriptedModel
from tests.support.agents import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [
    "composing",
    "compression",
    "drawing",
    "memory",
    "models",
    "running",
    "sessions",
    "strategies",
    "testing",
    "tools",
]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", [PAGES[0], *(ROOT / "docs" / f"{name}.md" for name in RUNNABLE)], ids=lambda p: p.stem)
async def test_code_blocks_run(page, tmp_path, monkeypatch):
    async def prepared(self):
        self._ready = True

    monkeypatch.setattr(Model, "_prepare", prepared)
    monkeypatch.setattr(Model, "_send", ScriptedModel(lambda request: "An answer.")._send)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"(?s)```python\n(.*?)```", page.read_text(encoding="utf-8"))
    assert blocks
    names = {}
    # The README's first block is an excerpt of its second.
    for block in reversed(blocks) if page == PAGES[0] else blocks:
        if inspect.isawaitable(
            outcome := eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        ):
            await outcome
