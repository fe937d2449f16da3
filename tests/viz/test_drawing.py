import dataclasses
import functools
import os
import re
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

from strategraph import FINISH, START, Agent, ConfigurationError, Strategy
from strategraph.compression import Concept, RetrieveFactsFromHistory, SlidingWindow, tokens_over
from strategraph.nodes import CallLLM, CheckHistory, Compress, Parallel, Subgraph
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.viz import diff, draw
from tests.support.agents import ROOT, chain
from tests.support.browser import open_page  # noqa: F401

NAMES = [
    "end",
    'say "hi"',
    "a|b",
    "<b>x<br>&amp;",
    "日本語のノード",
    "`t` *a* _u_",
    r"\N > #1;",
    "%%{x}%% $$y$$",
    "1. fa:fa-car",
]


def passing(ctx, value):
    return value


def odd_names():
    s = Strategy("odd <i>names</i>")
    for source, name in zip([START, *NAMES], NAMES, strict=False):
        s.edge(source, s.add(passing, name=name), label=f"to {name}")
    s.edge(NAMES[-1], FINISH)
    return s


def texts_by_id(svg):
    groups = (g for g in ElementTree.fromstring(svg).iter() if re.fullmatch(r"[ne]\d+", g.get("id", "")))
    return {g.get("id"): " ".join(" ".join(g.itertext()).split()) for g in groups}


def followed_rails(text):
    """Each exit's named target, with the box that its drawn line really leads to."""
    rows = text.splitlines()
    edge = len(rows[1]) - 1
    for number, row in enumerate(rows):
        if row[edge : edge + 1] == "├":
            lane = re.search("[╮╯┤]", row[edge:]).start() + edge
            top = bottom = number
            while rows[top][lane] != "╮":
                top -= 1
            while rows[bottom][lane] != "╯":
                bottom += 1
            (entry,) = [r for r in rows[top : bottom + 1] if r[edge + 1] == "◀" and r[lane] in "╮╯┤"]
            yield row[:edge].split("→")[-1].strip(), entry[1:edge].strip()


def test_in_the_terminal_every_line_leads_to_the_box_that_it_names():
    strategy = single_run_with_history_compression()
    strategy.edge("execute_tool", "execute_tool", when=lambda results: not results)
    followed = list(followed_rails(str(draw(strategy))))
    assert sorted(followed) == sorted((edge.target, edge.target) for edge in strategy.edges)


def test_odd_names_come_out_right_in_the_terminal_and_boxes_stay_square():
    strategy = odd_names()
    strategy.add(passing, name="\x1bc" + "長" * 80)
    text = str(draw(strategy))
    assert all(f"│ {name} " in text and f"to {name} → {name} ├" in text for name in NAMES)
    assert "\x1b" not in text
    assert len({cell_len(re.match(r".*?[ ─][│├┐┘╮╯](?![^ ─┄◀])", row)[0]) for row in text.splitlines()[1:-2]}) == 1


def test_odd_names_come_out_right_in_svg_and_so_in_dot():
    pytest.importorskip("pygraphviz")
    texts = texts_by_id(draw(odd_names()).render("svg"))
    assert [texts[f"n{n}"] for n in range(1, len(NAMES) + 1)] == [f"YOUR NODE {name} passing" for name in NAMES]
    assert [texts[f"e{n}"] for n in range(len(NAMES))] == [f"to {name}" for name in NAMES]
    bracketed = chain(passing)  # A label may have brackets, which a name may not.
    bracketed.edge("passing", FINISH, when=bool, label="[a ]]>")
    assert texts_by_id(draw(bracketed).render("svg"))["e1"] == "[a ]]>"


def test_edges_say_their_condition_their_order_where_it_matters_and_their_transform():
    s = chain(CallLLM())
    s.edge("call_llm", "call_llm", when=lambda r: r.cut_off, transform=lambda r: "Go on")
    s.edge("call_llm", FINISH, when=bool)
    s.edge("call_llm", FINISH, on_error=KeyError)
    labels = re.findall(r"│ +(.*) → ", str(draw(s)))
    assert labels == ["always", "(1) r.cut_off, via '…'", "(2) bool", "(3) otherwise", "error: KeyError"]
    assert "(1)" not in str(draw(single_run))


def test_nodes_show_their_settings_but_no_secret():
    @dataclasses.dataclass
    class Notify:
        tries: int
        word: str

        def __call__(self, ctx, value): ...

    facts = RetrieveFactsFromHistory(Concept("goal", "What is it?"))
    nodes = CheckHistory(tokens_over(9_000)), Compress(facts), CallLLM(tools=[], max_tokens=5, api_key="SECRET")
    text = str(draw(Agent("openai/big", strategy=chain(*nodes, Notify(3, "SECRET")))))
    wanted = ["over 9,000 tokens", "RetrieveFactsFromHistory(goal)", "tools: none", "max_tokens: 5", "tries: 3"]
    assert [setting for setting in wanted if setting not in text] == []
    assert (text.count("model: openai/big"), text.count("SECRET")) == (2, 0)


@pytest.mark.parametrize("format", ["txt", "mmd", "dot"])
def test_an_invalid_graph_is_drawn_with_its_problems_marked(format):
    s = single_run()
    s.add(passing, name="island")
    s.edge("call_llm", FINISH, when=bool)
    drawn = draw(s).render(format)
    assert all(text in drawn for text in ("! island", "! (3) bool", "is unreachable from START"))


def test_without_the_extra_text_formats_and_notebooks_work_and_pictures_name_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    draw(single_run, tmp_path / "a.dot")
    assert list(draw(single_run)._repr_mimebundle_()) == ["text/plain"]
    with pytest.raises(ConfigurationError, match=r"\[viz\]"):
        draw(single_run, tmp_path / "a.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dot"]


def test_a_picture_shows_itself_in_a_notebook():
    pytest.importorskip("pygraphviz")
    assert "MODEL call_llm" in texts_by_id(draw(single_run)._repr_mimebundle_(include=None)["image/svg+xml"]).values()


@pytest.mark.parametrize(
    ("around", "place", "marked"),
    [
        (lambda inner: inner, "single_run", "~ start"),
        (lambda inner: chain(Subgraph(inner)), "single_run", "~ single_run"),
        (lambda inner: chain(Parallel(inner, passing)), "parallel[0]", "~ parallel"),
    ],
)
def test_other_instructions_are_one_change_and_are_not_shown(around, place, marked):
    def graph(instructions):
        inner = single_run()
        inner.instructions = instructions
        return around(inner)

    assert diff(graph("Be brief."), graph("Be brief.")).changes == ()
    picture = diff(graph("Be brief."), graph("Be thorough."))
    assert picture.changes == (f"replaced instructions of {place}",)
    for drawn in map(picture.render, ("txt", "mmd", "dot")):
        assert marked in drawn.replace("#126;", "~")
        assert "thorough" not in drawn


def test_diff_lists_and_marks_what_was_added_removed_replaced_and_reordered():
    old, new = single_run_with_history_compression(), single_run_with_history_compression(None, SlidingWindow(4))
    assert diff(old, single_run_with_history_compression).changes == ()
    old.insert(passing, name="gone", before=FINISH)
    new.insert(passing, after="execute_tool")
    too_big = new.edges[1]
    new.remove_edge("check_history", "compress")
    new.edge("check_history", "compress", when=too_big.when)
    picture = diff(old, new)
    assert picture.changes[:3] == (
        "replaced node compress: Briefing() or Ledger(), model: the agent's → SlidingWindow(keep_last=4)",
        "added node passing: your node",
        "removed node gone: passing",
    )
    assert {
        "reordered edge check_history → compress [too big]",
        "added edge execute_tool → passing [always]",
        "removed edge execute_tool → check_history [always]",
    } < set(picture.changes)
    assert all(text in str(picture) for text in ("~ compress", "was: Briefing()", "+ passing", "− gone"))


def test_diff_sees_code_and_settings_that_the_picture_does_not_show():
    def build(body, question="Why?"):
        names = {}
        exec(f"def step(ctx, value):\n    return {body}", names)
        return chain(names["step"], Compress(RetrieveFactsFromHistory(Concept("a", question))))

    assert diff(build("value + 1"), build("value + 1")).changes == ()
    changes = diff(build("value + 1"), build("value + 2", "How?")).changes
    assert [change.split(":")[0] for change in changes] == ["replaced node step", "replaced node compress"]


def test_the_pictures_in_the_docs_are_those_that_the_code_draws():
    pytest.importorskip("pygraphviz")
    for name, picture in runpy.run_path(ROOT / "docs/images/make.py")["pictures"]().items():
        assert f"docs/images/{name}" in (ROOT / "README.md").read_text(encoding="utf-8")
        # Texts and not coordinates, which depend on the machine's fonts.
        assert texts_by_id((ROOT / "docs/images" / name).read_text(encoding="utf-8")) == texts_by_id(
            picture.render("svg")
        )


@pytest.mark.browser
def test_the_html_page_shows_odd_names_as_text(open_page):  # noqa: F811
    page = open_page(draw(odd_names()).render("html"))
    assert page.inner_text("h1") == "odd <i>names</i>"
    assert set(NAMES) <= set(page.locator(".node text").all_text_contents())


@pytest.mark.browser
def test_the_real_mermaid_parses_the_output_and_shows_every_name(open_page):  # noqa: F811
    script = os.environ.get("MERMAID_JS")
    if not script:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set MERMAID_JS to the path of mermaid.min.js")
    page = open_page("<!doctype html><meta charset=utf-8><body></body>")
    page.add_script_tag(content=Path(script).read_text(encoding="utf-8"))

    def shown(picture, selector):
        render = "async text => { document.body.innerHTML = (await mermaid.render('g' + Date.now(), text)).svg; }"
        page.evaluate(render, picture.render("mmd"))
        return [text.replace("\u2060", "") for text in page.locator(selector).all_text_contents()]

    assert shown(draw(odd_names()), ".node b") == [START, *NAMES, FINISH]
    assert shown(draw(odd_names()), "span.edgeLabel") == [*(f"to {name}" for name in NAMES), "always"]
    assert len(shown(draw(single_run_with_history_compression), "span.edgeLabel")) == 13
    assert "+ compress" in shown(diff(single_run, single_run_with_history_compression), ".node b")
    assert "! start" in shown(draw(Strategy()), ".node b")


@pytest.mark.parametrize("setting", [Path, re.compile, lambda text: {text}, lambda text: functools.partial(str, text)])
def test_a_diff_sees_a_setting_that_no_picture_shows(setting):
    def graph(text):
        held = setting(text)
        return chain(lambda ctx, value: held)

    assert (len(diff(graph("a"), graph("b")).changes), diff(graph("a"), graph("a")).changes) == (1, ())


@pytest.mark.parametrize("use", ["when", "transform"])
def test_diff_sees_a_change_inside_an_edges_function(use):
    def with_limit(limit):
        def is_long(value):
            return len(value.text) > limit

        strategy = single_run()
        strategy.edge("call_llm", FINISH, first=True, label="long", **{"when": bool, use: is_long})
        return strategy

    assert not diff(with_limit(1), with_limit(1)).changes
    (change,) = diff(with_limit(1), with_limit(100)).changes
    assert change.startswith("replaced edge call_llm → finish [long")
