import itertools
import json
import re
from dataclasses import replace

import pytest
from strategraph.experiments.scoring import Change, Row

from strategraph.experiments import Comparison
from strategraph.viz.page import render_page
from tests.support.browser import open_page, settle  # noqa: F401

# ruff: noqa: F811

WINDOW = 4000
MARKUP = "</script><!--<script><img src=x onerror=alert(1)><u>\"'&amp; 日本語 🙂"
AWKWARD = MARKUP + "\x00\x1b\ud800\u202e"
AWKWARD_AS_SHOWN = MARKUP + r"\x00\x1b\ud800\u202e"


def change(turn, text="the old output", note="a note"):
    removed = [(f"m{turn}", "tool", text), (f"m{turn + 1}", "assistant", "reading on")]
    return Change(turn, 3500, 1200, [{"compressor": "Ledger"}], False, removed, [("n1", "user", note)])


def row(variant, run=None, **figures):
    ratio = figures.get("cost_ratio", 0.5)
    plain = Row(variant, run, 30, 3400, 60_000, 40_000 * ratio, ratio, None, 2, 0, 0, 80, 0.05, None)
    if run is not None:
        plain = replace(plain, sizes=[1200 + 220 * (i % 10) for i in range(30)], changes=[change(11), change(21)])
    return replace(plain, **figures)


def results_of(variants, runs=("first", "second"), **fields):
    """`variants` maps each name to its figures."""
    plain = Comparison(
        window=WINDOW,
        results=[row(name, **figures | {"sizes": [], "changes": []}) for name, figures in variants.items()],
        runs=[row(name, run, **figures) for name, figures in variants.items() for run in runs],
        skipped={},
        repairs={},
        warnings=[],
        best=None,
        best_code=None,
    )
    return replace(plain, **fields)


def comparison(**fields):
    growing = [1200 + 650 * i for i in range(30)]
    variants = {
        "none": {"sizes": growing, "peak_tokens": growing[-1], "changes": [], "overflows": 25, "cost_ratio": 1.0},
        "default": {"cost_ratio": 0.6, "names_missed": 0.02, "on_frontier": True},
        "sliding": {"cost_ratio": 0.4, "names_missed": 0.2, "on_frontier": True},
        "trim": {"cost_ratio": 0.9, "names_missed": 0.1, "facts_kept": 0.5, "facts_lost": ["port 8080"]},
    }
    return results_of(variants, **{"best": "default", "best_code": "strategy = build()"} | fields)


def awkward_comparison():
    step = Change(11, 9, 5, [{AWKWARD: AWKWARD}], True, [(AWKWARD,) * 3], [(AWKWARD,) * 3])
    return results_of(
        {AWKWARD: {"changes": [step], "error": AWKWARD, "facts_lost": [AWKWARD]}, "__proto__": {}},
        runs=[AWKWARD],
        skipped={AWKWARD: AWKWARD},
        repairs={AWKWARD: {AWKWARD: 2}},
        warnings=[AWKWARD],
        best=AWKWARD,
        best_code=AWKWARD,
    )


def data_of(html):
    text = re.search(r'<script id="data" type="application/json">(.*?)</script>', html, re.DOTALL)[1]
    return json.loads(text, parse_constant=pytest.fail)


def boxes(page, selector):
    return page.locator(selector).evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def test_any_text_survives_embedding_and_saving():
    html = render_page(AWKWARD, {AWKWARD: [AWKWARD, float("nan"), float("inf")]}, [])
    assert data_of(html.encode().decode()) == {AWKWARD: [AWKWARD, None, None]}
    assert html.count("</script>") == 2
    assert "<!--" not in html
    assert "<img" not in html


def test_the_policy_allows_no_network_and_only_the_pages_own_code():
    policy = re.search(r'Content-Security-Policy" content="(.*?)"', comparison().to_html())[1]
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["default-src"] == "'none'"
    assert re.fullmatch(r"'sha256-\S+'", directives["script-src"])
    assert re.fullmatch(r"'sha256-\S+'", directives["style-src"])


def test_a_text_is_stored_once_however_many_variants_removed_it():
    text = "a long tool output " * 20_000
    one, thirty = (
        results_of({f"v{i}": {"changes": [change(11, text)]} for i in range(count)}).to_html() for count in (1, 30)
    )
    assert thirty.count(text) == 1
    assert len(thirty) < 1.15 * len(one)


@pytest.mark.browser
def test_the_summary_shows_figures_the_best_and_every_note(open_page):
    results = comparison(skipped={"facts": "needs a model"}, repairs={"first": {"orphans": 3}}, warnings=["cut short"])
    results.runs[-1] = replace(results.runs[-1], error="it broke")
    page = open_page(results.to_html())

    assert page.locator("tr.best .badge").all_inner_texts() == ["best", "frontier"]
    assert page.locator("tr.best td").all_inner_texts()[:3] == ["0.60×", "2.0%", "–"]
    assert page.locator("#best pre").inner_text() == "strategy = build()"
    assert page.locator("#notes .item").all_inner_texts() == [
        "trim on second: it broke",
        "cut short",
        "trim: “port 8080”",
        "facts: needs a model",
        "first: orphans × 3",
    ]
    assert "a proxy, not a solve rate" in page.inner_text("#summary")
    assert "the rest at 1.25" in page.inner_text("#summary")

    page.get_by_role("button", name="Cost vs none").press("Enter")
    assert page.locator("tbody .name").all_inner_texts() == ["sliding", "default", "trim", "none"]


@pytest.mark.browser
def test_text_stays_text_everywhere(open_page):
    page = open_page(awkward_comparison().to_html())
    page.click(".change > summary")
    page.click(".message:not([open]) > summary")
    page.locator(".size-chart svg[tabindex]").press("ArrowRight")
    settle(page)

    assert page.locator("img, u, main script").count() == 0
    assert page.locator(".message pre").all_text_contents() == [AWKWARD_AS_SHOWN] * 2
    for place in ["#best h2", "#best pre", "tbody .name", ".toggle", "option", ".steps", ".readout", "#tradeoff"]:
        assert AWKWARD_AS_SHOWN in page.locator(place).first.text_content(), place
    assert page.text_content("#notes").count(AWKWARD_AS_SHOWN) == 10


@pytest.mark.browser
def test_an_uncompressed_run_does_not_flatten_the_other_lines(open_page):
    page = open_page(comparison().to_html())
    default_line = ".size-chart .series:last-child .line"
    zoomed = boxes(page, default_line)[0]["height"]
    assert zoomed > 100
    assert "none reaches 20.1K, 5.0× the window" in page.text_content(".off-top")

    page.get_by_label("Zoom to the window").uncheck()
    assert boxes(page, default_line)[0]["height"] < zoomed / 3
    assert page.locator(".off-top").count() == 0


@pytest.mark.browser
def test_the_chart_works_by_keyboard(open_page):
    page = open_page(comparison().to_html())
    page.locator(".toggle", has_text="trim").locator("input").press("Space")
    chart = page.locator(".size-chart svg[tabindex]")
    chart.press("End")
    chart.press("ArrowLeft")
    assert page.locator(".size-chart .series").count() == 4
    assert page.inner_text(".readout strong") == "Turn 29"
    assert page.locator(".readout b").all_inner_texts() == ["19,400", "2,960", "2,960", "2,960"]


@pytest.mark.browser
def test_a_mark_opens_its_compression_on_the_chosen_run(open_page):
    results = comparison()
    results.runs[5] = replace(results.runs[5], changes=[change(5), change(15, note="only\n\nhere")])
    page = open_page(results.to_html())
    assert page.locator(".message").count() == 0

    page.locator("#sizes").get_by_label("Run", exact=True).select_option("second")
    page.locator(".size-chart .mark").nth(1).click()

    assert page.inner_text(".change[open] pre") == "only\n\nhere"
    assert page.locator("#changes option:checked").all_text_contents() == ["second", "sliding"]


@pytest.mark.browser
def test_long_lists_and_texts_are_shown_on_demand(open_page):
    changes = [change(turn, note="x" * 50_000 + "end") for turn in range(1, 31)]
    page = open_page(results_of({"busy": {"changes": changes}}).to_html())
    assert page.locator(".change").count() == 20
    page.get_by_role("button", name="Show more (10 left)").click()
    assert page.locator(".change").count() == 30

    page.keyboard.press("Enter")
    assert len(page.inner_text(".change[open] pre")) == 20_000
    page.get_by_role("button", name="Show all 50,003 characters").click()
    assert page.inner_text(".change[open] pre").endswith("end")


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 380])
@pytest.mark.parametrize("count", [6, 30])
def test_a_sweep_fits_the_window_and_its_labels_do_not_overlap(open_page, count, width):
    variants = {
        f"ledger keep={i % 5} threshold=0.{i // 5 + 4}": {
            "cost_ratio": 0.4 + 0.03 * (i % 5) + 0.004 * (i // 5),
            "names_missed": 0.1 / (1 + i % 5) + 0.003 * (i // 5),
            "on_frontier": i < 5,
        }
        for i in range(count)
    }
    variants["twin"] = variants["ledger keep=0 threshold=0.4"]
    page = open_page(results_of(variants | {"none": {"cost_ratio": 1.0, "overflows": 9}}).to_html(), width)

    labels = boxes(page, "#tradeoff .label")
    assert len(labels) >= page.locator("#tradeoff .chart .point").count()
    for a, b in itertools.combinations(labels, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    named = " ".join(page.locator("#tradeoff .label, .numbered li").all_text_contents())
    assert [name for name in variants if name not in named] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.browser
def test_the_theme_follows_the_system_until_it_is_switched(open_page):
    light, dark = (open_page(comparison().to_html(), color_scheme=scheme) for scheme in ("light", "dark"))
    background = "getComputedStyle(document.body).backgroundColor"
    assert light.evaluate(background) != dark.evaluate(background)
    dark.get_by_role("button", name="Light theme").click()
    assert light.evaluate(background) == dark.evaluate(background)


@pytest.mark.browser
def test_comparisons_with_nothing_to_draw_still_open(open_page):
    page = open_page(results_of({}, skipped={"facts": "needs a model"}).to_html())
    assert "facts: needs a model" in page.inner_text("#notes")

    failed = {"turns": 0, "sizes": [], "changes": [], "cost_ratio": float("nan"), "error": "it broke"}
    page = open_page(results_of({"broken": failed, "short": {"turns": 1, "sizes": [900]}}).to_html())
    assert page.locator("tbody td").first.inner_text() == "–"
    assert page.locator("#tradeoff .label").all_text_contents() == ["short"]
