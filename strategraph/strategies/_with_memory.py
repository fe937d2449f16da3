from strategraph.graph.edge import START
from strategraph.graph.strategy import Strategy
from strategraph.memory import HandOver
from strategraph.nodes import DiffResults, ExecuteTool, LoadMemory, SendToolResult
from strategraph.strategies._single_run_with_history_compression import single_run_with_history_compression


def with_memory(strategy: "Strategy | None" = None, load: "LoadMemory | None" = None) -> Strategy:
    """A copy of `strategy` with memory added; by default, the compression graph with `HandOver`."""
    s = (strategy or single_run_with_history_compression(compression_strategy=HandOver())).copy("with_memory")
    load = load or LoadMemory()
    for name, node in list(s.nodes.items()):
        if isinstance(node, ExecuteTool):
            s.insert(load, after=name, name=f"load_after_{name}")
        elif isinstance(node, SendToolResult):
            s.insert(DiffResults(), before=name, name=f"diff_before_{name}" if "diff_results" in s.nodes else None)
    s.insert(load, after=START)
    return s
