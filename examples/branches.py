"""A map over a list, two at a time, and then parallel branches, each with a merge function."""

from strategraph import FINISH, START, Agent, Strategy
from strategraph.nodes import CallLLM, Map, Parallel
from strategraph.testing import ScriptedModel


async def title(ctx, summaries: str) -> str:
    return (await ctx.complete(f"Title for: {summaries}")).text


def length(ctx, summaries: str) -> int:
    return len(summaries.split())


s = Strategy("digest")
summarise = s.add(Map(CallLLM(), concurrency=2, merge="; ".join), "summarise")
describe = s.add(Parallel(title, length, merge=lambda found: f"{found[0]} ({found[1]} words)"), "describe")
s.edge(START, summarise, transform=lambda files: [f"Summarise {name}" for name in files])
s.edge(summarise, describe)
s.edge(describe, FINISH)

model = ScriptedModel(lambda request: request.messages[-1].content.split(" ", 1)[1].upper())
print(Agent(model, strategy=s).run_sync(["a.txt", "b.txt", "c.txt"]).output)
