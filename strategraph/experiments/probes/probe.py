"""A probe, and the file that holds them."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from strategraph._files import NotTextError, text_of
from strategraph._text import counted, one_line
from strategraph.errors import ConfigurationError
from strategraph.transcripts.transcript import Transcript

_Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
_LARGEST_FILE = 20_000_000
_SUFFIXES = re.compile(r"(?i)(\.(traj|jsonl?|ndjson))+(?=(#\d+)?( \(\d+\))?$)")
_FORMAT = 'Probes are a JSON list of objects with "run", "turn", "kind", "question" and "answer".'


@dataclasses.dataclass(frozen=True)
class Probe:
    """A question about a recorded run, and its answer.

    Attributes:
        run: The run's name, with or without its file's endings.
        turn: The reply, counted from 0, whose request is examined.
        kind: Scores are also given by this, such as "change", "finding", "dead-end" or "status".
        evidence_turn: The turn that showed the answer.
        evidence: Literal strings that give it. Neither the reader nor the judge sees them.
    """

    __pydantic_config__ = pydantic.ConfigDict(coerce_numbers_to_str=True, revalidate_instances="always")

    run: _Text
    turn: Annotated[int, pydantic.Field(ge=0)]
    kind: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1, to_lower=True)]
    question: _Text
    answer: _Text
    evidence_turn: int | None = None
    evidence: tuple[str, ...] = ()


Probes = str | os.PathLike[str] | Iterable[Probe | dict[str, Any]]


def read_probes(source: Probes) -> list[Probe]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "probes="
    try:
        given = _parsed(Path(name).expanduser()) if isinstance(source, str | os.PathLike) else source
        probes = pydantic.TypeAdapter(list[Probe]).validate_python(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = [f"probe {at + 1}" if isinstance(at, int) else repr(at) for at in first["loc"][:2]]
        raise ConfigurationError(f"{', '.join([name, *place])}: {first['msg']}. {_FORMAT}") from None
    if not probes:
        raise ConfigurationError(f"{name} has no probes. `strategraph probes` writes some.")
    return probes


def as_json(probes: Iterable[Probe]) -> str:
    return json.dumps(list(map(dataclasses.asdict, probes)), indent=1, ensure_ascii=False) + "\n"


def short_name(run: str) -> str:
    return _SUFFIXES.sub("", run)


def placed(probes: Sequence[Probe], runs: Sequence[Transcript]) -> tuple[list[Probe], list[str]]:
    """The probes of these runs, each with its run's whole name, and a warning of any others."""
    by_name = {run.name: [run] for run in runs}
    for run in runs:
        if short_name(run.name) not in {each.name for each in runs}:
            by_name.setdefault(short_name(run.name), []).append(run)
    found, others = [], []
    for probe in probes:
        if probe.run not in by_name:
            others.append(probe.run)
            continue
        run, *rivals = by_name[probe.run]
        if rivals:
            raise ConfigurationError(f"A probe's run {probe.run!r} could be {run.name} or {rivals[0].name}. Say which.")
        if probe.turn >= run.turns:
            raise ConfigurationError(
                f"A probe is at turn {probe.turn} of {run.name}, which has the turns 0 to {run.turns - 1}. "
                "Check that the probes were written for this file."
            )
        found.append(dataclasses.replace(probe, run=run.name))
    missing = one_line(", ".join(dict.fromkeys(others)), 200)
    if not found:
        raise ConfigurationError(
            f"No probe is about these runs, such as {runs[0].name}. Give the transcripts that they name: {missing}."
        )
    return found, [f"Left out {counted(len(others), 'probe')} on runs that were not given: {missing}."] * bool(others)


def _parsed(path: Path) -> Any:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ConfigurationError(f"{path} is above the limit of 20 MB for probes. Split it.")
        return json.loads(text_of(path.read_bytes()))
    except OSError as error:
        raise ConfigurationError(f"Cannot read the probes in {path}: {error.strerror}.") from error
    except NotTextError as error:
        raise ConfigurationError(f"{path} {error}. {_FORMAT}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path} is not JSON: {error}. {_FORMAT}") from None
