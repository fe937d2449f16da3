"""A support desk: triage hands off to billing, a large refund needs approval, and card numbers are masked."""

import re
from dataclasses import dataclass

from strategraph import FINISH, Agent, Context, Model, Reply, Request, ToolCall
from strategraph.nodes import Approve
from strategraph.strategies import handoffs, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw


@dataclass
class Customer:
    name: str
    refund_limit: float


def refund(ctx: Context[Customer], amount: float) -> str:
    """Refund an amount to the customer's card."""
    return f"Refunded {amount:g} to {ctx.deps.name}'s card, 4242 4242 4242 4242."


def names_the_customer(ctx: Context[Customer]) -> str:
    return f"You work at a support desk. The customer is {ctx.deps.name}."


def above_their_limit(ctx: Context[Customer], call: ToolCall) -> bool:
    return bool(call.arguments["amount"] > ctx.deps.refund_limit)


def mask_cards(ctx: Context, answer: str) -> Reply:
    return Reply(re.sub(r"\b(?:\d[ -]?){12}(?=\d{4}\b)", "**** ", answer))


def support_desk(model: Model | str, store: str | None = None) -> Agent:
    careful = single_run_with_history_compression()
    careful.insert(Approve([refund], when=above_their_limit), before="execute_tool")
    desk = handoffs(
        triage=Agent(model, system_prompt="Find out what is wanted. Money is for billing."),
        billing=Agent(model, [refund], system_prompt="You handle refunds.", strategy=careful),
    )
    desk.insert(mask_cards, before=FINISH)
    return Agent(model, system_prompt=names_the_customer, strategy=desk, store=store)


def scripted(request: Request) -> str | ToolCall:
    """Stands in for a model such as "openai/gpt-4.1-mini"."""
    if "You handle refunds." not in request.messages[0].content:
        return call("transfer_to_billing")
    return last if (last := request.messages[-1].content).startswith("Refunded") else call("refund", amount=80)


if __name__ == "__main__":
    agent, ada = support_desk(ScriptedModel(scripted)), Customer("Ada", refund_limit=50)
    print(draw(agent))
    result = agent.run_sync("I was charged 80 twice.", deps=ada)
    while result.question:
        print(result.question.text, "yes")
        result = agent.resume_sync(result.session, "yes", deps=ada)
    print(result.output)
