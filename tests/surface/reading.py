"""The public surface as data: every public name, its parameters and members, and the command line."""

import dataclasses
import enum
import functools
import importlib
import inspect
import re
import tomllib

import typer

from strategraph.cli import app
from tests.support.agents import ROOT

_INNER = "nodes strategies compression memory experiments viz toolkits testing telemetry distributed web"
MODULES = ["strategraph", *(f"strategraph.{name}" for name in _INNER.split())]
# Users get these from the library and never import or construct them. Their members are public all the same.
HANDED_OUT = [
    "strategraph.experiments.live.results.Summary",
    "strategraph.experiments.live.results.Trial",
    "strategraph.experiments.intervals.Difference",
    "strategraph.experiments.measures.Check",
    "strategraph.experiments.rows.Change",
    "strategraph.experiments.rows.Row",
    "strategraph.memory.lifecycle.Tidying",
    "strategraph.stores.passages.Passage",
]
NOT_CONSTRUCTED = {"Comparison", "CompressionContext", "Compressor", "Context", "Entry", "ExperimentResults"}
NOT_CONSTRUCTED |= {
    "AgUiApp",
    "FactType",
    "Failed",
    "Hit",
    "Picture",
    "Turn",
    "RunResult",
    "Edge",
    "Rollback",
    "RunStream",
    "Skill",
    "Tool",
    "Trigger",
}
_FOR_OUR_CI = {"browser-test", "lint"}
ONLY = {"Trigger": {"label"}}


def public_objects():
    """Each public name with its object, and whether calling it is public."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name), name not in NOT_CONSTRUCTED
    for place, _, name in (path.rpartition(".") for path in HANDED_OUT):
        yield f"<{name}>", getattr(importlib.import_module(place), name), False


def members(kind):
    """Methods and properties by name, and None for each field or attribute."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("strategraph.")]
    found = {name: member for base in reversed(ours) for name, member in vars(base).items()}
    for base in ours:
        found |= dict.fromkeys(getattr(base, "__annotations__", ()))
        code = getattr(vars(base).get("__init__"), "__code__", None)
        if code and not dataclasses.is_dataclass(base) and code.co_filename.endswith(".py"):
            found |= dict.fromkeys(re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base.__init__)))
    return {n: m for n, m in found.items() if not n.startswith("_") and n in ONLY.get(kind.__name__, found)}


def has_behaviour(member):
    return callable(member) or isinstance(member, property | classmethod | functools.cached_property)


def read_surface():
    """By name, a list of parameters for what can be called, and otherwise None."""
    surface = {}
    for name, thing, called in public_objects():
        surface[name] = _parameters(thing) if called and (inspect.isclass(thing) or inspect.isroutine(thing)) else None
        for member, value in members(thing).items() if inspect.isclass(thing) else ():
            is_method = has_behaviour(value) and callable(getattr(thing, member)) and not isinstance(value, enum.Enum)
            surface[f"{name}.{member}"] = _parameters(getattr(thing, member)) if is_method else None
        if inspect.isclass(thing):
            bases = (base.__name__ for base in thing.__mro__[1:] if issubclass(base, Exception))
            surface |= {f"{name} is a {base}": None for base in bases}
    extras = (
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"].keys() - _FOR_OUR_CI
    )
    return surface | dict(_commands("$ strategraph", typer.main.get_command(app))) | {f"[{e}]": None for e in extras}


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # It has a built-in's constructor.
        return None
    if function.__name__ == "tool":  # It hands its options on.
        options = list(inspect.signature(importlib.import_module("strategraph.tools.tool").Tool).parameters.values())
        parameters = [next(iter(parameters)), *(option.replace(kind=option.KEYWORD_ONLY) for option in options[1:])]
    spelt = [_spell(each) for each in parameters if each.name != "self" and not each.name.startswith("_")]
    return [*spelt, "async"] if inspect.iscoroutinefunction(function) else spelt


def _spell(parameter):
    """ "name" by position or keyword, "/name" by position only, ":name" by keyword only; "=" before a default."""
    mark = {"POSITIONAL_ONLY": "/", "KEYWORD_ONLY": ":", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    default = parameter.default
    default = default.value if isinstance(default, enum.Enum) else default
    shown = repr(default) if isinstance(default, str | int | float | None) else "..."
    return mark.get(parameter.kind.name, "") + parameter.name + ("" if default is parameter.empty else f"={shown}")


def _commands(path, command):
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)
    spelt = []
    for each in command.params:
        names = (
            [f":{flag}" for flag in (*each.opts, *each.secondary_opts)]
            if each.opts[0].startswith("-")
            else [f"/{each.name}"]
        )
        spelt += [name + ("" if each.required else "=...") for name in names]
    yield path, spelt
