"""Measures how the page of `strategraph dev` answers while a 1,000-turn run streams in, in headless Chromium.

python benchmarks/dev.py               prints the measurements for docs/figures.md
python benchmarks/dev.py --screenshot  remakes docs/images/dev.png
"""

import argparse
import asyncio
import contextlib
import itertools
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from strategraph import Agent
from strategraph.testing import ScriptedModel, call

ROOT = Path(__file__).parents[1]
FLAGS = ["--disable-gpu", "--disable-lcd-text", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update"]
TURNS, SECONDS_A_TURN = 1_000, 0.03
# From the key's arrival in the browser, so it includes any wait for a drawing, to the first task after the next frame.
TIME_KEYS = """() => {
    window.keys = [];
    addEventListener("keydown", (event) => requestAnimationFrame(() => setTimeout(() => keys.push(
        [Number(document.querySelector(".stats dd")?.textContent.replace(",", "")), performance.now() - event.timeStamp]
    ))));
}"""


def read(i: int) -> str:
    """Read a page."""
    return "\n".join(f"Page {i}, line {n}: the quick brown fox jumps over the lazy dog." for n in range(25))


def reader() -> Agent:
    turns = itertools.count(1)

    async def reply(request: object) -> object:
        await asyncio.sleep(SECONDS_A_TURN)
        turn = next(turns)
        return [f"Now I read page {turn}.", call("read", i=turn)] if turn < TURNS else "Done."

    return Agent(ScriptedModel(reply, context_window=16_000), [read], max_steps=None)


@contextlib.contextmanager
def talking_to(browser: Browser, target: str, message: str) -> Iterator[Page]:
    command = [sys.executable, "-m", "strategraph", "dev", target, "--no-open", "--no-store", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            page = browser.new_page(viewport={"width": 1280, "height": 720}, color_scheme="light")
            page.goto(server.stdout.readline())
            page.get_by_label("Message").fill(message)
            page.keyboard.press("Enter")
            page.wait_for_selector("[data-status=running]")
            yield page
        finally:
            server.terminate()


def print_table(browser: Browser) -> None:
    with talking_to(browser, "benchmarks/dev.py:reader", "Read every page.") as page:
        page.evaluate(TIME_KEYS)
        began = time.perf_counter()
        while not page.locator("[data-status=finished]").count():
            page.keyboard.press("x")
            page.keyboard.press("Backspace")
            time.sleep(0.05)
        seconds, keys = time.perf_counter() - began, page.evaluate("keys")
        began = time.perf_counter()
        page.reload()
        page.get_by_text(f"Context at turn {TURNS}").wait_for()
        opening = time.perf_counter() - began
    print("| Turns | Keys | Median | 95th percentile | Slowest |\n|---" + "|--:" * 4 + "|")
    for first, last in [(1, 200), (401, 600), (801, TURNS)]:
        times = [taken for turn, taken in keys if first <= turn <= last]
        figures = statistics.median(times), statistics.quantiles(times, n=20)[-1], max(times)
        print(f"| {first} to {last:,} | {len(times)} | {' | '.join(f'{each:.0f} ms' for each in figures)} |")
    print(f"\nThe run took {seconds:.0f} s. Opening the session afterwards took {opening:.1f} s.")


def take_screenshot(browser: Browser) -> None:
    with talking_to(browser, "examples/dev_agent.py:agent", "Why did checkout fail?") as page:
        page.get_by_label("Reason").wait_for()
        page.locator(".row.is-compression").click()
        page.get_by_role("button", name="Allow").hover()
        page.wait_for_timeout(500)
        page.screenshot(path=ROOT / "docs" / "images" / "dev.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screenshot", action="store_true")
    job = take_screenshot if parser.parse_args().screenshot else print_table
    with sync_playwright() as playwright:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        job(playwright.chromium.launch(executable_path=executable, args=FLAGS))


if __name__ == "__main__":
    main()
