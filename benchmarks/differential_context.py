"""The tokens that DiffResults saves on a run that reads a file, adds one line and reads it again."""

import argparse
import asyncio
import inspect
import json
import statistics
import tempfile
import textwrap
from pathlib import Path

from strategraph import Agent
from strategraph.llm.quirks import Quirks
from strategraph.llm.wire import to_wire
from strategraph.nodes import DiffResults
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import coding_tools


async def tokens_sent(source: str, with_diffs: bool) -> tuple[int, int]:
    """Those of the second reading, and of all the requests."""
    from litellm import token_counter

    lines = source[:30_000].splitlines()  # One reading shows at least this much.
    line = next(line for line in lines[len(lines) // 2 :] if "return" in line and source.count(line) == 1)

    strategy = single_run()
    if with_diffs:
        strategy.insert(DiffResults(), before="send_tool_result")
    look = call("read_file", path="module.py")
    edit = call("edit_file", path="module.py", old_text=line, new_text=f"# Checked.\n{line}")
    model = ScriptedModel([look, edit, look, "Done."])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.py").write_text(source, encoding="utf-8")
        await Agent(model, coding_tools(folder), strategy=strategy).run("Mark that line as checked.")
    requests = [
        token_counter("gpt-4o", messages=to_wire(request.messages, Quirks("openai", "gpt-4o")))
        for request in model.requests
    ]
    return token_counter("gpt-4o", text=model.requests[-1].messages[-1].content), sum(requests)


async def main() -> None:
    print("| File | Lines | Second reading | With diffs | All requests | With diffs | Saved |\n|---|" + "--:|" * 6)
    for module in (json, textwrap, statistics, argparse):
        source = inspect.getsource(module)
        (reading, total), (diff, less) = [await tokens_sent(source, with_diffs) for with_diffs in (False, True)]
        sizes = " | ".join(f"{n:,}" for n in (len(source.splitlines()), reading, diff, total, less))
        print(f"| `{module.__name__}` | {sizes} | {1 - less / total:.0%} |")


if __name__ == "__main__":
    asyncio.run(main())
