"""The same long task with and without compression, watched as a stream. It needs no API key."""

import asyncio

from strategraph import Agent, ContextOverflowError
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call


def read_log(day: int) -> str:
    """Read one day's server log."""
    return "\n".join(f"day {day} {hour:02}:00 the nightly backup job is idle" for hour in range(24))


def model() -> ScriptedModel:
    return ScriptedModel([*(call("read_log", day=day) for day in range(30)), "All quiet."], context_window=6_000)


async def main() -> None:
    task = "Check a month of logs."
    try:
        await Agent(model(), [read_log], strategy=single_run()).run(task)
    except ContextOverflowError as error:
        print(f"single_run died after {error.result.usage.calls} calls.")

    stream = Agent(model(), [read_log], strategy=single_run_with_history_compression()).stream(task)
    async for event in stream:
        if event.type == "compression":
            print(f"compressed {event.data['before']['tokens']} tokens to {event.data['after']['tokens']}")
        elif event.type == "token":
            print(event.data["text"], end="")
    print(f"\nFinished after {stream.result.usage.calls} calls.")


if __name__ == "__main__":
    asyncio.run(main())
