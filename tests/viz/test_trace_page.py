"""The trace in headless Chromium."""

import asyncio
import dataclasses
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import Agent, ContextOverflowError, Image, Message, ModelError
from strategraph.compression import WholeHistory
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.support.agents import chain, read
from tests.support.agents import page as page_text
from tests.support.browser import open_page, settle  # noqa: F401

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


def open_everything(page):
    while page.evaluate("""() => {
        const closed = document.querySelectorAll("#detail details:not([open])");
        closed.forEach((details) => details.open = true);
        const more = document.querySelectorAll("#detail .more:not([hidden])");
        more.forEach((button) => button.click());
        return closed.length + more.length;
    }"""):
        settle(page)


def step_of(page):
    return int(page.inner_text("#position").split()[1].replace(",", ""))


def test_the_page_shows_each_request_as_the_model_got_it(open_page):
    def read(i: int) -> str:
        """Read a page."""
        return page_text(i, 900 if i == 9 else 25)

    model, result = reading(14, tool=read)
    assert any("left out here" in message.content for message in model.requests[10].messages)
    page = open_page(trace(result))
    for request in model.requests:
        open_everything(page)
        assert page.locator(".call .content pre").all_text_contents() == [
            message.content for message in request.messages if message.content
        ]
        whole = json.loads(page.locator(".call > .json pre").last.text_content())
        assert [(m["role"], m["content"]) for m in whole["messages"]] == [(m.role, m.content) for m in request.messages]
        assert whole["tools"] == list(request.tools)
        page.keyboard.press("t")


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
    result = Agent(model, [echo], system_prompt=MARKUP, strategy=strategy).run_sync(MARKUP, session=MARKUP)
    page = open_page(trace(result))
    page.click("#step-1")
    pictures = set()
    for _ in range(len(result.path) + 2):
        open_everything(page)
        assert MARKUP in page.locator("#detail pre").all_text_contents()
        assert page.locator("u, main script").count() == 0
        pictures |= set(page.evaluate("[...document.images].map((image) => image.naturalWidth && image.src)"))
        page.keyboard.press("ArrowRight")
    assert pictures == {PIXEL}
    page.fill("input", MARKUP)
    assert "6 steps found" in page.inner_text("#position")


def test_stepping_by_keys_and_clicks_moves_the_graph_too(long_run, open_page):
    page = open_page(trace(long_run))
    page.click("#step-1")
    for key, step in [("ArrowLeft", 1), ("ArrowDown", 2), ("j", 3), ("PageDown", 13), ("ArrowUp", 12)]:
        page.keyboard.press(key)
        assert step_of(page) == step
    node = long_run.path[10]
    assert page.inner_text("#detail h2") == page.inner_text("[aria-selected=true] b") == node
    assert node in page.text_content(".node.current")
    assert page.text_content(".node.current .visits") == f"{long_run.path[:11].count(node)}/{long_run.path.count(node)}"
    assert page.locator(".edge.current").count() == 1
    assert page.locator(".node.unvisited", has_text="compress").count() == 1
    page.locator(".node", has_text="Ledger").click()
    assert step_of(page) == long_run.path.index("compress") + 2
    page.locator("#steps").press("End")
    assert page.inner_text("#detail pre") == "Done."


def test_the_chart_and_the_list_lead_to_turns_and_compressions(long_run, open_page):
    first = next(event.data for event in long_run.events if event.type == "compression")
    page = open_page(trace(long_run))
    chart = page.locator("#context svg[role]")
    assert "window 4,000" in chart.text_content()
    at_first = page.get_attribute(".kept", "x1")
    chart.click(position={"x": chart.bounding_box()["width"] - 16, "y": 100})
    assert "Turn 17:" in page.inner_text("#detail")
    assert float(page.get_attribute(".kept", "x1")) > float(at_first)
    chart.press("ArrowLeft")
    chart.press("Enter")
    assert "Turn 16:" in page.inner_text("#detail")
    for way_there in ("#context .mark", "#compressions .jump"):
        page.keyboard.press("ArrowRight")
        page.locator(way_there).first.click()
        assert f"{first['before']['tokens']:,} → {first['after']['tokens']:,}" in page.inner_text("#detail h3")
    assert page.locator("#detail .after .message").count() == len(first["view"])
    assert page.locator("#detail .before .message", has_text="Page 0").locator(".badge").inner_text() == "removed"


def test_search_narrows_the_steps_and_marks_the_text(long_run, open_page):
    page = open_page(trace(long_run))
    page.keyboard.press("/")
    page.keyboard.type("page 3, LINE 7:")
    assert page.locator(".row b").all_inner_texts() == ["execute_tool", "send_tool_result"]
    assert page.locator("#detail pre").all_text_contents() == ['{"i": 3}', page_text(3)]
    assert page.evaluate("CSS.highlights.get('found').size") == 3
    page.keyboard.press("Enter")
    assert page.inner_text("#detail h2") == "send_tool_result"
    page.fill("input", "(.*")
    assert page.inner_text("#steps") == "No step matches."


def test_the_totals_are_the_runtimes_with_side_calls_at_their_node(open_page):
    summariser = ScriptedModel(lambda request: "Pages were read.")
    strategy = single_run_with_history_compression(compression_strategy=WholeHistory(), retrieval_model=summariser)
    result = reading(16, strategy=strategy)[1]
    priced = [
        dataclasses.replace(e, data=e.data | {"cost": 0.01}) if e.type == "model_call" else e for e in result.events
    ]
    page = open_page(trace(priced))
    rows = {cells[0]: cells[1:] for row in page.locator("#nodes tr").all_inner_texts() if (cells := row.split("\t"))}
    usage = result.usage
    assert rows["All"][0] == str(len(result.path))
    assert rows["All"][2:] == [
        *(f"{count:,}" for count in (usage.calls, usage.input_tokens, 0, usage.output_tokens)),
        f"${usage.calls / 100:.4f}",
    ]
    assert rows["compress"][2] == str(len(summariser.requests))
    page.keyboard.press("c")
    assert "not logged" in page.locator(".side-call").first.inner_text()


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
    assert "The run failed here." in page.inner_text("#detail")
    page.fill("input", "overflow")
    assert "The request was too long" in page.inner_text("#detail")
    assert page.locator(".edge.current.error").count() == 1

    def other(ctx, value):
        return value

    agent.resume_sync("s")
    Agent(agent.model, strategy=chain(other), store=agent.store).run_sync("Next.", session="s")
    with ThreadPoolExecutor() as pool:  # Playwright's loop is running in this thread.
        events = pool.submit(asyncio.run, agent.store.read("s")).result()
    page = open_page(trace(events[:-2]))
    assert "no end in the log" in page.inner_text("#detail")
    assert "other" in page.text_content(".node.current")
    page.fill("input", "resumed")
    assert "send_tool_result" in page.text_content(".node.current")


def test_a_paused_run_shows_its_question_and_later_the_answer(open_page):
    def confirm(ctx, value):
        return ctx.ask("May I?")

    agent = Agent(ScriptedModel([]), strategy=chain(confirm))
    page = open_page(trace(agent.run_sync("Go.", session="s")))
    assert page.inner_text("#headline dd") == "paused"
    assert page.inner_text("#detail pre") == "May I?"
    page = open_page(trace(agent.resume_sync("s", "yes")))
    page.click("#step-3")
    assert page.locator("#detail h3").all_inner_texts() == ["Answer", "The run was resumed here"]


def test_without_graphviz_the_nodes_are_a_list(long_run, open_page, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    page = open_page(trace(long_run))
    page.locator(".node-list button", has_text="execute_tool").click()
    assert page.inner_text(".node-list [aria-current=true]").split() == ["execute_tool", "1/16"]
    assert "→ compress" in page.inner_text(".drawing")


def test_a_thousand_turns_keep_few_elements_on_the_page(open_page):
    page = open_page(trace(reading(1000, window=None, strategy=single_run())[1]))
    page.locator("#steps").press("End")
    page.keyboard.press("T")
    assert "Turn 1001: the model was sent 2,002 messages" in page.inner_text("#detail")
    page.click(".shared > summary")
    settle(page)
    assert page.locator("main *").count() < 1000
    page.fill("input", "Page 777, line 0")
    assert '{"i": 777}' in page.inner_text("#detail")


def test_a_narrow_dark_page_does_not_scroll_sideways(long_run, open_page):
    page = open_page(trace(long_run), width=380, color_scheme="dark")
    page.keyboard.press("c")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 24)"
