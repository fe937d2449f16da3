"""The things that an experiment compares: each becomes a named Strategy."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from strategraph import compression as c
from strategraph._callables import accepts, as_code, name_of
from strategraph._text import did_you_mean
from strategraph.agent import Agent
from strategraph.errors import ConfigurationError
from strategraph.graph.strategy import Strategy
from strategraph.memory import HandOver
from strategraph.nodes import Compress
from strategraph.runtime.compression import AnyCompressor, check_compressor
from strategraph.strategies import single_run, single_run_with_history_compression

Variant = str | Strategy | Agent | Callable[..., Any]
Variants = Mapping[str, Variant] | Iterable[Variant] | Variant

UNCOMPRESSED = single_run()
_DEFAULT = single_run_with_history_compression()
MODEL_FREE: dict[str, Callable[[], Any]] = {
    "none": lambda: UNCOMPRESSED,
    "default": lambda: _DEFAULT,
    "Ledger": c.Ledger,
    "TrimToolOutputs": c.TrimToolOutputs,
    "TruncateAssistant": c.TruncateAssistant,
    "SlidingWindow": c.SlidingWindow,
}
NAMED: dict[str, Callable[[], Any]] = {
    **MODEL_FREE,
    "Briefing": c.Briefing,
    "Background": lambda: c.Background(c.Briefing()),
    "NoCompression": c.NoCompression,
    "Tiered": lambda: c.Tiered(c.TrimToolOutputs(), c.TruncateAssistant(), c.Ledger()),
    "HandOver": HandOver,
    "WholeHistory": c.WholeHistory,
    "WholeHistoryPerSystemMessage": c.WholeHistoryPerSystemMessage,
    "FromLastNMessages": lambda: c.FromLastNMessages(10),
    "Chunked": c.Chunked,
    "SummarizeMiddle": c.SummarizeMiddle,
    "RetrieveFactsFromHistory": lambda: c.RetrieveFactsFromHistory(*c.CODING_CONCEPTS),
    "single_run": single_run,
    "single_run_with_history_compression": single_run_with_history_compression,
}
USUALLY_WRITTEN_BY_A_MODEL = ("Briefing", "WholeHistory", "SummarizeMiddle", "RetrieveFactsFromHistory")


def named_strategies(variants: Variants) -> dict[str, Strategy]:
    if isinstance(variants, Mapping):
        return {str(name): as_strategy(variant) for name, variant in variants.items()}
    named: dict[str, Strategy] = {}
    for variant in variants if isinstance(variants, Iterable) and not isinstance(variants, str) else [variants]:
        strategy = as_strategy(variant)
        name = base = _name(variant, strategy)
        for number in range(2, len(named) + 2):
            name = f"{base} #{number}" if name in named else name
        named[name] = strategy
    return named


def as_strategy(variant: Variant) -> Strategy:
    """A compressor goes into the compression graph. A function without arguments is called first."""
    if isinstance(variant, str):
        folded = {_folded(name): make for name, make in NAMED.items()}
        if _folded(variant) not in folded:
            raise ConfigurationError(f"There is no variant {variant!r}. {did_you_mean(variant, NAMED)}")
        return as_strategy(folded[_folded(variant)]())
    if callable(variant) and accepts(variant, 0):
        try:
            made = variant()
        except Exception as error:
            raise ConfigurationError(f"Calling {name_of(variant)} raised {type(error).__name__}: {error}") from error
        return as_strategy(made)
    if isinstance(variant, Agent | Strategy):
        return variant.strategy if isinstance(variant, Agent) else variant
    strategy = single_run_with_history_compression()
    if isinstance(variant, Compress):
        strategy.replace("compress", variant)
        return strategy
    if not callable(variant):
        raise ConfigurationError(f"A variant is a Strategy, an Agent, a compressor or a name, not {variant!r}.")
    # The very same graph, so that it is replayed only once.
    return _DEFAULT if variant == Compress().compression_strategy else with_compressor(strategy, variant)


def with_compressor(strategy: Strategy, compressor: AnyCompressor) -> Strategy:
    """A copy in which every Compress node has this compressor, and its other settings as before."""
    check_compressor(compressor)
    changed = strategy.copy()
    if not compress_nodes(strategy):
        raise ConfigurationError(f"The strategy {strategy.name!r} has no Compress node. Use one that compresses.")
    for path, node in compress_nodes(strategy).items():
        changed.replace(path, node_with(node, compressor))
    return changed


def node_with(node: Compress, compressor: AnyCompressor) -> Compress:
    other = copy.copy(node)
    other.compression_strategy = compressor
    return other


def compress_nodes(strategy: Strategy) -> dict[str, Any]:
    nodes = ((path, strategy.node(path)) for path in strategy.find("compress"))
    return {path: node for path, node in nodes if hasattr(node, "compression_strategy")}


def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _name(variant: Variant, strategy: Strategy) -> str:
    if isinstance(variant, str):
        return variant
    if isinstance(variant, Strategy | Agent):
        return strategy.name
    if isinstance(variant, Compress):
        variant = variant.compression_strategy
    return name_of(variant) if isinstance(variant, type) else as_code(variant).removesuffix("()")
