"""The graphs that the command line builds by itself, and what its options change in any graph."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from strategraph import strategies
from strategraph.cli.output import say
from strategraph.graph.spec import inner_graphs, names_of, spec_of, with_role
from strategraph.graph.strategy import Strategy, with_own_graphs
from strategraph.llm.model import Model
from strategraph.memory import HandOver
from strategraph.nodes import Compress, LoadMemory, LoopGuard


def default_strategy(tiny_model: bool, for_memory: bool = False) -> Strategy:
    compressor = HandOver() if for_memory and not tiny_model else None
    strategy = strategies.single_run_with_history_compression(compression_strategy=compressor)
    strategy.insert(LoopGuard(), before="execute_tool")
    if tiny_model:
        # Once it repeats itself it never stops, and it takes `recall` for a way to read files.
        strategy.replace("loop_guard", LoopGuard(max_repeats=1, warnings=0))
        strategy.replace("compress", Compress(recall=False))
    return strategy


def built_in_graphs(tiny_model: bool, load: Callable[[str], Strategy]) -> Iterator[tuple[Strategy, Strategy]]:
    """Each as it is, and as memory is added to it."""
    yield default_strategy(tiny_model), default_strategy(tiny_model, for_memory=True)
    for name in strategies.__all__:
        if name not in ("with_memory", "handoffs"):
            strategy = load(name)
            yield strategy, strategy


def remembering(strategy: Strategy, user: str | None) -> Strategy:
    if "memory_write" in tools_anywhere(strategy):
        return strategy
    return strategies.with_memory(strategy, LoadMemory(user=user))


def with_retrieval_model(strategy: Strategy, model: Model) -> Strategy:
    uses: list[bool] = []

    def change(s: Strategy) -> None:
        for name in with_role(s, "compress"):
            changed: Any = copy.copy(s.nodes[name])
            changed.retrieval_model = model
            s.replace(name, changed)
            uses.append(getattr(getattr(changed, "compression_strategy", None), "needs_model", True))

    strategy = changed_throughout(strategy, change)
    if not any(uses):
        say("Warning: --retrieval-model has no effect, since this strategy compresses with no model.", "yellow")
    return strategy


def changed_throughout(strategy: Strategy, change: Callable[[Strategy], None]) -> Strategy:
    """A copy with `change` made to it and to every graph inside it."""

    def visit(s: Strategy) -> Strategy:
        for name, node in list(s.nodes.items()):
            if spec_of(node).graphs:
                s.replace(name, with_own_graphs(node))
        for inner in inner_graphs(s):
            visit(inner.strategy)
        change(s)
        return s

    return visit(strategy.copy())


def tools_brought_by(strategy: Strategy) -> set[str]:
    return {name for node in strategy.nodes.values() for name in names_of(spec_of(node).tools)}


def tools_anywhere(strategy: Strategy) -> set[str]:
    return tools_brought_by(strategy).union(*(tools_anywhere(inner.strategy) for inner in inner_graphs(strategy)))


def has_own_role(graph: Strategy) -> bool:
    """With instructions and file tools of its own, at any depth, it does more than answer questions."""
    if graph.instructions and {"list_directory", "read_file"} <= tools_brought_by(graph):
        return True
    return any(has_own_role(inner.strategy) for inner in inner_graphs(graph))
