"""Agents for workers. Their tools note what they do in files, which no fault in the store can touch."""

import asyncio
import os
from pathlib import Path

from strategraph import Agent, Context
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain

CALLS = 4


def note(name, line):
    with open(Path(os.environ["EFFECTS"], name), "a") as file:
        file.write(f"{line} {os.getpid()}\n")


async def act(task: str, number: int) -> str:
    """Have an effect, then wait while the test holds calls of this number."""
    note("effects", f"{task} {number}")
    while Path(os.environ["EFFECTS"], f"hold-{number}").exists():
        await asyncio.sleep(0.1)
    return f"did {number}"


def script(request):
    task = next(message.content for message in request.messages if message.role == "user")
    done = sum(message.role == "tool" for message in request.messages)
    return call("act", task=task, number=done) if done < CALLS else f"finished {task}"


def echo():
    return Agent(ScriptedModel(lambda request: f"heard {request.messages[-1].content}"))


def asking(times):
    def ask(ctx: Context, task):
        return [ctx.ask(f"Number {n}?", parse=int) for n in range(times)]

    return Agent(ScriptedModel([]), strategy=chain(ask))


def plain():
    return Agent(ScriptedModel(script), [act], on_event=lambda event: note("acknowledged", described(event)))


def described(event):
    return f"{event.session} {event.seq} {event.type}"


def guarded():
    strategy = single_run()
    strategy.insert(Approve(when=lambda call: call.arguments["number"] == 0), before="execute_tool")
    return Agent(ScriptedModel(script), [act], strategy=strategy)
