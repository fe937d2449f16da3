"""Prebuilt graphs. Each is one function that uses only public names: paste it and change it."""

from strategraph.strategies._single_run import single_run
from strategraph.strategies._single_run_with_history_compression import single_run_with_history_compression

__all__ = ["single_run", "single_run_with_history_compression"]
