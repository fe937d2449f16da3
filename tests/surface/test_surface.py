"""The promise that a program keeps working. To record what you added: python -m tests.surface.test_surface"""

import inspect
import json
import sys
from pathlib import Path

import pytest

from tests.surface.breaks import breaks
from tests.surface.reading import has_behaviour, members, public_objects, read_surface

PINNED = Path(__file__).with_name("surface.json")


def test_nothing_public_has_broken_and_all_that_is_public_was_meant_to_be():
    pinned, now = json.loads(PINNED.read_text()), read_surface()
    assert list(breaks(pinned, now)) == []
    assert now == pinned, "The surface has grown. Make that private, or record it: it can never be taken back."


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (["a", "b=1"], ["a", "b=1", "c=2", ":d=3"], False),
        ([":a"], ["a=1"], False),
        (["a", "b"], ["b", "a"], True),
        (["a"], ["renamed"], True),
        (["a"], [":a"], True),
        (["a=1"], ["a"], True),
        (["a=1"], ["a=2"], True),
        (["a"], ["a", ":b"], True),
        (["a"], ["a", "async"], True),
        (["a", "**more"], ["a"], True),
        ([":--flag=..."], [], True),
    ],
)
def test_the_check_knows_a_break(old, new, broken):
    assert bool(list(breaks({"f": old}, {"f": new}))) == broken
    assert list(breaks({"f": old}, {})) == ["f is gone"]


def test_every_public_name_has_a_docstring():
    def documented(thing):
        # A dataclass without one is given its signature.
        return thing.__doc__ and not thing.__doc__.startswith(f"{getattr(thing, '__name__', '')}(")

    bare = []
    for name, thing, _ in public_objects():
        if inspect.isclass(thing) or inspect.isroutine(thing):
            bare += [name] * (not documented(thing))
        for member, value in members(thing).items() if inspect.isclass(thing) else ():
            bare += [f"{name}.{member}"] * (has_behaviour(value) and not inspect.getdoc(getattr(thing, member)))
    assert bare == []


if __name__ == "__main__":
    surface = read_surface()
    if problems := list(breaks(json.loads(PINNED.read_text()) if PINNED.exists() else {}, surface)):
        sys.exit("This would break programs:\n" + "\n".join(problems))
    lines = (f" {json.dumps(name)}: {json.dumps(surface[name])}" for name in sorted(surface))
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
