"""Prebuilt graphs. Each is one function that uses only public names: paste it and change it."""

from strategraph.strategies._chat import chat
from strategraph.strategies._coding_agent import coding_agent
from strategraph.strategies._plan_and_execute import plan_and_execute
from strategraph.strategies._react import react
from strategraph.strategies._reflect import reflect
from strategraph.strategies._single_run import single_run
from strategraph.strategies._single_run_with_history_compression import single_run_with_history_compression
from strategraph.strategies._with_memory import with_memory

__all__ = [
    "chat",
    "coding_agent",
    "plan_and_execute",
    "react",
    "reflect",
    "single_run",
    "single_run_with_history_compression",
    "with_memory",
]
