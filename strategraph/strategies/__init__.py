"""Prebuilt graphs. Each is one function that uses only public names: paste it and change it."""

from strategraph.strategies._single_run import single_run
from strategraph.strategies._single_run_with_history_compression import single_run_with_history_compression
from strategraph.strategies._with_memory import with_memory

__all__ = ["single_run", "single_run_with_history_compression", "with_memory"]
