"""A loop to try the dev page on. It needs no API key:

    strategraph dev examples/dev_agent.py:agent

Ask anything. Then change the graph below and save, or fork a turn with another compressor.
"""

import asyncio
import re

from strategraph import Agent, Context, Reply
from strategraph.nodes import Approve
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import Request, ScriptedModel, call

DAYS = 14


def read_log(day: int) -> str:
    """Read one day's server log."""
    lines = [
        f"day {day} {hour:02}:00 GET /checkout 200 in {80 + day * hour % 70} ms" for hour in range(9 + day % 4 * 3)
    ]
    if day == 3:
        lines[0] = "day 3 00:00 GET /checkout 503 error: the connection pool is exhausted"
    return "\n".join(lines)


def resize_pool(connections: int) -> str:
    """Change the size of the database's connection pool."""
    return f"The pool now has {connections} connections."


async def investigator(request: Request) -> object:
    """Stands in for a model. Like one, it knows only what its window still holds."""
    await asyncio.sleep(0.25)
    seen = "\n".join(message.content for message in request.messages[1:])
    day = max(map(int, re.findall(r"day (\d+) 00:00", seen)), default=0) + 1
    if day <= DAYS:
        return [f"Reading day {day}.", call("read_log", day=day)]
    if "pool is exhausted" not in seen:
        return "I see no failure in the logs that I still have."
    if "resize_pool" not in [each.name for message in request.messages for each in message.tool_calls]:
        return ["Checkout failed on day 3 at midnight, when the pool ran out.", call("resize_pool", connections=40)]
    return "Checkout failed once, on day 3 at midnight, when the connection pool ran out."


def sign_off(ctx: Context, reply: Reply) -> Reply:
    ctx.emit("answered", words=len(reply.text.split()))
    return reply


strategy = single_run_with_history_compression().copy("investigate")
strategy.insert(Approve(["resize_pool"]), before="execute_tool")
# strategy.insert(sign_off, before="finish")

model = ScriptedModel(investigator, context_window=3_600)  # Or "openai/gpt-4.1-mini".
agent = Agent(model, [read_log, resize_pool], system_prompt="You look into incidents.", strategy=strategy)

if __name__ == "__main__":
    print(agent.run_sync("Why did checkout fail?").question.text)
