"""From a file, or the runs that were found in one, to transcripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from strategraph._text import counted, well_formed
from strategraph.transcripts import pictures, reading
from strategraph.transcripts.formats import Found, find_runs
from strategraph.transcripts.parsing import NoReply, Problem, at, described
from strategraph.transcripts.repair import repaired
from strategraph.transcripts.transcript import Transcript


def load_file(path: Path, in_folder: bool = False) -> list[Transcript]:
    """In a folder, a run with no reply does not cost the file its other runs."""
    entries, warnings = reading.read_file(path)
    found = find_runs(entries)
    transcripts = finished(found, well_formed(path.name), path, skip_silent=in_folder)
    if not transcripts:
        raise NoReply
    if silent := len(found) - len(transcripts):
        warnings.append(Problem(f"passed over {counted(silent, 'run')} with no reply from the model"))
    return with_warnings(transcripts, [described(warning, str(path)) for warning in warnings])


def finished(found: Found, name: str, file: Path | None = None, skip_silent: bool = False) -> list[Transcript]:
    transcripts = []
    for number, (place, run) in enumerate(found, 1):
        if skip_silent and not run.has_reply:
            continue
        if run.format == "atif":
            pictures.attach(run, file)
        with at(place):
            messages = repaired(run.messages, run.repairs)
        label = f"{name}#{number}" if len(found) > 1 else name
        transcripts.append(Transcript(label, run.format, messages, tuple(run.tools.values()), dict(run.repairs)))
    return transcripts


def with_warnings(transcripts: list[Transcript], warnings: Sequence[str]) -> list[Transcript]:
    """They go with the last run, so that each is shown once."""
    *others, last = transcripts
    return [*others, replace(last, warnings=(*last.warnings, *warnings))]
