from strategraph import START, Strategy
from strategraph.memory import HandOver
from strategraph.nodes import DiffResults, LoadMemory
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression


def with_memory(strategy: "Strategy | None" = None, load: "LoadMemory | None" = None) -> Strategy:
    """A copy of `strategy` with memory added; by default, the compression graph with `HandOver`.

    `load` goes after START and each node with the role "tools", and `DiffResults` before each with the role "send".
    """
    s = (strategy or single_run_with_history_compression(compression_strategy=HandOver())).copy("with_memory")
    load = load or LoadMemory()
    for path in s.find("tools"):
        s.insert(load, after=path, name=f"load_after_{path.split('/')[-1]}")
    for path in s.find("send"):
        s.insert(DiffResults(), before=path, name=f"diff_before_{path.split('/')[-1]}")
    s.insert(load, after=START)
    return s
