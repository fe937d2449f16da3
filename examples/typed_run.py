"""A typed result, a tool that ends the run, typed dependencies and a run's own state."""

from dataclasses import dataclass

from pydantic import BaseModel

from strategraph import Agent, Context, tool
from strategraph.testing import ScriptedModel, call


@dataclass
class Shop:
    prices: dict[str, int]


class Order(BaseModel):
    items: list[str] = []
    total: int = 0


def add(ctx: Context[Shop], item: str) -> None:
    """Put an item in the basket."""
    ctx.state(Order).total += ctx.deps.prices[item]
    ctx.state(Order).items.append(item)


@tool(final=True)
def check_out(ctx: Context[Shop]) -> Order:
    """Place the order."""
    return ctx.state(Order)


model = ScriptedModel([call("add", item="tea"), call("add", item="bun"), call("check_out")])
print(repr(Agent(model, [add, check_out]).run_sync("Tea and a bun.", deps=Shop({"tea": 3, "bun": 2})).output))

model = ScriptedModel(["One tea.", call("give_order", total="three"), call("give_order", items=["tea"], total=3)])
print(repr(Agent(model, output=Order).run_sync("Just tea.").output))
