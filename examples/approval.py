"""A run pauses for a person, and another Agent, as in a later process, finishes it. It needs no API key."""

from strategraph import Agent
from strategraph.nodes import Approve
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call


def refund(order: int, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on order {order}."


def build() -> Agent:
    strategy = single_run_with_history_compression()
    strategy.insert(Approve([refund]), before="execute_tool")
    model = ScriptedModel(lambda r: call("refund", order=7, amount=200) if len(r.messages) == 1 else "That is done.")
    return Agent(model, [refund], strategy=strategy, store="sqlite:///approval.db")


if __name__ == "__main__":
    paused = build().run_sync("Refund order 7.")
    print("Paused:", paused.question.text)

    result = build().resume_sync(paused.session, Approve.edit({"order": 7, "amount": 20}, "The cap is 20."))
    print(result.messages[-2].content)
    print(result.output)
