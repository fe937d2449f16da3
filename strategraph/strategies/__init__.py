"""Prebuilt graphs. Each is one function that uses only public names: paste it and change it."""

from strategraph.strategies.chat import chat
from strategraph.strategies.coding_agent import coding_agent
from strategraph.strategies.handoffs import handoffs
from strategraph.strategies.plan_and_execute import plan_and_execute
from strategraph.strategies.react import react
from strategraph.strategies.reflect import reflect
from strategraph.strategies.single_run import single_run
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression
from strategraph.strategies.with_memory import with_memory

__all__ = [
    "chat",
    "coding_agent",
    "handoffs",
    "plan_and_execute",
    "react",
    "reflect",
    "single_run",
    "single_run_with_history_compression",
    "with_memory",
]
