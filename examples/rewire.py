"""Copy a prebuilt graph and add a node that redacts tool results. It needs no API key."""

import re

from strategraph import Agent, Context, ToolResults
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call


def read_settings() -> str:
    """Read the service's settings."""
    return "region=eu-west\npassword=hunter2"


def redact(ctx: Context, results: ToolResults) -> ToolResults:
    return results.map(lambda text: re.sub(r"(password=)\S+", r"\1***", text))


strategy = single_run_with_history_compression()
strategy.insert(redact, after="execute_tool")

if __name__ == "__main__":
    model = ScriptedModel([call("read_settings"), "The region is eu-west."])  # Or "openai/gpt-4.1-mini".
    result = Agent(model, [read_settings], strategy=strategy).run_sync("Which region do we use?")
    print(" -> ".join(result.path))
    print("The model saw:", result.messages[2].content.split())
    print(result.output)
