"""A strategy as a node, with its own tools and history, and a retry and a time-out around it."""

from strategraph import FINISH, START, Agent, Strategy
from strategraph.nodes import CallLLM, Subgraph
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call


def search(query: str) -> str:
    """Search the archive."""
    return "The bridge opened in 1932."


s = Strategy("report")
research = s.add(Subgraph(single_run(), tools=[search], history="fresh"), "research")
write = s.add(CallLLM(), "write")
s.edge(START, research)
s.edge(research, write, transform=lambda notes: f"Write a headline from: {notes}")
s.edge(write, FINISH)
s.retry(research, 2, wait=0.01)
s.timeout(research, 60)

model = ScriptedModel([call("search", query="bridge"), ConnectionError("down"), "Opened 1932.", "Open since 1932!"])
result = Agent(model, strategy=s).run_sync("When did the bridge open?")
print(" -> ".join(result.path))
print(result.output)
