"""The graphs that the command line builds by itself, and what its options change in any graph."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from strategraph import strategies
from strategraph.cli.terminal import say
from strategraph.graph.parts import Graph, Nested, parts_of
from strategraph.graph.strategy import Strategy
from strategraph.llm.model import Model
from strategraph.memory import HandOver
from strategraph.nodes import Compress, LoadMemory, LoopGuard
from strategraph.tools.tool import as_tool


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
        if name != "with_memory":
            strategy = load(name)
            yield strategy, strategy


def remembering(strategy: Strategy, user: str | None) -> Strategy:
    if strategy.find(LoadMemory):
        return strategy
    return strategies.with_memory(strategy, LoadMemory(user=user))


def with_retrieval_model(strategy: Strategy, model: Model) -> Strategy:
    uses: list[bool] = []

    def change(s: Strategy) -> None:
        for name, node in list(s.nodes.items()):
            if isinstance(node, Compress):
                changed = copy.copy(node)
                changed.retrieval_model = model
                s.replace(name, changed)
                uses.append(getattr(node.compression_strategy, "_needs_model", True))

    strategy = changed_throughout(strategy, change)
    if not any(uses):
        say("Warning: --retrieval-model has no effect, since this strategy compresses with no model.", "yellow")
    return strategy


def changed_throughout(strategy: Strategy, change: Callable[[Strategy], None]) -> Strategy:
    """A copy with `change` made to it and to every graph inside it."""
    s = strategy.copy()
    for name, node in list(s.nodes.items()):
        if isinstance(node, Nested):
            nested = copy.copy(node)
            graphs = [changed_throughout(cast(Strategy, part.graph), change) for part in node._parts]
            nested._parts = tuple(replace(part, graph=graph) for part, graph in zip(node._parts, graphs, strict=True))
            s.replace(name, nested)
    change(s)
    return s


def tools_brought_by(strategy: Graph) -> set[str]:
    return {as_tool(each).name for node in strategy.nodes.values() for each in getattr(node, "tools", None) or ()}


def has_own_role(graph: Graph) -> bool:
    """With instructions and file tools of its own, at any depth, it does more than answer questions."""
    if graph.instructions and {"list_directory", "read_file"} <= tools_brought_by(graph):
        return True
    return any(has_own_role(part.graph) for node in graph.nodes.values() for part in parts_of(node))
