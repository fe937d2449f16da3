"""structlog, without its habit of printing to standard output when nobody has configured it."""

import logging
from typing import Any

import structlog

_standard = logging.getLogger("strategraph")


def get_logger(silent: bool = False, **fields: Any) -> Any:
    """The application's structlog logger, or else one that feeds the standard `logging` module."""
    if silent:
        return structlog.wrap_logger(structlog.ReturnLogger(), [])
    if structlog.is_configured():
        return structlog.get_logger("strategraph").bind(**fields)
    render = structlog.processors.LogfmtRenderer(key_order=["event"])
    return structlog.wrap_logger(
        _standard, [structlog.stdlib.filter_by_level, render], structlog.stdlib.BoundLogger, **fields
    )


def listening(level: int) -> bool:
    """False if a line of this level would surely be dropped, so that hot paths can skip it."""
    return structlog.is_configured() or _standard.isEnabledFor(level)
