"""No framework: a loop over a list of dicts."""

import json

from .workload import TASK


def counter(steps):
    async def count(n):
        return n + 1

    async def run():
        n = 0
        while n < steps:
            n = await count(n)
        return n

    return run


def agent(script):
    async def run():
        messages = [{"role": "user", "content": TASK}]
        while await script.wants_page(turn := len(messages) // 2):
            call = {"id": f"call_{turn}", "name": "read_page", "arguments": f'{{"number": {turn}}}'}
            messages.append({"role": "assistant", "tool_calls": [call]})
            page = await script.read_page(**json.loads(call["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": page})
        return "Done."

    return run
