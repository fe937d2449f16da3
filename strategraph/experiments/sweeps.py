"""Sweeps: each variant in every combination of the settings that it has."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from strategraph._checks import check_count
from strategraph._text import did_you_mean
from strategraph.compression import Background, RetrieveFactsFromHistory, Tiered, tokens_over, window_share_over
from strategraph.errors import ConfigurationError
from strategraph.experiments.variants import compress_nodes, node_with
from strategraph.graph.strategy import Strategy
from strategraph.nodes import CheckHistory

WINDOW = "window"
_THRESHOLD = "threshold"
_MAX_VARIANTS = 200


@dataclasses.dataclass(frozen=True)
class Setup:
    """What one row of a comparison replays."""

    strategy: Strategy
    window: int


def swept(variants: Mapping[str, Strategy], window: int | None, sweep: Mapping[str, Iterable[Any]]) -> dict[str, Setup]:
    values: dict[str, Sequence[Any]] = {}
    known = {WINDOW, *(setting for strategy in variants.values() for setting in _settings(strategy))}
    for setting, options in sweep.items():
        if setting not in known:
            raise ConfigurationError(f"No variant has the setting {setting!r}. {did_you_mean(setting, sorted(known))}")
        if isinstance(options, str) or not isinstance(options, Iterable) or not (listed := list(options)):
            raise ConfigurationError(f"The sweep of {setting} needs a list of values, not {options!r}.")
        values[setting] = listed
    if window is None and WINDOW not in values:
        raise ConfigurationError("Give the window to replay at, in tokens, or sweep it.")
    result = {}
    for name, strategy in variants.items():
        own = [setting for setting in values if setting in {WINDOW, *_settings(strategy)}]
        for combination in itertools.product(*(values[setting] for setting in own)):
            chosen = dict(zip(own, combination, strict=True))
            label = " ".join([name, *(f"{setting}={value}" for setting, value in chosen.items())])
            check_count(100, window=(size := chosen.pop(WINDOW, window)))
            result[label] = Setup(_configured(strategy, chosen), size)
            if len(result) > _MAX_VARIANTS:
                raise ConfigurationError(f"The sweep makes over {_MAX_VARIANTS} variants. Try fewer values.")
    return result


def _settings(strategy: Strategy) -> set[str]:
    found = {name for node in compress_nodes(strategy).values() for name in _fields(node.compression_strategy)}
    return found | {_THRESHOLD for _ in strategy.find(CheckHistory)}


def _fields(compressor: Any) -> set[str]:
    if isinstance(compressor, Tiered):
        return {name for tier in compressor.tiers for name in _fields(tier)}
    if isinstance(compressor, Background):
        return {"head_start", *_fields(compressor.compressor)}
    fields = dataclasses.fields(compressor) if dataclasses.is_dataclass(compressor) else ()
    return {field.name for field in fields if field.init} - {"concepts"}


def _configured(strategy: Strategy, settings: Mapping[str, Any]) -> Strategy:
    if not settings:
        return strategy
    changed = strategy.copy()
    if _THRESHOLD in settings:
        value = settings[_THRESHOLD]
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
    if isinstance(compressor, Background):
        return Background(_with(compressor.compressor, own), own.get("head_start", compressor.head_start))
    if isinstance(compressor, RetrieveFactsFromHistory):
        return RetrieveFactsFromHistory(*compressor.concepts, **own)
    return dataclasses.replace(compressor, **own)
