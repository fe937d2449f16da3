"""A run's own objects, saved with each step and each finished tool."""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

from strategraph.errors import ConfigurationError, NodeError, SessionError
from strategraph.log.events import Data
from strategraph.log.scope import state_path, stored_key
from strategraph.log.session import Session

if TYPE_CHECKING:
    import pydantic

T = TypeVar("T")


class State:
    def __init__(self, session: Session, path: str) -> None:
        self._session = session
        self._path = state_path(path)
        self.objects: dict[type, Any] = {}
        self.branches: list[Any] = []
        """The `BranchState` of each branch that is running."""
        self.last_seen: dict[type, Any] = {}
        """As JSON, the objects that those have asked for, as of the last change that one noted."""

    def get(self, kind: type[T]) -> T:
        if kind not in self.objects:
            if any(other.__qualname__ == kind.__qualname__ for other in self.objects):
                raise ConfigurationError(f"Two classes of state are named {kind.__qualname__}. Rename one.")
            self.objects.setdefault(kind, self._load(kind))  # Tools in two threads must get the same one.
        found: T = self.objects[kind]
        return found

    def take_back(self) -> None:
        self.objects.clear()

    def changes(self) -> dict[str, Data | None]:
        """What to save. It leaves out what branches have changed in steps that are still under way."""
        saved, changes = self._session.scratch.at(self._path), dict[str, Data | None]()
        for kind, each in list(self.objects.items()):
            value = to_json(kind, each)
            for branch in self.branches:
                value = branch.without_changes(kind, value)
            if saved.get(kind.__qualname__) != {"value": value}:
                changes[stored_key(self._path, kind.__qualname__)] = {"value": value}
        return changes

    def _load(self, kind: type) -> Any:
        _adapter(kind)  # It refuses a class that cannot be stored.
        saved = self._session.scratch.at(self._path).get(kind.__qualname__)
        try:
            if saved is None:
                return kind()
            return from_json(kind, saved["value"])
        except (TypeError, ValueError) as error:
            if saved is None:
                raise ConfigurationError(f"Give every field of the state {kind.__name__} a default.") from error
            raise SessionError(
                f"The saved state no longer fits {kind.__name__}. Resume with the class as it was."
            ) from error


@functools.lru_cache(maxsize=256)
def _adapter(kind: type) -> "pydantic.TypeAdapter[Any]":
    import pydantic

    try:
        return pydantic.TypeAdapter(kind)
    except pydantic.PydanticUserError:
        raise ConfigurationError(
            f"State is a dataclass or pydantic model of JSON values, not {kind!r}. Pass anything else as deps=."
        ) from None


def from_json(kind: type, value: Any) -> Any:
    import pydantic_core

    return _adapter(kind).validate_json(pydantic_core.to_json(value), by_alias=False, by_name=True)


def to_json(kind: type, value: Any) -> Any:
    try:
        return _adapter(kind).dump_python(value, mode="json", by_alias=False, round_trip=True, warnings=False)
    except ValueError as error:
        raise NodeError(f"The state {kind.__name__} cannot be stored: {error}. Keep JSON values in it.") from None
