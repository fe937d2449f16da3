"""compare: what each variant, in each combination of swept settings, would have done to runs that were recorded."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from strategraph._checks import check_count
from strategraph._files import cache_dir
from strategraph._text import did_you_mean
from strategraph._threads import run_blocking
from strategraph.compression import RetrieveFactsFromHistory, Tiered, tokens_over, window_share_over
from strategraph.errors import ConfigurationError
from strategraph.experiments.comparison import Comparison
from strategraph.experiments.recommendation import best_of, code_for, frontier
from strategraph.experiments.recording import Recording
from strategraph.experiments.replay import ModelNeeded, replay
from strategraph.experiments.reply_cache import CachedModel
from strategraph.experiments.scoring import Needs, Prices, Row, Tally, row_of, total_of
from strategraph.experiments.transcripts.sources import load_transcripts
from strategraph.experiments.variants import (
    MODEL_FREE,
    UNCOMPRESSED,
    USUALLY_WRITTEN_BY_A_MODEL,
    Variants,
    compress_nodes,
    named_strategies,
    node_with,
)
from strategraph.graph.strategy import Strategy
from strategraph.llm.model import Model, as_model
from strategraph.nodes import CheckHistory

_NEEDS_A_MODEL = "it needs a retrieval model"
_THRESHOLD = "threshold"
_MAX_VARIANTS = 200


def compare(
    *transcripts: Any,
    window: int,
    variants: Variants | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    retrieval_model: Model | str | None = None,
    facts: Iterable[str] = (),
    prices: str | float | tuple[float, float] | None = None,
    cache: str | os.PathLike[str] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Replay recorded runs through each variant. No tool runs, and only a retrieval model is ever called.

    Args:
        *transcripts: Files, folders, `RunResult`s, or whatever else `load_transcripts` takes.
        window: The context window to replay at, in tokens.
        variants: Names, compressors, strategies or agents; a mapping gives them names. By default,
            "none", "default" and each model-free compressor.
        sweep: Values to try for "threshold" and for compressors' settings, in every combination.
        retrieval_model: For compressors that a model writes. Without one they are skipped.
        facts: Texts that should still be in view at the end of a run.
        prices: A model's name, or dollars a million tokens: for input, or for input and output.
        cache: The folder for the retrieval model's replies; by default, in the user's cache folder.
        on_progress: Given the number of replays done, and their total.
    """
    check_count(100, window=window)
    wanted = list(dict.fromkeys([facts] if isinstance(facts, str) else facts))
    if not all(isinstance(fact, str) and fact.strip() for fact in wanted):
        raise ConfigurationError("Each fact is a piece of text to look for, and none may be empty.")
    # In a sweep, "default" would only repeat each of the Ledger's rows.
    usual = [name for name in (*MODEL_FREE, *USUALLY_WRITTEN_BY_A_MODEL) if not (sweep and name == "default")]
    strategies = _swept(named_strategies(usual if variants is None else variants), sweep or {})
    if not strategies or not transcripts:
        raise ConfigurationError("compare needs at least one transcript and one variant.")
    for strategy in strategies.values():
        strategy.validate()
    replayer = _Replayer(window, retrieval_model, None if prices is None else Prices.of(prices), cache)
    loaded = load_transcripts(*transcripts)
    rows = run_blocking(replayer.play([Recording(each) for each in loaded], strategies, wanted, on_progress))

    totals = [total_of(each, replayer.baseline, len(replayer.facts_met)) for each in rows.values()]
    undominated = frontier(totals)
    best = best_of(undominated)
    unmet = [
        f"The fact {fact!r} was in no request, even without compression."
        for fact in wanted
        if fact not in replayer.facts_met
    ]
    return Comparison(
        window,
        [dataclasses.replace(row, on_frontier=row in undominated) for row in totals],
        [row for each in rows.values() for row in each],
        replayer.skipped,
        {each.name: dict(each.repairs) for each in loaded if each.repairs},
        [*(warning for each in loaded for warning in each.warnings), *unmet],
        best.variant if best else None,
        code_for(strategies[best.variant], best.variant, getattr(replayer.model, "name", None)) if best else None,
    )


class _NoModel(Model):
    async def prepare(self) -> None:
        raise ModelNeeded(_NEEDS_A_MODEL)


class _Replayer:
    """Replays each recording through each variant, with one cache of the retrieval model's replies."""

    def __init__(
        self, window: int, model: Model | str | None, prices: Prices | None, cache: str | os.PathLike[str] | None
    ) -> None:
        self.model = None if model is None else as_model(model)
        self.skipped: dict[str, str] = {}
        self.baseline = 0.0
        self.facts_met: list[str] = []
        self._window = window
        self._prices = prices
        self._cache = cache_dir() / "replies" if cache is None else Path(cache)
        self._cached: dict[Model | str, Model] = {}

    async def play(
        self,
        recordings: list[Recording],
        strategies: dict[str, Strategy],
        facts: list[str],
        on_progress: Callable[[int, int], None] | None,
    ) -> dict[str, list[Row]]:
        for name, strategy in strategies.items():
            await self._check_models(name, strategy)
        rows: dict[str, list[Row]] = {name: [] for name in strategies if name not in self.skipped}
        done = 0
        for recording in recordings:
            needs = Needs.of(recording, facts)
            baseline = await self._row("none", UNCOMPRESSED, recording, needs, None)
            self.baseline += baseline.cost
            self.facts_met += needs.facts
            played = {UNCOMPRESSED: baseline}
            for name in rows:
                strategy = strategies[name]
                try:
                    if name not in self.skipped:
                        if strategy not in played:
                            played[strategy] = await self._row(name, strategy, recording, needs, baseline.cost)
                        rows[name].append(dataclasses.replace(played[strategy], variant=name))
                except ModelNeeded:
                    self.skipped[name] = _NEEDS_A_MODEL
                if on_progress:
                    on_progress(done := done + 1, len(recordings) * len(rows))
        return {name: each for name, each in rows.items() if name not in self.skipped}

    async def _check_models(self, name: str, strategy: Strategy) -> None:
        """A missing key should stop everything now, and not show up as a column of fallbacks."""
        for node in compress_nodes(strategy).values():
            if getattr(node.compression_strategy, "needs_model", False):
                try:
                    await self._side_model(node.retrieval_model).prepare()
                except ModelNeeded:
                    self.skipped[name] = _NEEDS_A_MODEL

    async def _row(
        self, name: str, strategy: Strategy, recording: Recording, needs: Needs, baseline: float | None
    ) -> Row:
        tally = Tally(needs)
        replayed = await replay(recording, strategy, self._window, self._side_model, tally)
        return row_of(name, recording.name, tally, replayed.events, replayed.error, baseline, self._prices)

    def _side_model(self, asked: Model | str | None) -> Model:
        if (model := asked or self.model) is None:
            return _NoModel("none")
        if model not in self._cached:
            self._cached[model] = CachedModel(as_model(model), self._cache)
        return self._cached[model]


def _swept(variants: Mapping[str, Strategy], sweep: Mapping[str, Iterable[Any]]) -> dict[str, Strategy]:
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
            if len(result) > _MAX_VARIANTS:
                raise ConfigurationError(f"The sweep makes over {_MAX_VARIANTS} variants. Try fewer values.")
    return result


def _settings(strategy: Strategy) -> set[str]:
    found = {name for node in compress_nodes(strategy).values() for name in _fields(node.compression_strategy)}
    return found | {_THRESHOLD for _ in strategy.find(CheckHistory)}


def _fields(compressor: Any) -> set[str]:
    if isinstance(compressor, Tiered):
        return {name for tier in compressor.tiers for name in _fields(tier)}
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
    if isinstance(compressor, RetrieveFactsFromHistory):
        return RetrieveFactsFromHistory(*compressor.concepts, **own)
    return dataclasses.replace(compressor, **own)
