"""Measures a trace's size, and the time to open, step and search it in headless Chromium.

python benchmarks/trace.py               prints the measurements for docs/figures.md
python benchmarks/trace.py --screenshot  remakes docs/images/trace.png
"""

import argparse
import json
import runpy
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from strategraph import Agent, RunResult
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from strategraph.viz.page import render_page
from strategraph.viz.trace_page import TRACE_ASSETS
from strategraph.viz.trace_steps import TraceBuilder

ROOT = Path(__file__).parents[1]
FLAGS = [
    "--disable-gpu",
    "--disable-lcd-text",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
]
OPENINGS, STEPS = 5, 100
QUERIES = ["p", "page 2", "Page 249, line 24", "read", "not in the run"]
# Each time runs to the first task after the next frame, so it includes layout and paint.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
OPEN = f"async () => {{ await {PAINTED}; await {PAINTED}; return performance.now(); }}"
STEP = f"""async () => {{
    const began = performance.now();
    document.dispatchEvent(new KeyboardEvent("keydown", {{ key: "ArrowLeft" }}));
    await {PAINTED};
    return performance.now() - began;
}}"""
SEARCH = f"""async (query) => {{
    const began = performance.now();
    Object.assign(document.querySelector("input"), {{ value: query }}).dispatchEvent(new Event("input"));
    await {PAINTED};
    return performance.now() - began;
}}"""
STREAM = f"""async (updates) => {{
    const main = document.querySelector("main");
    main.style.height = "700px";
    const live = mountTrace(main, {{ watched: true }});
    const times = [];
    for (const update of updates) {{
        const began = performance.now();
        live.update(JSON.parse(update));
        await {PAINTED};
        times.push(performance.now() - began);
    }}
    return times;
}}"""


def read(i: int) -> str:
    """Read a page."""
    return "\n".join(f"Page {i}, line {n}: the quick brown fox jumps over the lazy dog." for n in range(25))


def run_of(turns: int, window: int | None) -> RunResult:
    model = ScriptedModel([*(call("read", i=i) for i in range(turns - 1)), "Done."], context_window=window)
    strategy = single_run_with_history_compression() if window else single_run()
    return Agent(model, [read], strategy=strategy, max_steps=None).run_sync("Read every page.")


def measure(browser: Browser, file: Path) -> str:
    opening = []
    for _ in range(OPENINGS):
        if opening:
            browser.contexts[0].close()
        page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
        page.goto(file.as_uri())
        opening.append(page.evaluate(OPEN))
    page.locator(".rows").press("End")
    steps = [page.evaluate(STEP) for _ in range(STEPS)]
    searches = [page.evaluate(SEARCH, query) for query in QUERIES]
    page.context.close()
    figures = statistics.median(opening), statistics.median(steps), max(steps), max(searches)
    return " | ".join(f"{figure:,.0f} ms" for figure in figures)


def print_table(browser: Browser, folder: Path) -> None:
    print("| Run | Turns | Size | Write | Open | Step | Slowest step | Slowest search |\n|---" + "|--:" * 7 + "|")
    file = folder / "trace.html"
    trace(run_of(2, None))  # Imports Graphviz, which is not to be timed.
    for name, window in [("No compression", None), ("16,000-token window", 16_000)]:
        for turns in (250, 500, 1000):
            result = run_of(turns, window)
            began = time.perf_counter()
            trace(result, file)
            written = f"{file.stat().st_size / 1e6:.2f} MB | {(time.perf_counter() - began) * 1000:,.0f} ms"
            print(f"| {name} | {turns:,} | {written} | {measure(browser, file)} |")
    print_stream(browser, file)


def print_stream(browser: Browser, file: Path) -> None:
    """One update a turn, each drawn before the next comes."""
    builder, updates, building = TraceBuilder(), [], [0.0]
    for event in run_of(1000, 16_000).events:
        began = time.perf_counter()
        builder.feed([event])
        if ends_turn := event.type == "model_call":
            updates.append(json.dumps(builder.update()))
        building[-1] += (time.perf_counter() - began) * 1000
        building += [0.0] * ends_turn
    file.write_text(render_page("Live", None, TRACE_ASSETS), encoding="utf-8")
    page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
    page.goto(file.as_uri())
    drawing = page.evaluate(STREAM, updates)
    print("\n| Turns, live | Update | Build | Draw | Slowest draw |\n|---" + "|--:" * 4 + "|")
    for first in (100, 900):
        some = slice(first, first + 100)
        size, build, draw = map(statistics.median, ([*map(len, updates[some])], building[some], drawing[some]))
        figures = f"{size / 1000:.1f} kB | {build:.2f} ms | {draw:.0f} ms | {max(drawing[some]):.0f} ms"
        print(f"| {first + 1} to {first + 100:,} | {figures} |")


def take_screenshot(browser: Browser, folder: Path) -> None:
    example = runpy.run_path(str(ROOT / "examples" / "trace_a_run.py"))
    trace(example["agent"].run_sync(example["task"], session="incident"), folder / "trace.html")
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True, color_scheme="light")
    page.goto((folder / "trace.html").as_uri())
    page.evaluate(OPEN)
    page.keyboard.press("c")
    page.evaluate(OPEN)
    page.screenshot(path=ROOT / "docs" / "images" / "trace.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screenshot", action="store_true")
    job = take_screenshot if parser.parse_args().screenshot else print_table
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        job(playwright.chromium.launch(executable_path=executable, args=FLAGS), Path(folder))


if __name__ == "__main__":
    main()
