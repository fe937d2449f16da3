"""Variants for every combination of a few settings."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from strategraph._text import did_you_mean
from strategraph.compression import RetrieveFactsFromHistory, Tiered, tokens_over, window_share_over
from strategraph.errors import ConfigurationError
from strategraph.experiments.variants import compress_nodes, node_with
from strategraph.graph.strategy import Strategy
from strategraph.nodes import CheckHistory

THRESHOLD = "threshold"
_MOST_VARIANTS = 200


def swept(variants: Mapping[str, Strategy], sweep: Mapping[str, Iterable[Any]]) -> dict[str, Strategy]:
    """Each variant is varied in those settings that it has."""
    values: dict[str, Sequence[Any]] = {}
    known = {setting for strategy in variants.values() for setting in _settings(strategy)}
    for setting, options in sweep.items():
        if setting not in known:
            raise ConfigurationError(f"No variant has the setting {setting!r}. {did_you_mean(setting, sorted(known))}")
        if isinstance(options, str) or not isinstance(options, Iterable) or not (listed := list(options)):
            raise ConfigurationError(f"The sweep of {setting} needs a list of values, not {options!r}.")
        values[setting] = listed
    result = {}
    for name, strategy in variants.items():
        own = [setting for setting in values if setting in _settings(strategy)]
        for combination in itertools.product(*(values[setting] for setting in own)):
            chosen = dict(zip(own, combination, strict=True))
            result[" ".join([name, *(f"{k}={v}" for k, v in chosen.items())])] = _configured(strategy, chosen)
            if len(result) > _MOST_VARIANTS:
                raise ConfigurationError(f"The sweep makes over {_MOST_VARIANTS} variants. Try fewer values.")
    return result


def _settings(strategy: Strategy) -> set[str]:
    found = {name for node in compress_nodes(strategy).values() for name in _fields(node.compression_strategy)}
    return found | {THRESHOLD for _ in strategy.find(CheckHistory)}


def _fields(compressor: Any) -> set[str]:
    if isinstance(compressor, Tiered):
        return {name for tier in compressor.tiers for name in _fields(tier)}
    fields = dataclasses.fields(compressor) if dataclasses.is_dataclass(compressor) else ()
    return {field.name for field in fields if field.init} - {"concepts"}


def _configured(strategy: Strategy, settings: Mapping[str, Any]) -> Strategy:
    if not settings:
        return strategy
    changed = strategy.copy()
    if THRESHOLD in settings:
        value = settings[THRESHOLD]
        is_count = isinstance(value, int) and value > 100  # Nobody means 80 tokens by 80.
        for path in strategy.find(CheckHistory):
            changed.replace(path, CheckHistory(tokens_over(value) if is_count else window_share_over(value)))
    for path, node in compress_nodes(strategy).items():
        changed.replace(path, node_with(node, _with(node.compression_strategy, settings)))
    return changed


def _with(compressor: Any, settings: Mapping[str, Any]) -> Any:
    own = {name: value for name, value in settings.items() if name in _fields(compressor)}
    if not own:
        return compressor
    if isinstance(compressor, Tiered):
        return Tiered(*(_with(tier, own) for tier in compressor.tiers))
    if isinstance(compressor, RetrieveFactsFromHistory):
        return RetrieveFactsFromHistory(*compressor.concepts, **own)
    return dataclasses.replace(compressor, **own)
