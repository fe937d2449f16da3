"""Running the manual's code blocks."""

import ast
import inspect
import re


def code_blocks(page, with_workers):
    blocks = re.findall(r"(?s)```python\n(.*?)```", page.read_text(encoding="utf-8"))
    return [block for block in blocks if ("strategraph.distributed" in block) == with_workers]


async def run_blocks(blocks, name):
    names = {}
    for block in blocks:
        if inspect.isawaitable(outcome := eval(compile(block, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)):
            await outcome
    return names
