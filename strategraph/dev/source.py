"""The user's agent, made anew whenever one of their files is saved."""

import asyncio
import contextlib
import dataclasses
import importlib.util
import linecache
import re
import sys
import time
import traceback
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from types import ModuleType

import watchfiles

from strategraph._threads import in_thread
from strategraph.agent import Agent
from strategraph.dev.problems import Line, Problem, causes, is_the_users, problem_of, short_path
from strategraph.errors import ConfigurationError, GraphError
from strategraph.graph.strategy import Strategy
from strategraph.log.events import Data
from strategraph.viz import graphviz
from strategraph.viz.drawing import Picture, diff, draw, view_of


class Source:
    """Holds the last agent that loaded, always on the store of the first.

    Args:
        target: What the user named, such as "my_agent.py:agent".
        load: Imports it, and gives the agent.
    """

    def __init__(self, target: str, load: Callable[[], Agent]) -> None:
        self._target, self._load = target, load
        self._is_theirs = dict.fromkeys(sys.modules, False)
        self._stamps: dict[Path, object] = {}
        try:
            self.agent = load().replace(record_values=True)
        except SystemExit as error:
            raise ConfigurationError(
                f'Loading {target} called sys.exit. Put that under `if __name__ == "__main__":`.'
            ) from error
        self._note_files()
        self.shown: Data = {"target": target, "version": 0, **_described(self.agent)}
        """For the page. It is replaced, never changed."""

    async def watch(self, stop: asyncio.Event) -> None:
        loading: asyncio.Task[None] | None = None
        async for saved in self._saves(stop):
            self._note_files()
            stamps = {file: _stamp(file) for file in self._stamps}
            # After a failure, a file that was missing may be the cure.
            if stamps != self._stamps or ("problem" in self.shown and any(file.endswith(".py") for file in saved)):
                if loading:
                    loading.cancel()  # It may never end.
                self._stamps, loading = stamps, asyncio.create_task(self._reload())

    async def _saves(self, stop: asyncio.Event) -> AsyncIterator[list[str]]:
        """Folders are watched and not files, since many editors save by renaming a new file over the old.

        It also gives an empty list now and then, for what is imported late or was saved between two watches.
        """
        while not stop.is_set():
            folders = self._folders()
            watching = watchfiles.awatch(
                *folders, recursive=False, stop_event=stop, debounce=300, rust_timeout=500, yield_on_timeout=True
            )
            try:
                async with contextlib.aclosing(watching):
                    async for changes in watching:
                        yield [file for _, file in changes]
                        if self._folders() != folders:
                            break
            except OSError:  # A folder has gone, or the system has no watches left.
                await asyncio.sleep(0.5)
                yield []

    async def _reload(self) -> None:
        self.shown = self.shown | {"loading": True}
        last_good = self._forget_modules()
        loaded = await in_thread(self._attempt)
        self._note_files()
        shown = {key: value for key, value in self.shown.items() if key not in ("loading", "problem", "invalid")}
        shown |= {"version": shown["version"] + 1, "time": time.time()}
        if isinstance(loaded, Agent):
            try:
                change = diff(self.agent, loaded)
                self.shown = shown | _described(loaded) | {"changes": change.changes, "diff": _drawn(change)}
                self.agent = loaded
                return
            except Exception as error:  # To describe a node is to run its `spec`.
                loaded = error
        problem = self._problem(loaded)
        self._note_files(*(line.file for line in problem.lines))
        self._forget_modules()
        sys.modules.update(last_good)  # The last good agent may yet import them.
        if invalid := _invalid_graph(loaded):
            with contextlib.suppress(Exception):  # The problem is told all the same.
                shown["invalid"] = _drawn(draw(invalid))
        self.shown = shown | {"problem": dataclasses.asdict(problem)}

    def _attempt(self) -> Agent | BaseException:
        try:
            return self._load().replace(record_values=True, store=self.agent.store)
        except BaseException as error:  # Even sys.exit is only a mistake in the file.
            return error

    def _problem(self, error: BaseException) -> Problem:
        # Without our wrapping, which only repeats the place.
        is_wrapped = isinstance(error, ConfigurationError) and str(error).startswith(("Loading ", "Calling "))
        problem = problem_of(error.__cause__ or error if is_wrapped else error)
        return problem if problem.lines else Problem(problem.message, self._definition())

    def _definition(self) -> list[Line]:
        """Where the target is named. A bare strategy is found to be invalid only after its file has run."""
        place, _, name = self._target.rpartition(":")
        file = place if place.endswith(".py") else getattr(sys.modules.get(place), "__file__", None) or ""
        lines = enumerate(linecache.getlines(file := str(Path(file).expanduser().resolve())), 1)
        pattern = re.compile(rf"(def )?{re.escape(name)} *[(:=]")
        return [Line(short_path(file), n, "", code.strip()) for n, code in lines if pattern.match(code)][-1:]

    def _modules(self) -> dict[str, ModuleType]:
        modules = sys.modules.copy()
        for name in modules.keys() - self._is_theirs.keys():
            own = getattr(modules[name], "__dict__", {})
            places = [own["__file__"]] if own.get("__file__") else list(own.get("__path__", ()))
            is_source = all(place.endswith(".py") or Path(place).is_dir() for place in places)
            self._is_theirs[name] = bool(places) and is_source and all(map(is_the_users, places))
        return {name: module for name, module in modules.items() if self._is_theirs[name]}

    def _note_files(self, *more: str) -> None:
        for file in (*more, *(getattr(module, "__file__", None) for module in self._modules().values())):
            if file and (path := Path(file).absolute()) not in self._stamps:
                self._stamps[path] = _stamp(path)

    def _folders(self) -> set[Path]:
        return {folder for file in self._stamps if (folder := file.resolve().parent).is_dir()} or {Path.cwd()}

    def _forget_modules(self) -> dict[str, ModuleType]:
        modules = self._modules()
        for name in modules:
            sys.modules.pop(name, None)
        # Bytecode passes for fresh if its source has the same size and was saved in the same second.
        for file in self._stamps:
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        importlib.invalidate_caches()
        linecache.clearcache()
        return modules


def _stamp(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _invalid_graph(error: BaseException) -> Strategy | None:
    """The strategy that an `Agent` refused. The user's file did not get far enough to hand it over."""
    for each in causes(error):
        for frame, _ in traceback.walk_tb(each.__traceback__) if isinstance(each, GraphError) else ():
            if frame.f_code is Agent.__init__.__code__ and isinstance(found := frame.f_locals["strategy"], Strategy):
                return found
    return None


def _described(agent: Agent) -> Data:
    strategy = agent.strategy
    return {"model": agent.model.name, "compresses": bool(strategy.find("compress")), "graph": _drawn(draw(agent))}


def _drawn(picture: Picture) -> Data:
    return {"picture": view_of(picture)} if graphviz.is_installed() else {"text": str(picture)}
