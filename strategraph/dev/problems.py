"""An error as a developer needs it: what went wrong, and at which of their own lines."""

import os
import sysconfig
import traceback
from dataclasses import dataclass
from pathlib import Path

from strategraph._secrets import without_secrets
from strategraph.errors import StrategraphError

_NOT_THE_USERS = (Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve())
_MOST_LINES = 12
_LONGEST_MESSAGE = 4_000


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    function: str
    code: str


@dataclass(frozen=True)
class Problem:
    message: str
    lines: list[Line]
    """The innermost is last."""


def is_the_users(file: str) -> bool:
    """Whether it is neither ours, Python's nor an installed package's."""
    path = Path(file).resolve()
    is_installed = {"site-packages", "dist-packages"} & {*path.parts}
    return path.exists() and not is_installed and not any(map(path.is_relative_to, _NOT_THE_USERS))


def causes(error: BaseException) -> list[BaseException]:
    """From the error itself to the first that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return chain


def problem_of(error: BaseException) -> Problem:
    lines = []
    for each in causes(error):
        frames = traceback.extract_tb(each.__traceback__)
        found = [(frame.filename, frame.lineno, frame.name, frame.line) for frame in frames]
        found += [(each.filename or "<", each.lineno, "", each.text)] if isinstance(each, SyntaxError) else []
        lines += [
            Line(short_path(file), number or 1, function, (code or "").strip())
            for file, number, function, code in found
            if is_the_users(file)
        ]
    return Problem(without_secrets(_message(error)[:_LONGEST_MESSAGE]), lines[-_MOST_LINES:])


def short_path(file: str) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file


def _message(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"SystemExit: the code called sys.exit({'' if error.code is None else repr(error.code)})."
    if isinstance(error, StrategraphError):
        return str(error)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
