"""Save a run as a page that steps through it, and open trace.html in a browser. It needs no API key."""

from strategraph import Agent
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace


def read_log(day: int) -> str:
    """Read one day's server log."""
    hours = range(8 + day % 5 * 4)
    lines = [f"day {day} {hour:02}:00 GET /checkout 200 in {80 + day * hour % 70} ms" for hour in hours]
    if day == 17:
        lines[3] = "day 17 03:00 GET /checkout 503: the connection pool is exhausted"
    return "\n".join(lines)


script = [[f"Reading day {day}.", call("read_log", day=day)] for day in range(1, 31)]
answer = "Checkout failed once, on day 17 at 03:00, when the connection pool ran out."
model = ScriptedModel([*script, answer], context_window=6_000)  # Or "openai/gpt-4.1-mini".
agent = Agent(model, [read_log], system_prompt="You look into incidents. Quote the log lines that you rely on.")
task = "Did checkout fail last month?"

if __name__ == "__main__":
    result = agent.run_sync(task)
    trace(result, "trace.html")
    print(result.output)
    print("Wrote trace.html")
