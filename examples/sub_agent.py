"""One agent as another's tool. Only its answer enters the caller's history."""

from strategraph import Agent
from strategraph.testing import ScriptedModel, call


def read_log(day: str) -> str:
    """Read a day's log."""
    return "ok\n" * 500 + "disk full at 03:12"


reader = Agent(ScriptedModel([call("read_log", day="Monday"), "The disk filled at 03:12."]), [read_log])
investigate = reader.as_tool(name="investigate", description="Reads logs and reports what went wrong.")

lead = Agent(ScriptedModel([call("investigate", task="What failed on Monday?"), "Add a disk alert."]), [investigate])
result = lead.run_sync("Why was Monday's job late?")
for message in result.messages:
    print(f"{message.role}: {message.content}")
print(f"{result.usage.calls} model calls in all")
