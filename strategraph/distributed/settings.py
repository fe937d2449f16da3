"""Checks that a client and a worker share, made before Temporal's SDK is imported."""

import importlib.util
import os

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.log.store import Store
from strategraph.stores.memory import MemoryStore
from strategraph.stores.opening import open_store

DEFAULT_QUEUE = "strategraph"


def shared_store(where: Store | str | os.PathLike[str] | None) -> Store:
    store = open_store(where)
    if isinstance(store, MemoryStore):
        raise ConfigurationError(
            "Workers and clients cannot share a store that is in memory. Give store= or --store a postgresql:// URL, "
            "or on one machine the path of a SQLite file."
        )
    return store


def check_temporal(task_queue: str) -> None:
    if not isinstance(task_queue, str) or not task_queue.strip():
        raise ConfigurationError(f"A task queue's name is text that is not empty, not {task_queue!r:.80}.")
    if importlib.util.find_spec("temporalio") is None:
        raise ConfigurationError(needs_extra("Workers and clients need", "temporal"))
