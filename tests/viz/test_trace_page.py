"""The trace in headless Chromium."""

import asyncio
import dataclasses
import itertools
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import Agent, Context, ContextOverflowError, Image, Message, ModelError, ToolError
from strategraph.compression import SlidingWindow, WholeHistory
from strategraph.nodes import Approve, Compress, Map
from strategraph.strategies import handoffs, single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from strategraph.viz.page import render_page
from strategraph.viz.trace_page import TRACE_ASSETS
from tests.support.agents import chain, read
from tests.support.agents import page as page_text
from tests.support.browser import open_page, settle  # noqa: F401
from tests.viz.test_trace import eventful_session, updates_of

# ruff: noqa: F811

pytestmark = pytest.mark.browser
MARKUP = "</script><!--<script>alert(1)</script><img src=x onerror=alert(1)><u>\"'&amp; 日本語 🙂"
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


def reading(turns, window=4000, tool=read, **options):
    model = ScriptedModel([*(call("read", i=i) for i in range(turns)), "Done."], context_window=window)
    return model, Agent(model, [tool], system_prompt="Be brief.", max_steps=None, **options).run_sync("Read.")


@pytest.fixture(scope="module")
def long_run():
    return reading(16)[1]


def wait_for(coroutine):
    with ThreadPoolExecutor() as pool:  # Playwright's loop is running in this thread.
        return pool.submit(asyncio.run, coroutine).result()


def open_everything(page, within=".pane"):
    while page.evaluate(
        """(within) => {
            const closed = document.querySelectorAll(`${within} details:not([open]), details${within}:not([open])`);
            closed.forEach((details) => details.open = true);
            const more = document.querySelectorAll(`${within} :is(.more:not([hidden]), [aria-expanded=false])`);
            more.forEach((button) => button.click());
            return closed.length + more.length;
        }""",
        within,
    ):
        settle(page)


def heading(page):
    return page.locator(".pane h2").inner_text()


def rows(page):
    return [" ".join(text.split()) for text in page.locator(".row").all_inner_texts()]


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def is_inside(inner, outer):
    return outer["y"] <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"]


def test_the_page_shows_each_request_as_the_model_got_it(open_page):
    def read(i: int) -> str:
        """Read a page."""
        return page_text(i, 900 if i == 9 else 25)

    model, result = reading(14, tool=read)
    assert any("left out here" in message.content for message in model.requests[10].messages)
    page = open_page(trace(result))
    press(page, "w")
    calls = [event.data for event in result.events if event.type == "model_call"]
    for request, logged in zip(model.requests, calls, strict=True):
        open_everything(page, ".json")
        assert page.locator(".request .content pre").all_text_contents() == [
            message.content for message in request.messages if message.content
        ]
        whole = json.loads(page.locator(".pane > .json pre").last.text_content())
        assert [(m["role"], m["content"]) for m in whole["messages"]] == [(m.role, m.content) for m in request.messages]
        assert whole["tools"] == list(request.tools)
        parts = [int(size.replace(",", "")) for size in page.locator(".part > summary > .size").all_inner_texts()]
        assert sum(parts) == pytest.approx(logged["input_tokens"], abs=3)
        press(page, "t")


def test_markup_stays_text_and_only_raster_data_becomes_a_picture(open_page):
    def echo(text: str) -> str:
        """Say it back."""
        return text

    def note(ctx, value):
        ctx.emit(MARKUP, text=MARKUP)
        ctx.add_message(Message.user(MARKUP, *map(Image, urls)))
        return value

    urls = [PIXEL, "data:image/svg+xml;base64,PHN2Zy8+", "https://example.invalid/a.png"]
    strategy = single_run()
    strategy.insert(note, after="execute_tool", name=MARKUP.replace("/", ""))
    model = ScriptedModel([[MARKUP, call("echo", text=MARKUP)], MARKUP], name=MARKUP)
    agent = Agent(model, [echo], system_prompt=MARKUP, strategy=strategy, record_values=True)
    page = open_page(trace(agent.run_sync(MARKUP, session=MARKUP)))
    pictures = set()
    for view in ("Turns", "Steps"):
        page.click(f".switch >> text={view}")
        page.locator(".rows").press("Home")
        for _ in rows(page):
            open_everything(page)
            assert any(MARKUP in text for text in page.locator(".pane pre").all_text_contents())
            assert page.locator("u, main script").count() == 0
            pictures |= set(page.evaluate("[...document.images].map((image) => image.naturalWidth && image.src)"))
            press(page, "j")
    assert pictures == {PIXEL}
    page.fill("input", MARKUP)
    assert page.inner_text(".position") == "6 of 6"


def test_a_run_reads_as_a_story_whose_failures_and_quoted_arguments_are_found(open_page):
    def bash(command: str) -> str:
        """Run a command."""
        return (
            f"{page_text(0, 200)}\nthe needle\n[Exit code {int('test' in command)}]" if "ls" not in command else "a.py"
        )

    commands = ["cd /repo && ls", 'grep "a b" a.py', "pytest"]
    script = [*([f"Step {n}.", call("bash", command=text)] for n, text in enumerate(commands)), call("nope"), "Fixed."]
    page = open_page(trace(Agent(ScriptedModel(script), [bash]).run_sync("Fix it.")))
    story = rows(page)
    assert story[:4] == [
        "User Fix it.",
        "1 Step 0. bash ls",
        '2 Step 1. bash grep "a b" a.py',
        "3 Step 2. exit 1 bash pytest",
    ]
    assert (story[4][:13], story[5:]) == ("4 nope failed", ["5 Fixed. The run's answer"])
    assert page.inner_text(".lines").split("\n") == ["Task", "Fix it.", "Finished", "Fixed."]
    assert page.inner_text(".hint").endswith("Agent(record_values=True).")

    press(page, "ff")
    assert heading(page) == "Turn 4"
    page.click("text=2 failed")
    assert (rows(page), page.inner_text(".position")) == (story[3:5], "2 of 2")
    press(page, ["Escape", "/"])
    page.keyboard.type('GREP "a b"')
    assert (heading(page), page.inner_text(".position")) == ("Turn 2", "1 of 1")

    page.fill("input", "the needle")
    for turn in (3, 2):
        press(page, ["Enter"])
        assert (heading(page), page.inner_text(".position")) == (f"Turn {turn}", f"{turn - 1} of 2")
        found = """[...CSS.highlights.get("found")].find((range) => range.startContainer.parentNode.matches("pre"))"""
        assert is_inside(
            page.evaluate(f"{found}.getBoundingClientRect().toJSON()"), page.locator(".pane").bounding_box()
        )
    press(page, ["Escape"])
    assert (rows(page), page.input_value("input"), heading(page)) == (story, "", "Turn 2")
    page.fill("input", "(.*")
    assert page.inner_text(".rows") == "Nothing matches."


def test_the_address_keeps_the_step_and_the_search(long_run, open_page):
    page = open_page(trace(long_run))
    page.fill("input", "line 7:")
    page.locator(".row").nth(3).click()
    seen = heading(page), page.inner_text(".position"), rows(page)
    page.reload()
    settle(page)
    assert (heading(page), page.inner_text(".position"), rows(page)) == seen
    page.locator(".row").nth(1).click()
    page.go_back()
    settle(page)
    assert heading(page) == seen[0]
    for fragment, expected in [("step=4&view=steps", long_run.path[2]), ("step=9999&view=x&tab=x", "Turn 1")]:
        page.evaluate("(fragment) => { location.hash = fragment; }", fragment)
        settle(page)
        assert heading(page) == expected


def test_stepping_keeps_the_row_on_a_small_screen_and_moves_the_graph(long_run, open_page):
    page = open_page(trace(long_run))
    page.set_viewport_size({"width": 1280, "height": 720})
    press(page, ["v", "Home"])
    for key, step in [("ArrowLeft", 1), ("ArrowDown", 2), ("j", 3), ("PageDown", 13), ("ArrowUp", 12)]:
        press(page, [key])
        assert page.inner_text("[aria-selected=true] .number") == str(step)
        assert is_inside(page.locator("[aria-selected=true]").bounding_box(), page.locator(".rows").bounding_box())
    assert page.evaluate("document.documentElement.scrollHeight") == 720
    node = long_run.path[10]
    assert heading(page) == page.inner_text("[aria-selected=true] b") == node
    assert node in page.text_content(".node.current")
    assert page.text_content(".node.current .visits") == f"{long_run.path[:11].count(node)}/{long_run.path.count(node)}"
    assert page.locator(".edge.current").count() == 1
    page.locator(".node.unvisited", has_text="Ledger").click()
    assert page.inner_text("[aria-selected=true] .number") == str(long_run.path.index("compress") + 2)
    page.locator(".rows").press("End")
    assert page.inner_text(".pane pre") == "Done."


def test_a_compression_shows_its_note_and_where_each_message_went(open_page):
    summary = "Page 1 is in m6.\n" + page_text(99, 20)
    summariser = ScriptedModel(lambda request: summary)
    strategy = single_run_with_history_compression(compression_strategy=WholeHistory(), retrieval_model=summariser)
    model, result = reading(12, strategy=strategy, record_values=True)
    before, after = next(
        (a.messages, b.messages) for a, b in itertools.pairwise(model.requests) if len(b.messages) < len(a.messages)
    )
    removed = [message.handle for message in before if message.id not in {each.id for each in after}]
    note = next(message for message in after if message.origin == "summary")
    page = open_page(trace(result), permissions=["clipboard-read", "clipboard-write"])
    page.locator(".cut circle").first.click()
    assert page.locator(".removed .handle").all_inner_texts() == removed
    assert page.locator(".removed .fate").all_inner_texts() == [
        f"in note {note.handle}" if handle == "m6" else "by recall only" for handle in removed
    ]
    assert f"1 named in a note {len(removed) - 1} by recall only" in " ".join(
        page.inner_text(".context > .fates").split()
    )
    assert [page.get_attribute(f".cells.fate-{fate}", "d").count("M") for fate in ("named", "recall")] == [
        1,
        len(removed) // 2 - 1,
    ]
    assert page.locator(".side-call pre").first.text_content() in summary
    assert page.locator(".hint").count() == 0

    assert page.text_content(".written pre") != note.content
    page.click(".written .copy")
    assert page.evaluate("navigator.clipboard.readText()") == note.content
    page.click(".written .expand")
    assert page.text_content(".written pre") == note.content
    page.click(".written .link")
    assert heading(page) == "Turn 2"
    assert f'The note {note.handle} names it. The model can read it with recall(handle="m6")' in page.inner_text(
        ".fates-later"
    )
    chart = page.locator(".context > svg")
    chart.click(position={"x": chart.bounding_box()["width"] - 6, "y": 60})
    assert heading(page) == "Turn 13"


def test_without_recall_a_removed_message_is_only_in_the_log_until_a_rollback(open_page):
    strategy = single_run_with_history_compression()
    strategy.replace("compress", Compress(SlidingWindow(2), recall=False))
    script = [*(call("read", i=i) for i in range(12)), "Done.", "Again."]
    agent = Agent(ScriptedModel(script, context_window=4000), [read], strategy=strategy)
    agent.run_sync("Read.", session="s")
    wait_for(agent.roll_back("s", "m3"))
    agent.run_sync("Once more.", session="s")
    page = open_page(trace(wait_for(agent.store.read("s"))))
    press(page, "cw")
    assert set(page.locator(".removed .message .fate").all_inner_texts()) == {"only in the log"}
    press(page, ["End"])
    assert "No compression has removed" in page.inner_text(".pane")


def test_the_totals_are_the_runtimes_with_side_calls_at_their_node(open_page):
    summariser = ScriptedModel(lambda request: "Pages were read.")
    strategy = single_run_with_history_compression(compression_strategy=WholeHistory(), retrieval_model=summariser)
    result = reading(16, strategy=strategy)[1]
    priced = [
        dataclasses.replace(e, data=e.data | {"cost": 0.01}) if e.type == "model_call" else e for e in result.events
    ]
    page = open_page(trace(priced))
    page.click("text=By node")
    table = {cells[0]: cells[1:] for row in page.locator(".nodes tr").all_inner_texts() if (cells := row.split("\t"))}
    usage = result.usage
    assert table["All"][0] == str(len(result.path))
    assert table["All"][2:] == [
        *(f"{count:,}" for count in (usage.calls, usage.input_tokens, 0, usage.output_tokens)),
        f"${usage.calls / 100:.4f}",
    ]
    assert table["compress"][2] == str(len(summariser.requests))


def test_a_troubled_session_opens_where_it_stopped_and_follows_the_graph(open_page):
    script = [
        *(call("read", i=i) for i in range(8)),
        ContextOverflowError("too long", 3000),
        ModelError("down"),
        "Done.",
    ]
    agent = Agent(ScriptedModel(script), [read])
    with pytest.raises(ModelError) as caught:
        agent.run_sync("Read.", session="s")
    page = open_page(trace(caught.value.result))
    assert "The run failed here." in page.inner_text(".pane")
    assert re.search("Failed\nModelError: .*down", page.inner_text(".lines"))
    page.fill("input", "overflow")
    assert "The request was too long" in page.inner_text(".pane")
    assert page.locator(".edge.current.error").count() == 1

    def other(ctx, value):
        return value

    agent.resume_sync("s")
    Agent(agent.model, strategy=chain(other), store=agent.store).run_sync("Next.", session="s")
    page = open_page(trace(wait_for(agent.store.read("s"))[:-2]))
    assert "no end in the log" in page.inner_text(".pane")
    assert "other" in page.text_content(".node.current")
    page.fill("input", "resumed")
    assert "send_tool_result" in page.text_content(".node.current")


def test_a_loop_of_own_nodes_shows_values_state_and_a_failed_branch(open_page):
    @dataclasses.dataclass
    class Tally:
        count: int = 0

    def split(ctx, text):
        ctx.state(Tally).count += 1
        return [int(word) for word in text.split()]

    def invert(ctx, n):
        return 1 / n

    strategy = chain(split, Map(invert, keep_going=True, merge=len))
    page = open_page(trace(Agent(ScriptedModel([]), strategy=strategy, record_values=True).run_sync("2 0")))
    assert rows(page) == [
        "split [2,0]",
        "map[0] invert 0.5",
        "map[1] invert branch failed ZeroDivisionError: division by zero",
        "finish 2",
    ]
    assert page.locator(".values .label").all_inner_texts() == ["Input", "Output", "State: Tally changed"]
    assert page.locator(".values pre").all_inner_texts() == ["2 0", "- 2\n- 0", "count: 1"]


def test_a_hand_off_a_message_to_the_run_and_an_approval_are_told_in_order(open_page):
    async def look(ctx: Context) -> str:
        """Look."""
        await agent.send("s", "Be quick.")
        raise ToolError("No order.")

    billing = ScriptedModel([["Looking.", call("look")], ["Reading.", call("read", i=1)], "Done."])
    triage = ScriptedModel([["For billing.", call("transfer_to_billing")]])
    desk = handoffs(triage=Agent(triage), billing=Agent(billing, [look, read]))
    desk.insert(Approve([read]), before="billing/execute_tool")
    agent = Agent(ScriptedModel([]), strategy=desk)
    page = open_page(trace(agent.run_sync("Help.", session="s")))
    assert page.inner_text(".lines").endswith('Paused\nRun read with {"i": 1}?')
    assert page.inner_text(".pane pre") == 'Run read with {"i": 1}?'
    page = open_page(trace(agent.resume_sync("s", True)))
    assert "Session state saved" in page.inner_text(".pane")
    assert rows(page) == [
        "User Help.",
        "1 triage For billing. transfer_to_billing",
        "triage Hand-off to billing",
        "2 billing Looking. failed look",
        "A message was sent to the run in billing",
        "User Be quick.",
        "3 billing Reading. read i=1",
        'billing approve paused Run read with {"i": 1}?',
        "Answer true",
        "4 billing Done. The run's answer",
    ]


def test_without_graphviz_the_nodes_are_a_list(long_run, open_page, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    page = open_page(trace(long_run))
    page.locator(".node-list button", has_text="execute_tool").click()
    assert page.inner_text(".node-list [aria-current=true]").split() == ["execute_tool", "1/16"]
    assert "→ compress" in page.inner_text(".drawing")


def test_it_works_in_a_notebooks_frame_and_on_a_narrow_dark_page(long_run, open_page):
    page = open_page(f"<!doctype html><meta charset=utf-8>{trace(long_run)._repr_html_()}")
    page.frame_locator("iframe").locator(".row").nth(3).click()
    assert heading(page.frame_locator("iframe")) == "Turn 3"
    page = open_page(trace(long_run), width=380, color_scheme="dark")
    press(page, "c")
    page.click(".tabs >> text=Graph")
    assert "compress" in page.locator(".node.current:visible").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 24)"


MOUNT = """(widths) => {
    const main = document.querySelector("main");
    main.style.display = "flex";
    window.picked = [];
    const actions = ({ kind }) => [{ label: `Fork ${kind}`, run: (target) => picked.push(target) }];
    window.traces = widths.map((width, i) => mountTrace(
        main.appendChild(el("div", { id: `host-${i}`, style: { width: `${width}px`, height: "760px" } })),
        { live: true, actions }));
}"""
STREAM = """async ([which, updates, aFrame]) => {
    for (const [i, update] of JSON.parse(updates).entries()) {
        traces[which].update(update);
        if (i % aFrame === 0) await new Promise(requestAnimationFrame);
    }
}"""


def hosting(open_page, *widths):
    page = open_page(render_page("Host", None, TRACE_ASSETS))
    page.evaluate(MOUNT, widths)

    def stream(which, updates, a_frame=1):
        page.evaluate(STREAM, [which, json.dumps(updates), a_frame])
        settle(page)

    return page, stream


def test_two_traces_on_one_page_take_updates_and_keep_to_themselves(open_page):
    events = wait_for(eventful_session())[1]
    updates = list(updates_of(events))
    running = next(n for n, event in enumerate(events) if event.type == "tool_started" and n > 20) + 1
    page, stream = hosting(open_page, 800, 400)
    left, right = page.locator("#host-0"), page.locator("#host-1")
    assert page.evaluate("[typeof Trace, typeof storyRows]") == ["undefined"] * 2
    stream(0, updates[:running])
    assert "Running" in left.locator(".lines").inner_text()
    left.locator(".tabs >> text=Graph").click()
    assert "execute_tool" in left.locator(".node.current").text_content()
    left.locator(".tabs >> text=Detail").click()
    assert right.locator(".rows").inner_text() == "Nothing has happened yet."

    left.locator(".row").nth(1).click()
    left.locator("text=Fork turn").click()
    press(page, "k")
    left.locator("text=Fork user").click()
    assert page.evaluate("picked") == [
        {"kind": "turn", "turn": 1, "handle": "m2", "before": "m1", "text": "LET ME SEE."},
        {"kind": "user", "turn": 1, "handle": "m1", "before": None, "text": "Read."},
    ]
    stream(0, updates[running:], 3)
    stream(1, list(updates_of(events, len(events))))
    assert (heading(left), heading(right)) == ("User", "finish")
    left.locator("text=Follow").click()
    assert left.locator(".pane").text_content() == right.locator(".pane").text_content()
    assert left.locator(".head").text_content() == right.locator(".head").text_content()
    assert right.evaluate("(host) => host.scrollWidth - host.clientWidth") == 0

    right.locator("input").fill("Once more")
    right.locator("text=Fork user").click()
    assert page.evaluate("picked[2].before") == "m3"  # What a rollback took back is passed over.
    assert (heading(left), "#" in page.url) == ("finish", False)
    assert page.evaluate("traces[0].show('m5')")
    assert heading(left) == "Turn 2"
    page.evaluate("traces[1].destroy()")
    settle(page)
    assert (right.inner_html(), page.evaluate("CSS.highlights.get('found').size")) == ("", 0)

    page.evaluate("""() => {
        traces[0].destroy();
        const [host, graphIn] = document.querySelector("main").children;
        traces = [mountTrace(host, { graphIn, live: true })];
    }""")
    stream(0, updates[:running], 50)
    assert "execute_tool" in right.locator(".node.current:visible").text_content()
    assert left.locator(".graph").count() == 0


def test_a_thousand_turns_stream_in_and_keep_few_elements_on_the_page(open_page):
    events = reading(1000, window=None, strategy=single_run())[1].events
    page, stream = hosting(open_page, 1200)
    stream(0, list(updates_of(events, 7)), 50)
    page.locator(".pane h2", has_text="Turn 1001").wait_for()  # A live trace rests between drawings.
    assert is_inside(page.locator("[aria-selected=true]").bounding_box(), page.locator(".rows").bounding_box())
    page.click("text=what it was sent")
    page.click(".request > summary")
    assert "2,002 messages" in page.inner_text(".pane > header")
    assert page.locator("main *").count() < 1000
    page.fill("input", "Page 777, line 0")
    assert heading(page) == "Turn 778"


def test_a_compression_counts_the_results_on_their_way_and_a_note_names_a_whole_stretch(open_page):
    summariser = ScriptedModel(lambda request: "## m3 to m6\nTwo pages.")
    strategy = single_run_with_history_compression(compression_strategy=WholeHistory(), retrieval_model=summariser)
    page = open_page(trace(reading(12, strategy=strategy)[1]))
    press(page, "c")
    assert [fate.startswith("in note") for fate in page.locator(".removed .fate").all_inner_texts()[:5]] == [
        *[True] * 4,
        False,
    ]
    after = page.locator(".sides .token-bar").last.locator("span")
    parts = dict(re.findall(r"(\w+): ([\d,]+)", " ".join(each.get_attribute("title") for each in after.all())))
    press(page, "w")
    assert parts["Results"] == page.inner_text(".part.part-results .size")


def test_a_paused_map_opens_at_the_branch_that_asks(open_page):
    guarded = single_run()
    guarded.insert(Approve(), before="execute_tool")
    model = ScriptedModel(lambda request: call("read", i=int(request.messages[-1].content)))
    page = open_page(trace(Agent(model, [read], strategy=chain(Map(guarded))).run_sync(["1", "2"])))
    assert page.inner_text(".pane pre") == 'Run read with {"i": 1}?'
