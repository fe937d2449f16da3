"""What is wrong with a file, and where."""

from collections.abc import Iterator
from contextlib import contextmanager

from strategraph._text import printable
from strategraph.errors import StrategraphError


class TranscriptError(StrategraphError, ValueError):
    """A transcript could not be read or written. The message names the file, the place and the cause."""


class Problem(Exception):
    """A cause that gathers its place, such as "line 3, message 7", as it rises."""

    def __init__(self, cause: str, *places: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.places = list(places)


class NotATranscript(Problem):
    """Something else altogether, rather than a damaged transcript. In a folder it is passed over."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        problem.places.insert(0, place)
        raise


@contextmanager
def reported(source: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise TranscriptError(described(problem, source)) from None


def described(problem: Problem, source: str) -> str:
    place = ", ".join(filter(None, [source, *problem.places]))
    return printable(f"{place}: {problem.cause}.")
