"""compare: what each variant, in each combination of swept settings, would have done to runs that were recorded."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from strategraph._text import counted
from strategraph._threads import run_blocking
from strategraph.errors import ConfigurationError
from strategraph.experiments import conclusions
from strategraph.experiments.comparison import Comparison
from strategraph.experiments.controls import CONTROLS
from strategraph.experiments.costs import Prices
from strategraph.experiments.measures import DIAGNOSTICS, Check, Examiner, Metrics, named_metrics
from strategraph.experiments.pasting import code_for
from strategraph.experiments.probes.judging import judge_probes
from strategraph.experiments.probes.probe import Probes, placed, read_probes
from strategraph.experiments.progress import progress_bar, tell
from strategraph.experiments.recording import Recording
from strategraph.experiments.replay import ModelNeeded, Replayed, replay
from strategraph.experiments.rows import Row, row_of, scored, total_of
from strategraph.experiments.spending import MAX_COST, MAX_TOKENS, Spending
from strategraph.experiments.sweeps import WINDOW, Setup, swept
from strategraph.experiments.variants import (
    MODEL_FREE,
    UNCOMPRESSED,
    USUALLY_WRITTEN_BY_A_MODEL,
    Variants,
    compress_nodes,
    named_strategies,
)
from strategraph.llm.messages import total_tokens
from strategraph.llm.model import Model, as_model
from strategraph.transcripts.sources import load_transcripts

_NEEDS_A_MODEL = "it needs a retrieval model"


def compare(
    *transcripts: Any,
    window: int | None = None,
    variants: Variants | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    retrieval_model: Model | str | None = None,
    probes: Probes | None = None,
    judge: Model | str | None = None,
    reader: Model | str | None = None,
    facts: Iterable[str] = (),
    metrics: Metrics = (),
    prices: str | float | tuple[float, float] | None = None,
    cache: str | os.PathLike[str] | None = None,
    max_cost: float | None = MAX_COST,
    max_tokens: int | None = MAX_TOKENS,
    on_progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Replay recorded runs through each variant and two controls. No tool runs, and only the models named are called.

    `Approve` is passed over. Messages between two replies, with no call open, are sent as one. A strategy that ends
    early, or asks for a reply that the recording lacks, stops with an error in its row.

    The diagnostics leave out what the task or the system prompt says. A name has six or more characters with "_", ".",
    "/" or a camelCase hump, and must be shown whole. A line has 20 or more characters, in an argument of several lines.
    A value is one line of 3 to 200. A user's sentence has 12 bytes or more, and is missed at most once.

    Args:
        *transcripts: Files, folders, `RunResult`s, or whatever else `load_transcripts` takes.
        window: The context window to replay at, in tokens, unless it is swept.
        variants: Names, compressors, strategies or agents; a mapping gives them names. By default,
            "none", "default" and four model-free compressors. By name, "FromLastNMessages" takes 10,
            "RetrieveFactsFromHistory" the coding concepts, and "Background" runs `Briefing`. "Tiered" is
            `TrimToolOutputs`, `TruncateAssistant` and `Ledger`. `FromTimestamp` is of no use, as replays take no time.
        sweep: Values to try for "window", "threshold" and compressors' settings, also inside `Tiered`, in every
            combination. Only rows at the same window can beat each other.
        retrieval_model: For compressors that a model writes, unless their node names its own. Without one they are
            skipped. It stands in for the agent's own model, so `Briefing` is priced with the agent's cache.
        probes: A file of them, or a list.
        judge: The model that grades the answers to probes. If its reply or the reader's cannot be used, those probes
            are left out for every variant, with a warning.
        reader: The model that answers them, and then has two rounds of `recall`; by default, the judge.
        facts: Texts that should still be in view at the end of a run.
        metrics: Functions of `(request, turn)` that give a bool, a number from 0 to 1, or None to pass a turn over.
        prices: A model's name, or dollars a million tokens: for input, or for input and output. A summariser is
            charged at its own price, if that is known.
        cache: The folder for the models' replies; by default, in the user's cache folder.
        max_cost: The most US dollars to spend on replies that are not kept already. None lifts a cap.
        max_tokens: The same in tokens.
        on_progress: Given the number of replays done, and their total.
    """
    wanted, own_metrics = list(dict.fromkeys([facts] if isinstance(facts, str) else facts)), named_metrics(metrics)
    if not all(isinstance(fact, str) and fact.strip() for fact in wanted):
        raise ConfigurationError("Each fact is a piece of text to look for, and none may be empty.")
    if (probes is None) != (judge is None) or (reader and not judge):
        raise ConfigurationError("Probes need a judge, and a judge or a reader needs probes. Give both.")
    setups, controls = _setups(variants, window, sweep or {})
    if not setups or not transcripts:
        raise ConfigurationError("compare needs at least one transcript and one variant.")
    priced, spending = None if prices is None else Prices.of(prices), Spending(cache, max_cost, max_tokens)
    asked = None if probes is None else read_probes(probes)
    loaded = load_transcripts(*transcripts)
    warnings = [warning for each in loaded for warning in each.warnings]
    if asked:
        asked, left_out = placed(asked, loaded)
        warnings += left_out
    probe_models = [spending.model(model) for model in (reader or judge, judge) if model]
    replayer = _Replayer(list(map(Recording, loaded)), retrieval_model, spending)
    run_blocking(replayer.play(setups | controls, probe_models, on_progress))

    examiners = {each.name: Examiner(each, wanted, own_metrics) for each in replayer.recordings}
    met = {fact for examiner in examiners.values() for fact in examiner.facts}
    warnings += [
        f"The fact {fact!r} was in no request, even without compression." for fact in wanted if fact not in met
    ]
    checks = {
        (name, run): list(examiners[run].examine(name, replayed.requests))
        for name, runs in replayer.replays.items()
        for run, replayed in runs.items()
    }
    if asked:  # Last, so that nothing is paid for before a mistake elsewhere has shown.
        graded, problems = run_blocking(
            judge_probes(asked, replayer.replays, probe_models[0], probe_models[1], spending)
        )
        for check in graded:
            checks[check.variant, check.run].append(check)
        warnings += problems

    rows = {name: replayer.total(name, checks, priced) for name in replayer.replays}
    control_rows = [dataclasses.replace(rows[name], standing="control") for name in controls]
    results = [conclusions.with_flags(rows[name], control_rows) for name in setups if name in rows]
    flagged = conclusions.flagged_for_all(results)
    deciding = conclusions.deciding(results, flagged)
    ranked_on = deciding or [measure for measure in conclusions.measures_of(results) if measure in DIAGNOSTICS]
    results = conclusions.with_standings(results, control_rows, ranked_on)
    best = conclusions.best_of(results, control_rows, deciding)
    summariser = as_model(retrieval_model).name if retrieval_model else None
    as_ledger = [row.variant for row in results if replayer.runs_as_ledger(setups[row.variant])]
    return Comparison(
        window=max(setup.window for setup in setups.values()),
        results=results,
        controls=control_rows,
        flagged=flagged,
        ranked_on=ranked_on,
        best=best.variant if best else None,
        best_code=code_for(setups[best.variant].strategy, best.variant, summariser) if best else None,
        skipped=replayer.skipped,
        repairs={each.name: dict(each.repairs) for each in loaded if each.repairs},
        notes=[f"Run as Ledger, with no real retrieval model for Briefing: {', '.join(as_ledger)}"] * bool(as_ledger),
        warnings=[*warnings, *spending.warnings],
        spent=spending.spent,
    )


def _setups(
    variants: Variants | None, window: int | None, sweep: Mapping[str, Iterable[Any]]
) -> tuple[dict[str, Setup], dict[str, Setup]]:
    """Those of the variants, and those of the controls at each of their windows."""
    # In a sweep, "default" would only repeat each of the Ledger's rows.
    usual = [name for name in (*MODEL_FREE, *USUALLY_WRITTEN_BY_A_MODEL) if not (sweep and name == "default")]
    setups = swept(named_strategies(usual if variants is None else variants), window, sweep)
    for setup in setups.values():
        setup.strategy.validate()
    windows = list(dict.fromkeys(setup.window for setup in setups.values()))
    controls = swept(CONTROLS, window, {WINDOW: windows} if WINDOW in sweep and windows else {})
    return setups, {f"{name} (control)" if name in setups else name: setup for name, setup in controls.items()}


class _NoModel(Model):
    """Stands in where no retrieval model was given, so that a variant which needs one is skipped."""

    writes_summaries = False

    async def prepare(self) -> None:
        raise ModelNeeded(_NEEDS_A_MODEL)


class _Replayer:
    """Replays each recording through each variant."""

    def __init__(self, recordings: list[Recording], model: Model | str | None, spending: Spending) -> None:
        self.recordings, self._model, self._spending = recordings, model, spending
        self.replays: dict[str, dict[str, Replayed]] = {}
        """By variant, and then by run."""
        self.skipped: dict[str, str] = {}
        self._baselines: dict[str, float] = {}
        self._played: dict[tuple[Setup, str], Replayed] = {}

    async def play(
        self, setups: dict[str, Setup], probe_models: Iterable[Model], on_progress: Callable[[int, int], None] | None
    ) -> None:
        # A missing key should stop everything now, and not show up as a column of fallbacks.
        for model in probe_models:
            await model.prepare()
        for name, setup in setups.items():
            await self._check_models(name, setup)
        self.replays = {name: {} for name in setups if name not in self.skipped}
        work = [(name, recording) for recording in self.recordings for name in self.replays]
        plain = Setup(UNCOMPRESSED, next(iter(setups.values())).window)
        self._baselines = {each.name: (await self._replay(plain, each)).cost for each in self.recordings}
        self._announce(setups.values())
        with progress_bar("Replaying", 0 if on_progress else len(work)) as advance:
            for done, (name, recording) in enumerate(work, 1):
                try:
                    if name not in self.skipped:
                        self.replays[name][recording.name] = await self._replay(setups[name], recording)
                except ModelNeeded:
                    self.skipped[name] = _NEEDS_A_MODEL
                    del self.replays[name]
                on_progress(done, len(work)) if on_progress else advance()

    def total(self, name: str, checks: Mapping[tuple[str, str], list[Check]], prices: Prices | None) -> Row:
        runs = self.replays[name].items()
        rows = [scored(row_of(name, each, self._baselines[run], prices), checks[name, run]) for run, each in runs]
        return total_of(rows, sum(self._baselines.values()))

    def _announce(self, setups: Iterable[Setup]) -> None:
        """A summariser reads every message about once, and what it wrote before."""
        nodes = [node for setup in setups for node in compress_nodes(setup.strategy).values()]
        asking = [node for node in nodes if getattr(node.compression_strategy, "needs_model", False)]
        if count := sum(self._side_model(node.retrieval_model).writes_summaries for node in asking):
            read = count * sum(total_tokens(each.transcript.messages) for each in self.recordings)
            tell(f"Summaries for {counted(count, 'variant')}: expect up to about {2 * read:,} tokens, less any cached.")

    def runs_as_ledger(self, setup: Setup) -> bool:
        return any(
            not getattr(node.compression_strategy, "any_model", True)
            and not self._side_model(node.retrieval_model).writes_summaries
            for node in compress_nodes(setup.strategy).values()
        )

    async def _check_models(self, name: str, setup: Setup) -> None:
        for node in compress_nodes(setup.strategy).values():
            can_do_without = not (self._model or getattr(node.compression_strategy, "any_model", True))
            if getattr(node.compression_strategy, "needs_model", False) and not can_do_without:
                try:
                    await self._side_model(node.retrieval_model).prepare()
                except ModelNeeded:
                    self.skipped[name] = _NEEDS_A_MODEL

    async def _replay(self, setup: Setup, recording: Recording) -> Replayed:
        if (setup, recording.name) not in self._played:
            self._played[setup, recording.name] = await replay(
                recording, setup.strategy, setup.window, self._side_model
            )
        return self._played[setup, recording.name]

    def _side_model(self, asked: Model | str | None) -> Model:
        return self._spending.model(model) if (model := asked or self._model) else _NoModel("none")
