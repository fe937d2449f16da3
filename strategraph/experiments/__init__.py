"""Compare strategies on recorded runs, and confirm the result live."""

from strategraph.experiments.comparing import compare
from strategraph.experiments.comparison import Comparison
from strategraph.experiments.live.continuing import next_action_agreement
from strategraph.experiments.live.experiment import Experiment
from strategraph.experiments.live.results import ExperimentResults
from strategraph.experiments.probes.probe import Probe
from strategraph.experiments.probes.writing import write_probes
from strategraph.transcripts.parsing import TranscriptError
from strategraph.transcripts.sources import load_transcripts
from strategraph.transcripts.transcript import Transcript, Turn

__all__ = [
    "Comparison",
    "Experiment",
    "ExperimentResults",
    "Probe",
    "Transcript",
    "TranscriptError",
    "Turn",
    "compare",
    "load_transcripts",
    "next_action_agreement",
    "write_probes",
]
