"""Refusing a wrong setting, or the use of an extra that is not installed."""

from strategraph.errors import ConfigurationError


def check_positive(**settings: float | None) -> None:
    """Refuse a setting that is neither None nor a number above zero."""
    for name, value in settings.items():
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value > 0):
            raise ConfigurationError(f"{name} must be a number above zero, not {value!r}.")


def check_count(minimum: int = 0, /, **settings: int) -> None:
    """Refuse a setting that is not a whole number of at least `minimum`."""
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
            raise ConfigurationError(f"{name} must be a whole number, {minimum} or more, not {value!r}.")


def needs_extra(what: str, extra: str) -> str:
    return f'{what} the {extra} extra: run `pip install ".[{extra}]"` in a clone, or use `uv run --extra {extra}`.'
