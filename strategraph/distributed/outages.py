"""Waiting for a store that is away."""

import tenacity

from strategraph.errors import StoreError
from strategraph.stores.rows import UNSTORABLE

_OUTAGE_SECONDS = 300


def is_outage(error: BaseException) -> bool:
    """Not a value that the store will never take."""
    return isinstance(error, StoreError) and not isinstance(error.__cause__, UNSTORABLE)


def patiently() -> tenacity.AsyncRetrying:
    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage),
        wait=tenacity.wait_random_exponential(0.2, max=5),
        stop=tenacity.stop_after_delay(_OUTAGE_SECONDS),
        reraise=True,
    )
