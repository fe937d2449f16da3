"""Compare strategies on recorded runs, and confirm the result live."""

from strategraph.experiments.comparing import compare
from strategraph.experiments.comparison import Comparison
from strategraph.experiments.live.experiment import Experiment
from strategraph.experiments.live.results import ExperimentResults
from strategraph.experiments.transcripts.parsing import TranscriptError
from strategraph.experiments.transcripts.sources import load_transcripts
from strategraph.experiments.transcripts.transcript import Transcript

__all__ = [
    "Comparison",
    "Experiment",
    "ExperimentResults",
    "Transcript",
    "TranscriptError",
    "compare",
    "load_transcripts",
]
