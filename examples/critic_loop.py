"""A loop of your own: a draft goes back to the model until a check passes, three times at most."""

from strategraph import FINISH, START, Agent, Context, Reply, Strategy
from strategraph.nodes import CallLLM
from strategraph.testing import ScriptedModel


def too_long(ctx: Context, reply: Reply) -> bool:
    return len(reply.text.split()) > 5 and ctx.visits("draft") < 3


def critic(ctx: Context, reply: Reply) -> str:
    return f"That has {len(reply.text.split())} words. Use five at most."


strategy = Strategy("slogan")
draft = strategy.add(CallLLM(), name="draft")
strategy.edge(START, draft)
strategy.edge(draft, strategy.add(critic), when=too_long)
strategy.edge(draft, FINISH)
strategy.edge("critic", draft)

if __name__ == "__main__":
    model = ScriptedModel(["Bread that is baked fresh every single morning", "Fresh bread, every morning"])
    result = Agent(model, strategy=strategy).run_sync("Write a slogan for a bakery.")
    print(" -> ".join(result.path))
    print(result.output)
