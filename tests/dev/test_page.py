"""The page of `strategraph dev` in headless Chromium, against the real server."""

import functools
import http.server
import re
import threading

import pytest

from tests.support.agents import python
from tests.support.browser import FLAGS, find_chromium
from tests.support.dev import AGENT, EXTRA_NODE, dev  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.browser
MARKUP = "</script><img src=x onerror=alert(1)><u>&amp;"


@pytest.fixture
def page(dev):
    """An uncaught exception, a dialog or a request that leaves loopback fails the test."""
    executable = find_chromium()
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        context = browser.new_context(viewport={"width": 1280, "height": 720})
        context.set_default_timeout(15_000)
        context.on("weberror", lambda error: problems.append(error.error.stack))
        context.on("dialog", lambda dialog: problems.append(dialog.message))
        context.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
        yield context.new_page()
        browser.close()
    assert problems == []


def see(within, selector, text=None):
    within.locator(selector, has_text=text).first.wait_for()


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def say(within, text):
    box = within.get_by_label("Message", exact=True)
    box.fill(text)
    box.press("Enter")
    see(within, ".entry.user", text)
    see(within, ".composer :placeholder-shown")


def test_a_live_run_lights_its_node_streams_is_steered_and_stops(dev, page):
    page.goto(dev.start().address)
    see(page, ".graph-card .node", "gate")
    say(page, "block")
    see(page, ".node.running", "gate")  # Although that node blocks its loop.
    assert page.locator(".node.running").count() == 1
    (dev.folder / "unblocked").touch()
    see(page, "[data-status=finished] .entry.reply", "one: block")
    page.locator(".node.running").wait_for(state="detached")

    say(page, "drip")
    see(page, ".entry.draft", "The first words")
    see(page, ".node.running", "call_llm")
    say(page, MARKUP)
    see(page, ".entry.waiting", MARKUP)
    click(page, "Stop")
    see(page, ".prompt", "The run was stopped at call_llm")
    (dev.folder / "dripped").touch()
    click(page, "Resume")
    see(page, "[data-status=finished] .entry.reply", f"one: {MARKUP}")
    assert page.locator(".entry.user p").all_inner_texts() == ["block", "drip", MARKUP]
    assert page.locator("main img, main u").count() == 0


def test_approvals_and_questions(dev, page):
    page.goto(dev.start().address)
    say(page, "pay")
    page.get_by_label("Reason").fill("Too dear")
    page.reload()
    click(page, "Deny")
    see(page, "[data-status=finished] .call.failed", "Too dear")
    say(page, "pay")
    click(page.locator(".prompt"), "Edit")
    page.get_by_label("Arguments").fill("{amount")
    click(page, "Allow as edited")
    see(page, ".refusal", "not JSON")
    assert dev.paid == []
    page.get_by_label("Arguments").fill('{"amount": 12345678901234567891}')
    page.reload()
    click(page, "Allow as edited")
    see(page, "[data-status=finished] .call", "Paid 1234")
    say(page, "pay")
    click(page, "Allow")
    see(page, "[data-status=finished] .call", "Paid 5.")
    assert dev.paid == ["12345678901234567891", "5"]

    page.get_by_label("Message", exact=True).fill("ask")
    page.keyboard.press("Enter")
    see(page, ".entry.reply", "What budget?")
    page.get_by_label("Your answer").fill("lots")
    click(page, "Answer")
    see(page, ".prompt", "That answer will not do")
    page.get_by_label("Your answer").fill("70")
    page.reload()
    click(page, "Answer")
    see(page, ".entry.reply", "one: Budget 70")
    see(page, ".composer :focus")
    say(page, "pay")
    click(page, "Abandon")
    see(page, "[data-status=abandoned]")


def test_a_save_shows_its_diff_or_its_error_and_loses_nothing(dev, page):
    page.goto(dev.start().address)
    say(page, "divide")
    see(page, "[data-status=finished] .call.failed .line", "in dividereturn 1 / 0")
    say(page, "fail")
    see(page, ".prompt", "KeyError")
    line = AGENT.splitlines().index('        return {}["missing"]') + 1
    assert page.locator(".prompt .line").all_text_contents() == [f'mine.py, line {line}, in gatereturn {{}}["missing"]']
    page.get_by_label("Message", exact=True).fill("half a thought")

    dev.save("def broken(:\n")
    see(page, ".load-failed", "mine.py, line 1")
    dev.save(AGENT.replace("# More", EXTRA_NODE).replace('{}["missing"]', '"mended"'))
    see(page, ".graph-card .node.added", "extra")
    assert page.locator(".load-failed").is_hidden()
    see(page, ".prompt", "The graph has changed")
    click(page, "Resume")
    see(page, "[data-status=finished] .entry.reply", "one: mended")
    see(page, ".path .node:not(.unvisited)", "extra")
    assert page.get_by_label("Message", exact=True).input_value() == "half a thought"


def test_forks_stand_side_by_side_and_each_goes_on(dev, page):
    page.goto(dev.start().address)
    say(page, "read")
    see(page, "[data-status=finished] .entry.reply", "one: Page 4")
    page.locator(".row.is-turn").nth(3).click()
    click(page, "Fork here")
    page.get_by_label("Compressor").select_option("SlidingWindow")
    page.get_by_label("Window, in tokens").fill("1200")
    click(page.locator("dialog"), "Fork")
    left, right = (page.locator("article").nth(n) for n in range(2))
    see(right, ".variant", "SlidingWindow · window 1,200")
    see(right, ".entry.compression")
    see(right, ".badge", "finished")
    for branch, text in [(left, "to the left"), (right, "to the right")]:
        say(branch, text)
        see(branch, ".entry.reply", f"one: {text}")
    assert (left.locator(".entry.compression").count(), left.get_by_text("to the right").count()) == (0, 0)
    boxes = left.bounding_box(), right.bounding_box()
    assert boxes[0]["x"] + boxes[0]["width"] <= boxes[1]["x"] < boxes[1]["x"] + boxes[1]["width"] <= 1280

    edited = left.locator(".entry.user", has_text="to the left")
    edited.hover()
    click(edited, "Edit")
    page.locator("dialog textarea").fill("another way")
    page.keyboard.press("Enter")
    see(right, ".entry.reply", "one: another way")
    assert right.locator(".entry.user p").all_inner_texts() == ["read", "another way"]
    click(left, "Close this branch")
    page.locator(".two").wait_for(state="detached")
    see(page, ".entry.reply", "one: another way")


def test_a_link_to_a_step_outlasts_a_reload_and_a_restart_and_has_no_token(dev, page):
    page.goto(dev.start("mine.py:agent").address)
    elsewhere = "run", "read", "--agent", "mine.py:agent", "--session", "from the terminal"
    assert python("-m", "strategraph", *elsewhere, cwd=dev.folder).returncode == 0
    click(page, "Sessions")
    page.get_by_role("button", name="from the terminal").click()
    page.locator(".row.is-turn").nth(1).click()
    assert re.fullmatch(rf"{dev.origin}/#session=from\+the\+terminal&step=[\d.]+", page.url)
    link = page.url
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert [entry for entry in history if dev.token in entry["url"]] == []
    page.get_by_label("Message", exact=True).fill("half a thought")
    page.reload()
    see(page, ".pane h2", "Turn 2")
    other = page.context.new_page()
    other.goto(link)
    see(other, ".pane h2", "Turn 2")

    dev.stop()
    see(page, ".link-lost", "The server has stopped")
    dev.start("mine.py:agent", port=dev.port)
    see(page, ".link-lost", "lacks the server's token")
    other.goto(dev.address)
    page.locator(".link-lost").wait_for(state="hidden")
    see(page, ".pane h2", "Turn 2")
    assert page.get_by_label("Message", exact=True).input_value() == "half a thought"


def test_a_page_of_another_origin_is_refused_even_with_the_token(dev, page):
    page.goto(dev.start().origin)
    see(page, ".link-lost", "lacks the server's token")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=dev.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    post = """([url, options]) => fetch(url, {method: "POST", body: '{"text": "hello"}', ...options})
        .then((response) => response.type, () => "blocked")"""
    assert page.evaluate(post, [f"{dev.origin}/api/say", {"headers": dev.headers}]) == "blocked"
    assert page.evaluate(post, [f"{dev.origin}/api/say", {"mode": "no-cors"}]) == "opaque"
    with page.expect_response(f"{dev.origin}/") as followed:
        page.evaluate("(address) => { location.href = address; }", dev.address)
    assert followed.value.status == 403
    assert dev.post("sessions").json()["sessions"] == []


def test_a_long_session_keeps_few_elements_and_all_can_be_reached(dev, page):
    dev.save(AGENT.replace("< 4", "< 99"))
    page.goto(dev.start().address)
    page.get_by_label("Message", exact=True).fill("read")
    page.keyboard.press("Enter")
    see(page, "[data-status=finished] .entry.reply", "one: Page 99")
    assert max(page.locator(".entry").count(), page.locator(".row").count()) <= 40
    for _ in range(2):
        click(page, "Show earlier")
    assert page.locator(".entry").first.locator("p").inner_text() == "read"
