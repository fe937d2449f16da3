import itertools
import json
import re
from dataclasses import replace

import pytest

from strategraph.compression import SlidingWindow, TrimToolOutputs
from strategraph.experiments import Comparison, compare
from strategraph.experiments.measures import Check
from strategraph.experiments.rows import Change, Row
from strategraph.llm.messages import Message
from strategraph.llm.request import Request, Usage
from strategraph.viz.page import render_page
from tests.support.browser import open_page, settle  # noqa: F401
from tests.support.recordings import exchange, long_run, said

# ruff: noqa: F811

WINDOW = 4000
MARKUP = "</script><!--<script><img src=x onerror=alert(1)><u>\"'&amp; 日本語 🙂"
AWKWARD = MARKUP + "\x00\x1b\ud800\u202e"
AWKWARD_AS_SHOWN = MARKUP + r"\x00\x1b\ud800\u202e"


NEEDLE = "src/needle_file.py"


@pytest.fixture(scope="module")
def replayed():
    """Two runs. The longer needs, at turn 21, a name that it met at turn 0."""
    return compare(long_run(), long_run(14), window=WINDOW, facts=["the VAULT opens  at noon"])


def change(turn, text="the old output", note="a note"):
    removed = [(f"m{turn}", "tool", text), (f"m{turn + 1}", "assistant", "reading on")]
    return Change(turn, 3500, 1200, [{"compressor": "Ledger"}], False, removed, [("m99", "note", note)])


def row(variant, runs=("first", "second"), cost_ratio=0.5, text="Go.", **figures):
    plain = Row(variant, None, WINDOW, 30, 3400, 60_000, 40_000 * cost_ratio, cost_ratio, None, 2, 0, 0)
    plain = replace(plain, sizes=[1200 + 220 * (i % 10) for i in range(30)], changes=[change(11), change(21)])
    plain = replace(plain, **{"scores": {"names_missed": 0.05}, "standing": "frontier"} | figures)
    plain = replace(
        plain, counts=dict.fromkeys(plain.scores, 80), requests=[Request([Message.user(text)])] * plain.turns
    )
    return replace(plain, by_run=[replace(plain, run=run) for run in runs])


def comparison_of(*rows, **fields):
    plain = Comparison(WINDOW, list(rows), [], {}, ["names_missed"], None, None, {}, {}, [], [], Usage())
    return replace(plain, **fields)


def comparison(**fields):
    growing = {"sizes": [1200 + 650 * i for i in range(30)], "changes": [], "compressions": 0}
    rows = [
        row("none", cost_ratio=1.0, overflows=25, standing="overflows", **growing),
        row("default", cost_ratio=0.6, scores={"facts_kept": 1, "names_missed": 0.02}),
        row("sliding", cost_ratio=0.4, scores={"names_missed": 0.2}),
        row("trim", cost_ratio=0.9, scores={"names_missed": 0.1}, standing="beaten", beaten_by="default"),
    ]
    return comparison_of(*rows, **{"best": "default", "best_code": "strategy = build()"} | fields)


def data_of(html):
    text = re.search(r'<script id="data" type="application/json">(.*?)</script>', html, re.DOTALL)[1]
    return json.loads(text, parse_constant=pytest.fail)


def boxes(page, selector):
    return page.locator(selector).evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def control(page, section, label):
    return page.locator(f"#{section}").get_by_label(label, exact=True)


def place_of(page):
    return [*page.locator("#requests option:checked").all_text_contents(), page.inner_text(".stepper b")]


def stretches(page):
    return [title.partition(",")[0] for title in page.locator("#requests .stretch:not(.reply) h3").all_inner_texts()]


def go_to(page, hash):
    page.goto(f"{page.url.partition('#')[0]}#{hash}")
    settle(page)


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


def test_a_text_is_stored_once_however_many_variants_and_turns_have_it():
    text = "a long tool output " * 20_000
    one, thirty = (
        comparison_of(*(row(f"v{i}", text=text, changes=[change(11, text)]) for i in range(count))).to_html()
        for count in (1, 30)
    )
    assert thirty.count(text) == 1
    assert len(thirty) < 1.2 * len(one)


@pytest.mark.browser
def test_a_missed_name_leads_to_its_turn_and_a_reload_comes_back_there(open_page, replayed):
    page = open_page(replayed.to_html())
    run = replayed.runs[0].run
    page.get_by_label("Search the misses").press_sequentially("NEEDLE_")
    control(page, "misses", "Variant").select_option("SlidingWindow")
    control(page, "misses", "Run").select_option(run)
    control(page, "misses", "Measure").select_option("names missed")
    assert page.locator(".miss > *").all_inner_texts() == [NEEDLE, "SlidingWindow", "names missed", run, "turn 21"]

    page.locator(".miss").press("Enter")
    assert place_of(page) == [run, "SlidingWindow", "none", "Turn 21"]
    control(page, "requests", "Right").select_option("Ledger")
    settle(page)

    def seen():
        return {
            "place": place_of(page),
            "search": page.get_by_label("Search the misses").input_value(),
            "chosen": page.locator(".miss[aria-current] code").all_inner_texts(),
            "sightings": [text.partition(" ·")[0] for text in page.locator(".sighting").all_inner_texts()],
            "sizes": page.locator(".head .size").all_inner_texts(),
            "marked": [set(page.locator(f"{at} pre mark").all_inner_texts()) for at in (".left", ".right", ".reply")],
            "in view": abs(boxes(page, "#requests")[0]["top"]) < 50,
        }

    expected = {
        "place": [run, "SlidingWindow", "Ledger", "Turn 21"],
        "search": "NEEDLE_",
        "chosen": [NEEDLE],
        "sightings": ["Does not show the text", "Shows the text in 1 message"],
        "sizes": [f"{replayed[name].by_run[0].sizes[21]:,}" for name in ("SlidingWindow", "Ledger")],
        "marked": [set(), {NEEDLE}, {NEEDLE}],
        "in view": True,
    }
    assert seen() == expected
    link = page.url
    page.reload()
    settle(page)
    assert seen() == expected
    first, page = page, page.context.browser.new_page(viewport=page.viewport_size)
    page.goto(link)
    settle(page)
    settle(page)
    assert seen() == expected

    first.go_back()
    settle(first)
    assert place_of(first) == [run, "SlidingWindow", "none", "Turn 21"]
    removed_at = replayed["SlidingWindow"].by_run[0].changes[0].turn
    first.get_by_role("button", name=f"last shown at turn {removed_at - 1}").click()
    assert first.locator(".sighting").all_inner_texts() == ["Shows the text in 1 message"] * 2


@pytest.mark.browser
def test_the_labels_follow_the_rule_that_the_page_prints(open_page, replayed):
    page = open_page(replayed.to_html())
    assert replayed.ranked_on == ["facts_kept"]
    assert page.inner_text("#rule").endswith("costs no more and does no worse on facts kept.")
    rows = [*replayed.results, *replayed.controls]
    labels = [" ".join(text.split()) for text in page.locator("td.standing").all_inner_texts()]
    assert labels == [f"beaten by {each.beaten_by}" if each.beaten_by else each.standing for each in rows]
    assert {label.split()[0] for label in labels} >= {"frontier", "beaten", "overflows", "control"}
    for each, label in zip(rows, labels, strict=True):
        if label.startswith("beaten by "):
            winner = replayed[label.removeprefix("beaten by ")]
            assert winner.cost <= each.cost
            assert winner.facts_kept >= each.facts_kept
    flags = page.locator("#summary tbody tr").evaluate_all("rows => rows.map(r => r.querySelectorAll('.flag').length)")
    assert flags == [len(each.flagged) for each in rows]
    assert page.locator("#conclusion p").all_inner_texts() == replayed.conclusion
    figures = page.locator(".difference").evaluate_all("cells => cells.map(cell => cell.firstChild.data)")
    assert figures == list(map(str, replayed.differences))


@pytest.mark.browser
def test_a_dot_keeps_its_standing_on_a_measure_that_does_not_rank(open_page):
    cheap = row("cheap", cost_ratio=0.4, scores={"probes": 0.9, "names_missed": 0.5})
    dear = row("dear", cost_ratio=0.5, scores={"probes": 0.3, "names_missed": 0}, standing="beaten", beaten_by="cheap")
    page = open_page(comparison_of(cheap, dear, ranked_on=["probes"]).to_html())
    for measure, better in [("probes", "Upper"), ("names missed", "Lower")]:
        control(page, "tradeoff", "Measure").select_option(measure)
        assert page.inner_text("#tradeoff .hint").startswith(better)
        assert page.text_content("#tradeoff .label.beaten") == "dear"
        assert page.text_content("#tradeoff .label.frontier") == "cheap"
    page.reload()
    assert page.text_content("#tradeoff option:checked") == "names missed"


@pytest.mark.browser
def test_the_summary_shows_figures_the_best_and_every_note(open_page):
    results = comparison(skipped={"facts": "needs a model"}, repairs={"first": {"orphans": 3}}, warnings=["cut short"])
    lost = [Check("trim", "first", 29, "facts_kept", "port 8080", 0)]
    results.results[3] = row("trim", ["first", "second"], 0.9, misses=lost, fallback_reason="too big")
    results.results[3].by_run[1] = replace(results.results[3].by_run[1], error="it broke")
    page = open_page(results.to_html())

    assert page.locator("#summary tr.best td").all_inner_texts()[:4] == ["frontier", "0.60×", "100.0%", "2.0%"]
    assert page.inner_text("#conclusion pre") == "strategy = build()"
    assert page.locator("#notes .item").all_inner_texts() == [
        "trim on second: it broke",
        "cut short",
        "trim: “port 8080”",
        "trim: too big",
        "facts: needs a model",
        "first: orphans × 3",
    ]
    for order in (["sliding", "default", "trim", "none"], ["none", "trim", "default", "sliding"]):
        page.locator("#summary thead").get_by_role("button", name="Cost").press("Enter")
        assert page.locator("#summary .name").all_inner_texts() == order


@pytest.mark.browser
def test_a_kind_of_probe_leads_to_its_questions_and_both_answers(open_page):
    misses = [
        Check("v", "first", 0, "probes", "Which port?", 0, "status", "8080", None),
        Check("v", "first", 7, "probes", "Which files?", 0.5, "finding", "a_file.py and b_file.py", "a_file.py"),
    ]
    scores = {"probes": 0.4, "probes/finding": 0.5, "probes/status": 0.3}
    scores |= {key.replace("probes", "probes_with_recall"): 1 for key in scores}
    page = open_page(comparison_of(row("v", ["first"], text="See b_file.py", scores=scores, misses=misses)).to_html())
    assert page.locator("#kinds tbody td").all_inner_texts() == ["50.0%", "100.0%", "30.0%", "100.0%"]
    assert page.locator(".miss .probe > :last-child").all_inner_texts() == ["could not tell", "a_file.py partly right"]

    page.locator("#kinds").get_by_role("button", name="50.0%").click()
    assert page.locator(".miss .question").all_inner_texts() == ["Which files?"]
    page.click(".miss")
    assert "a_file.py and b_file.py" in page.inner_text(".banner")
    assert page.locator("#requests .preview mark").all_inner_texts() == ["b_file.py"]


@pytest.mark.browser
def test_requests_are_lined_up_by_message_though_texts_repeat_and_handles_differ(open_page):
    run = [said("user", "Go."), *exchange("read", "the same page " * 90, i=0) * 30, said("assistant", "Done.")]
    results = compare(run, window=WINDOW, variants=["none", "Ledger", TrimToolOutputs(), SlidingWindow()])
    page = open_page(results.to_html())

    for name in ("SlidingWindow", "Ledger"):
        kept = sum(message.origin != "summary" for message in results[name].by_run[0].requests[30].messages)
        go_to(page, f"left={name}&right=none&turn=30")
        note = ["Only in Ledger · 1 message"] * (name == "Ledger")
        dropped = f"Only in none · {61 - kept} messages"
        assert stretches(page) == ["In both · 1 message", *note, dropped, f"In both · {kept - 1} messages"]

    first = results["TrimToolOutputs"].by_run[0].changes[0]
    go_to(page, "left=TrimToolOutputs&right=none&turn=0")
    page.get_by_label("Next compression").press("Enter")
    assert place_of(page)[-1] == f"Turn {first.turn}"
    assert stretches(page)[1].startswith(f"Rewritten · {len(first.written)} of ")
    page.locator(".rewritten .left summary").first.click()
    assert page.inner_text(".rewritten .left pre") == first.written[0][2]
    assert page.text_content(".rewritten .right pre") == first.removed[0][2]

    page.get_by_label("Previous turn").press("Enter")
    assert stretches(page) == [f"In both · {2 * first.turn - 1} messages"]
    assert page.locator(".same .message").count() == 0
    page.click(".same .fold")
    assert page.locator(".same .message").count() == 2 * first.turn - 1


@pytest.mark.browser
@pytest.mark.parametrize(
    ("folder", "window"), [("mini-swe-agent/django__django-11910.traj.json", 16_000), ("tau-bench", 5_000)]
)
def test_on_real_runs_the_marks_agree_with_the_measures(open_page, transcripts, folder, window):
    results = compare(transcripts / folder, window=window, variants=["none", "Ledger", "SlidingWindow"])
    page = open_page(results.to_html())
    assert page.inner_text("#misses .hint") == f"{len(results.misses):,} misses"
    shown = page.evaluate("""misses.map(({ row, turn, check }) =>
        [row, rowOf("none", row.run)].map((each) => requestAt(each, turn).some(soughtFor(check).isIn)))""")
    assert set(map(tuple, shown)) == {(False, True)}


@pytest.mark.browser
def test_a_stale_or_malformed_address_does_no_harm(open_page):
    page = open_page(comparison().to_html())
    usual = ["first", "default", "sliding", "Turn 11"]
    names = ["run", "left", "right", "turn", "miss", "measure", "by", "in", "on", "sort", "also", "changes"]
    for value in ("gone", "__proto__", "-1", "1.5", "%E0%A4%", ""):
        go_to(page, "&".join(f"{name}={value}" for name in names))
        assert place_of(page) == usual
    go_to(page, "run=second&turn=999&miss=7&search=(%5B*")
    page.reload()
    assert place_of(page) == ["second", "default", "sliding", "Turn 29"]


@pytest.mark.browser
def test_text_stays_text_everywhere(open_page):
    step = Change(11, 9, 5, [{AWKWARD: AWKWARD}], True, [(AWKWARD,) * 3], [("m9", "note", AWKWARD)])
    misses = [Check(AWKWARD, AWKWARD, 11, "probes", AWKWARD, 0, *[AWKWARD] * 3)]
    scores = {"probes": 0.5, f"probes/{AWKWARD}": 0.5, "constructor": 1}
    results = comparison_of(
        row(AWKWARD, [AWKWARD], text=AWKWARD, changes=[step], error=AWKWARD, scores=scores, misses=misses),
        row("__proto__", [AWKWARD], standing="beaten", beaten_by=AWKWARD),
        skipped={AWKWARD: AWKWARD},
        repairs={AWKWARD: {AWKWARD: 2}},
        warnings=[AWKWARD],
        ranked_on=["probes"],
    )
    page = open_page(results.to_html())
    page.click(".miss")
    page.reload()
    page.click("#changes .message > summary")
    page.locator(".size-chart svg[tabindex]").press("ArrowRight")
    settle(page)

    assert page.locator("img, u, main script").count() == 0
    assert place_of(page) == [AWKWARD_AS_SHOWN, AWKWARD_AS_SHOWN, "__proto__", "Turn 11"]
    assert page.locator("#changes pre mark").all_text_contents() == [AWKWARD_AS_SHOWN] * 2
    places = ["tbody .name", ".standing small", "#kinds thead", ".miss", ".banner", ".toggle", ".steps", ".readout"]
    for place in [*places, "#tradeoff .chart"]:
        assert AWKWARD_AS_SHOWN in page.locator(place).first.text_content(), place
    assert page.text_content("#notes").count(AWKWARD_AS_SHOWN) == 8


@pytest.mark.browser
def test_an_uncompressed_run_does_not_flatten_the_other_lines(open_page):
    page = open_page(comparison().to_html())
    control(page, "requests", "Right").select_option("none")
    default_line = ".size-chart .series:last-child .line"
    zoomed = boxes(page, default_line)[0]["height"]
    assert zoomed > 80
    assert "none reaches 20.1K, 5.0× the window" in page.text_content(".off-top")

    page.get_by_label("Zoom to the window").uncheck()
    assert boxes(page, default_line)[0]["height"] < zoomed / 3
    assert page.locator(".off-top").count() == 0


@pytest.mark.browser
def test_the_chart_counts_turns_from_0_and_works_by_keyboard(open_page):
    page = open_page(comparison().to_html())
    page.locator(".toggle", has_text="none").locator("input").press("Space")
    chart = page.locator(".size-chart svg[tabindex]")
    chart.press("End")
    chart.press("ArrowLeft")
    assert page.inner_text(".readout strong") == "Turn 28"
    assert page.locator(".readout b").all_inner_texts() == ["19,400", "2,960", "2,960"]
    chart.press("Home")
    assert page.locator(".readout b").all_inner_texts() == ["1,200"] * 3
    chart.press("Enter")
    assert place_of(page)[-1] == "Turn 0"


@pytest.mark.browser
def test_each_variant_has_its_own_window(open_page):
    page = open_page(comparison_of(row("small", window=1000), row("large", window=9000)).to_html())
    go_to(page, "left=small&right=large&turn=0")
    assert page.locator(".figures p:first-child").all_inner_texts() == [
        "1,200 of 1,000 tokens overflows · 1 message",
        "1,200 of 9,000 tokens · 1 message",
    ]
    assert "windows of 1,000 and 9,000 tokens" in page.inner_text(".intro")


@pytest.mark.browser
def test_a_mark_leads_to_its_turn_and_on_to_its_compression(open_page):
    results = comparison()
    runs = results["sliding"].by_run
    runs[1] = replace(runs[1], changes=[change(5), change(15, note="only\n\nhere")])
    page = open_page(results.to_html())

    control(page, "sizes", "Run").select_option("second")
    page.locator(".size-chart .mark").nth(1).click()
    assert place_of(page) == ["second", "default", "sliding", "Turn 15"]
    page.get_by_role("button", name="Just compressed from 3,500 tokens").click()

    assert page.inner_text(".change[open] pre") == "only\n\nhere"
    assert page.locator("#changes option:checked").all_text_contents() == ["second", "sliding"]


@pytest.mark.browser
def test_long_lists_and_texts_are_shown_on_demand(open_page):
    text = "x " * 25_000 + "far_name_7 end"
    misses = [Check("busy", "first", 1, "names_missed", f"far_name_{i}", 0) for i in range(5000)]
    changes = [change(turn, note=text) for turn in range(1, 30)]
    page = open_page(comparison_of(row("busy", ["first"], changes=changes, misses=misses)).to_html())
    assert (page.locator(".change").count(), page.locator(".miss").count()) == (20, 20)
    assert len(page.inner_text(".change[open] pre")) == 20_000
    page.get_by_role("button", name="Show all 50,014 characters").click()
    assert page.inner_text(".change[open] pre") == text

    page.get_by_role("button", name="Show more (4,980 left)").press("Enter")
    assert page.inner_text(".miss:focus code") == "far_name_20"
    page.locator(".miss").nth(7).click()
    assert page.inner_text(".change[open] pre mark") == "far_name_7"


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 380])
@pytest.mark.parametrize("count", [6, 30])
def test_a_sweep_fits_the_window_and_its_labels_do_not_overlap(open_page, count, width):
    rows = [
        row(
            f"ledger keep={i % 5} threshold=0.{i // 5 + 4}",
            cost_ratio=0.4 + 0.03 * (i % 5) + 0.004 * (i // 5),
            scores={"names_missed": 0.1 / (1 + i % 5) + 0.003 * (i // 5)},
            standing="frontier" if i < 5 else "beaten",
        )
        for i in range(count)
    ]
    rows += [row("twin", cost_ratio=0.4, scores=rows[0].scores), row("none", cost_ratio=1.0, compressions=0)]
    page = open_page(comparison_of(*rows).to_html(), width)

    labels = boxes(page, "#tradeoff .label")
    assert len(labels) >= page.locator("#tradeoff .chart .point").count()
    for a, b in itertools.combinations(labels, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    named = " ".join(page.locator("#tradeoff .label, .numbered li").all_text_contents())
    assert [each.variant for each in rows if each.variant not in named] == []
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
    page = open_page(compare(long_run(), window=WINDOW, variants=["WholeHistory"]).to_html())
    assert "WholeHistory: it needs a retrieval model" in page.inner_text("#notes")

    failed = {"turns": 0, "sizes": [], "changes": [], "scores": {}, "error": "it broke", "standing": "stopped"}
    rows = row("broken", cost_ratio=float("nan"), **failed), row("short", turns=1, sizes=[900], changes=[])
    page = open_page(comparison_of(*rows).to_html())
    assert page.locator("#summary tbody td").all_inner_texts()[:3] == ["stopped", "–", "–"]
    assert page.locator("#tradeoff .label").all_text_contents() == ["short"]
    assert page.inner_text(".head.right .figures") == "The replay stopped before this turn. it broke"
