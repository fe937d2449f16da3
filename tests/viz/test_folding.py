"""Folded subgraphs, the key and the wrapping of labels, and the view that zooms, pans and folds."""

import re
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from strategraph import FINISH, Agent, ConfigurationError
from strategraph.cli import app
from strategraph.nodes import Approve
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import diff, draw, trace
from strategraph.viz.diagram import wrapped
from strategraph.viz.drawing import view_of
from strategraph.viz.page import render_page
from tests.support.agents import chain, read
from tests.support.browser import open_page, settle  # noqa: F401
from tests.viz.test_drawing import passing
from tests.viz.test_nesting import nest

# ruff: noqa: F811

FORMATS = ["txt", "mmd", "dot", "svg"]


def text_of(picture, format):
    if format == "svg":
        pytest.importorskip("pygraphviz")
        return " ".join(ElementTree.fromstring(picture.render("svg")).itertext())
    return re.sub(r"#(\d+);", lambda found: chr(int(found[1])), picture.render(format))


def in_a_row(count):
    return chain(*(single_run().copy(f"part{n}") for n in range(count)))


@pytest.mark.parametrize("format", FORMATS)
def test_depth_folds_what_is_deeper_and_counts_it(format):
    def folded(depth):
        text = text_of(draw(nest(), depth=depth), format)
        return sorted(re.findall(r"▸ (\d+) nodes? folded", text)), "execute_tool" in text

    assert [folded(depth) for depth in (0, 1, 2)] == [(["1", "8"], False), (["3"], True), ([], True)]
    assert draw(nest(), depth=9).render(format) == draw(nest()).render(format)


def test_a_folded_png_is_smaller(tmp_path):
    pytest.importorskip("pygraphviz")
    heights = []
    for depth in (0, None):
        draw(in_a_row(1), tmp_path / "a.png", depth=depth)
        heights.append(int.from_bytes((tmp_path / "a.png").read_bytes()[20:24]))
    assert heights[0] < heights[1] * 0.7


@pytest.mark.parametrize("depth", [-1, 1.5, "1", True])
def test_a_bad_depth_is_refused_before_anything_is_written(depth, tmp_path):
    with pytest.raises(ConfigurationError, match="a whole number from 0"):
        draw(single_run, tmp_path / "a.txt", depth=depth)
    assert not list(tmp_path.iterdir())


def test_the_commands_take_a_depth():
    for command in (["draw", "reflect"], ["diff", "single_run", "reflect"]):
        assert "▸ 5 nodes folded" in CliRunner().invoke(app, [*command, "--depth", "0"]).output


def test_a_folded_node_is_marked_for_the_changes_and_problems_that_it_hides():
    inner = single_run()
    inner.insert(Approve(), before="execute_tool")
    picture = diff(nest(), nest(inner), depth=0)
    assert ("~ parallel" in str(picture), "~ map" in str(picture)) == (True, False)
    assert picture.changes == diff(nest(), nest(inner)).changes
    inner.add(passing, name="island")
    assert "! parallel" in str(draw(nest(inner), depth=0))


@pytest.mark.parametrize("format", FORMATS)
def test_the_key_explains_only_what_the_picture_has(format):
    def explained(picture):
        meanings = "tried in this order", "taken on an error", "changes the value", "replaced or reordered"
        return [meaning in text_of(picture, format) for meaning in meanings]

    transforming, nested = chain(passing), chain(single_run_with_history_compression())
    transforming.edge("passing", FINISH, when=bool, transform=str)
    assert explained(draw(single_run)) == explained(draw(nested, depth=0)) == [False] * 4
    assert explained(draw(nested)) == [True, True, False, False]
    assert explained(draw(transforming)) == [False, False, True, False]
    assert explained(diff(in_a_row(1), chain(chain(passing).copy("part0")), depth=0)) == [False, False, False, True]


def test_lines_break_at_spaces_and_punctuation_and_never_in_a_word():
    assert wrapped("a well-known snake_case_name", 8) == ["a", "well-known", "snake_case_name"]
    assert wrapped("Facts(goal,plan()) 0.25", 4) == ["Facts(", "goal,", "plan())", "0.25"]
    assert wrapped("日本語のノード", 8) == ["日本語の", "ノード"]


@pytest.mark.parametrize("format", FORMATS)
def test_long_names_stay_whole_and_approve_names_every_tool_that_it_guards(format):
    names = [f"delete_the_record_number_{n:02}" for n in range(12)]
    long_name = "check_that_the_customer_has_not_already_been_refunded_this_month"
    strategy = single_run()
    strategy.insert(Approve(names, when=lambda call: call.arguments), before="execute_tool", name=long_name)
    text = text_of(draw(strategy), format)
    assert [name for name in (*names, long_name, "when: call.arguments") if name not in text] == []
    assert "asks about all tools but recall" in text_of(draw(chain(Approve())), format)


def test_a_prompt_that_is_a_function_is_shown_as_a_call():
    def greets(ctx):
        return "Hello."

    assert "prompt: greets(ctx)" in str(draw(Agent(ScriptedModel([]), system_prompt=greets)))


@pytest.mark.slow
@pytest.mark.parametrize(("subgraphs", "layouts"), [(0, 1), (2, 4), (4, 16), (5, 7), (20, 22)])
def test_layouts_grow_no_faster_than_subgraphs(subgraphs, layouts):
    pytest.importorskip("pygraphviz")
    assert len(view_of(draw(in_a_row(subgraphs) if subgraphs else single_run))["layouts"]) == layouts


def node(page, id):
    return page.locator(f'[data-id="{id}"]')


def size_of(page, id="n0"):
    return node(page, id).bounding_box()["width"]


def in_view(page, part):
    inner, outer = part.bounding_box(), page.locator("svg.graph").bounding_box()
    return all(
        outer[start] - 1 <= inner[start] and inner[start] + inner[length] <= outer[start] + outer[length] + 1
        for start, length in (("x", "width"), ("y", "height"))
    )


def folded_in(page):
    return sorted(page.locator(".node.folded").evaluate_all("nodes => nodes.map(node => node.dataset.id)"))


@pytest.mark.browser
def test_a_drawing_zooms_pans_and_fits(open_page):
    page = open_page(draw(single_run_with_history_compression).render("html"))
    assert "tried in this order" in page.inner_text(".graph-key")
    whole = size_of(page)
    page.keyboard.press("+")
    page.get_by_label("Zoom in").click()
    assert size_of(page) == pytest.approx(whole * 1.25**2, rel=0.02)
    page.get_by_label("Zoom in").click()

    before = node(page, "n2").bounding_box()
    page.mouse.move(before["x"], before["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    settle(page)
    zoomed = node(page, "n2").bounding_box()
    assert zoomed["width"] > before["width"] * 1.2
    assert zoomed["y"] == pytest.approx(before["y"], abs=2)

    page.mouse.down()
    page.mouse.move(before["x"], before["y"] + 80, steps=3)
    page.mouse.up()
    page.mouse.move(5, 5)
    page.keyboard.press("ArrowDown")
    assert node(page, "n2").bounding_box()["y"] == pytest.approx(zoomed["y"] + 80 - 60, abs=1)
    assert not in_view(page, node(page, "graph0"))
    page.keyboard.press("0")
    assert size_of(page) == pytest.approx(whole)
    assert in_view(page, node(page, "graph0"))


@pytest.mark.browser
def test_a_click_or_a_key_folds_and_the_layout_shrinks(open_page):
    page = open_page(draw(nest(), depth=1).render("html"))

    def height():
        return node(page, "graph0").evaluate("graph => graph.getBBox().height")

    assert folded_in(page) == ["n1p1n1"]
    node(page, "n1p1n1").click()
    unfolded = height()
    assert folded_in(page) == []
    page.get_by_label("Fold parallel").click()
    assert (folded_in(page), node(page, "n1p1n1").count()) == (["n1"], 0)
    assert height() < unfolded * 0.7
    page.keyboard.press("Enter")
    assert folded_in(page) == ["n1p1n1"]
    page.get_by_text("Fold all").click()
    assert (folded_in(page), page.inner_text(".graph-key")) == (["n1", "n3"], "")
    page.get_by_text("Unfold all").click()
    assert height() == unfolded

    page = open_page(draw(in_a_row(5), depth=0).render("html"))
    for opened in ("n2", "n4"):
        node(page, opened).click()
        assert folded_in(page) == [f"n{n}" for n in range(1, 6) if f"n{n}" != opened]


@pytest.mark.browser
def test_a_trace_lights_the_folded_node_and_keeps_the_current_one_in_view(open_page):
    model = ScriptedModel([call("read", i=1), "One.", call("read", i=2), "Two."])
    page = open_page(trace(Agent(model, [read], strategy=in_a_row(2)).run_sync("Go.")))
    current, seen = page.locator(".node.current"), []
    for _ in range(3):
        page.get_by_label("Zoom in").click()
    for _ in range(4):
        assert in_view(page, current)
        seen.append(current.get_attribute("data-id"))
        page.keyboard.press("t")
    assert seen == ["n1p0n1", "n1p0n3", "n2p0n1", "n2p0n3"]
    page.get_by_label("Fit (0)").click()
    page.get_by_label("Fold part1").click()
    assert (current.get_attribute("data-id"), folded_in(page)) == ("n2", ["n2"])
    assert current.locator(".visits").text_content() == "1/1"
    page.get_by_label("Unfold part1").click()
    assert current.get_attribute("data-id") == "n2p0n3"


@pytest.mark.browser
def test_two_views_on_a_page_keep_to_themselves_and_one_can_be_given_a_diff(open_page):
    both = view_of(draw(in_a_row(1))), view_of(diff(in_a_row(1), in_a_row(2), depth=0))
    shown = open_page(render_page("Two", both, ["graph.css", "graph-view.js"]))
    shown.evaluate("""() => {
        window.views = [0, 1].map(() => graphView(pageData()[0]));
        fill(document.querySelector("main"), views.map((view) => el("div", { style: { height: "350px" } }, view.node)));
    }""")
    settle(shown)
    first, second = shown.locator(".graph-view").all()
    whole = size_of(second)
    first.get_by_label("Fold part0").click()
    first.get_by_label("Zoom in").click()
    assert (folded_in(first), folded_in(second), size_of(second)) == (["n1"], [], whole)
    shown.evaluate("views[1].update(pageData()[1])")
    assert (first.locator(".node.added").count(), second.locator(".node.added.folded").count()) == (0, 1)
    assert "added" in second.locator(".graph-key").inner_text()
