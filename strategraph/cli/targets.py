"""Finding what an argument names: a prebuilt, file.py:name or module:name; a store; a session."""

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from strategraph import strategies
from strategraph._callables import accepts
from strategraph._text import closest, did_you_mean
from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli.output import prints_to_stderr
from strategraph.errors import ConfigurationError, SessionError, StoreError
from strategraph.graph.strategy import Strategy
from strategraph.log.session import Session
from strategraph.log.store import Store
from strategraph.stores.opening import open_store

DEFAULT_STORE = Path(".strategraph", "sessions.db")


def load_strategy(target: str) -> Strategy:
    found = load_graph(target)
    return found.strategy if isinstance(found, Agent) else found


@prints_to_stderr()
def load_graph(target: str) -> Strategy | Agent:
    """The target may be a Strategy, an Agent, or a function that returns either."""
    found = load_object(target)
    if callable(found) and accepts(found, 0):
        try:
            found = found()
        except Exception as error:
            raise _failure(f"Calling {target}", error) from error
    if not isinstance(found, Strategy | Agent):
        raise ConfigurationError(
            f"{target} gives a {type(found).__name__}. Name a Strategy, an Agent, or a function "
            "without arguments that returns one."
        )
    return found


def load_object(target: str) -> Any:
    if target in strategies.__all__:
        return getattr(strategies, target)
    place, _, name = target.rpartition(":")
    if target.endswith(".py"):
        raise ConfigurationError(f"Say which name in the file to use: {target}:name.")
    if not place:
        hint = did_you_mean(target, strategies.__all__)
        raise ConfigurationError(f"There is no prebuilt {target!r}. {hint} Or write file.py:name.")
    module = _import(place)
    if not hasattr(module, name):
        hint = did_you_mean(name, (known for known in vars(module) if not known.startswith("_")))
        raise ConfigurationError(f"{place} has no {name!r}. {hint}")
    return getattr(module, name)


def store_for_writing(where: str | None) -> Store:
    if where is None:
        try:
            DEFAULT_STORE.parent.mkdir(mode=0o700, exist_ok=True)
            if not (ignore := DEFAULT_STORE.with_name(".gitignore")).exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise StoreError(
                f"Cannot keep sessions in {DEFAULT_STORE.parent} ({error.strerror}). Pass --store PATH or --no-store."
            ) from error
    return open_store(where or DEFAULT_STORE)


def existing_store(where: str | None) -> Store:
    if where is None and not DEFAULT_STORE.exists():
        raise SessionError("No sessions are stored in this folder. Go to where they were run, or pass --store PATH.")
    return open_store(where or DEFAULT_STORE, create=False)


def load_session(store: Store, name: str) -> Session:
    check_exists(store, name)
    return run_blocking(Session(name, store).refreshed())


def check_exists(store: Store, name: str) -> None:
    if not run_blocking(store.read(name, limit=1)):
        known = [event.session for event in run_blocking(store.last_events())]
        hint = did_you_mean(name, known)
        raise SessionError(
            f"There is no session {name!r}. {hint if closest(name, known) else 'See `strategraph sessions list`.'}"
        )


def _import(place: str) -> ModuleType:
    path = Path(place).expanduser()
    if place.endswith(".py") and not path.is_file():
        raise ConfigurationError(f"There is no file {place}. Check the path.")
    # As when Python runs the file, it can import its neighbours.
    if (folder := str(path.resolve().parent) if place.endswith(".py") else os.getcwd()) not in sys.path:
        sys.path.append(folder)
    try:
        return _run_file(path.resolve()) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:
        raise _failure(f"Loading {place}", error) from error


def _run_file(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _failure(doing: str, error: Exception) -> ConfigurationError:
    ours = str(Path(__file__).parent.parent)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<"))]
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return ConfigurationError(f"{doing} failed{where}: {type(error).__name__}: {error}")
