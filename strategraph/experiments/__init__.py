"""Compare strategies on recorded runs, and confirm the result live."""

from strategraph.experiments.comparing import compare
from strategraph.experiments.comparison import Comparison
from strategraph.experiments.live import Experiment, ExperimentResults
from strategraph.experiments.transcripts import Transcript, TranscriptError, load_transcripts

__all__ = [
    "Comparison",
    "Experiment",
    "ExperimentResults",
    "Transcript",
    "TranscriptError",
    "compare",
    "load_transcripts",
]
