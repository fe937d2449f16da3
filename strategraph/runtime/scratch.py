"""What a run keeps beside its log only in order to resume, sorted by scope."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from strategraph.runtime.events import Data
from strategraph.runtime.stores.base import Scratch

VALUE_KEY = "value"
"""The entry that holds a scope's value in flight."""
REQUEST_KEY = "request"
"""The one with a task or an answer that waits for a worker. No node has seen it, so it is not in the log."""
_EMPTY: Mapping[str, Data] = MappingProxyType({})


def stored_key(path: str, key: str) -> str:
    return f"{path}|{key}" if path else key


def state_path(path: str) -> str:
    """Where the state of the agent at `path` is. No node's name holds a "/", so no scope is there."""
    return f"{path}//state"


class ScratchArea:
    def __init__(self, stored: Scratch | None = None) -> None:
        self._by_path: dict[str, dict[str, Data]] = {"": {}}
        self.change(stored or {})

    def at(self, path: str) -> Mapping[str, Data]:
        return self._by_path.get(path, _EMPTY)

    def change(self, changes: Scratch) -> None:
        for stored, entry in changes.items():
            path, _, key = stored.rpartition("|")
            if entry is not None:
                self._by_path.setdefault(path, {})[key] = entry
            elif entries := self._by_path.get(path):
                entries.pop(key, None)
                if path and not entries:
                    del self._by_path[path]

    def clearing(self, paths: Iterable[str] | None = None) -> dict[str, Data | None]:
        """The changes that delete the entries at these paths; by default, all."""
        chosen = self._by_path if paths is None else paths
        return {stored_key(path, key): None for path in chosen for key in self.at(path)}
