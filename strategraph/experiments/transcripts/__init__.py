"""Recorded agent runs, read from the formats that agents write. docs/transcripts.md lists them."""

from strategraph.experiments.transcripts.problems import TranscriptError
from strategraph.experiments.transcripts.sources import Source, from_events, load_transcripts
from strategraph.experiments.transcripts.transcript import Transcript

__all__ = ["Source", "Transcript", "TranscriptError", "from_events", "load_transcripts"]
