"""Reading folders of skills in the Agent Skills format (agentskills.io)."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from strategraph._files import text_of
from strategraph._text import one_line, well_formed
from strategraph.errors import ConfigurationError, ToolError
from strategraph.toolkits.secret_files import Allowed, has_secret_name
from strategraph.toolkits.workspace import Workspace, is_tools_folder

_DEEPEST = 4
_LONGEST_NAME = 64
_FRONT_MATTER = re.compile(r"\s*---[^\S\n]*(?P<fields>\n.*?)^---[^\S\n]*$(?P<body>.*)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^(?P<key>[\w-]+):(?P<value>(?=[ \t\n]).*(?:\n+[ \t].*)*)", re.MULTILINE)
_EXAMPLE = 'Begin it with the four lines "---", "name: my-skill", "description: When to use it." and "---".'


@dataclass(frozen=True)
class Skill:
    """One skill, from `read_skills`. `file` is its SKILL.md, and `body` the instructions after the front matter."""

    name: str
    description: str
    body: str = field(repr=False)
    file: Path
    _workspace: Workspace = field(repr=False, compare=False)

    def read(self, path: str) -> str:
        """A text file in its folder, or the paths of the files under a folder there. Raises `ToolError`."""
        try:
            if (place := self._workspace.locate(path)).is_dir():
                return "\n".join(well_formed(file.relative_to(self._workspace.root).as_posix()) for file in _in(place))
            return text_of(self._workspace.read(path))
        except ToolError as error:
            raise ToolError(str(error).replace("working folder", "skill's folder")) from None


def read_skills(*folders: str | os.PathLike[str], allow_secrets: Allowed = ()) -> dict[str, Skill]:
    """The skills that a model may load, by name. A `ConfigurationError` names every SKILL.md that is broken.

    It accepts more than the specification does: a name that is not the folder's, a description of over 1,024
    characters, an unquoted colon, and encodings such as UTF-16. As in any YAML, " #" starts a comment outside quotes.
    A skill with `disable-model-invocation: true` is left out. Other fields are ignored.

    Args:
        *folders: Each holds skills, up to four levels down, or is one.
        allow_secrets: Paths or globs, from a skill's folder, of files of secrets that may be read.
    """
    skills: dict[str, Skill] = {}
    problems = []
    # A skill is often linked into several folders, and is still one skill.
    for file in {file.parent.resolve(): file for folder in folders for file in _skill_files(folder)}.values():
        workspace = Workspace(file.parent, allow_secrets)
        try:
            skill = _skill_in(file, workspace)
        except (ValueError, ToolError) as error:
            problems.append(f"{file}: {error}")
            continue
        if skill and (first := skills.setdefault(skill.name, skill)) is not skill:
            problems.append(f"{file}: the name {skill.name!r} is also that of {first.file}. Rename or remove one.")
    if problems:
        raise ConfigurationError("\n".join(problems))
    return dict(sorted(skills.items()))


def _skill_files(folder: str | os.PathLike[str]) -> list[Path]:
    if not isinstance(folder, str | os.PathLike):
        raise ConfigurationError(f'Give each folder of skills as a path, as in ("skills", "more"), not {folder!r}.')
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    if not root.is_dir():
        raise ConfigurationError(f"{root} is not a folder. Give the folder that holds your skills' folders.")
    if not (files := list(_search(root, _DEEPEST))):
        raise ConfigurationError(f"{root} has no skill. Put each in a folder there, as in my-skill/SKILL.md.")
    return files


def _search(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigurationError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    if own := next((each for each in entries if each.name.lower() == "skill.md"), None):
        yield own
    elif depth:
        for each in entries:
            if os.path.isdir(each) and not each.name.startswith(".") and not is_tools_folder(each):
                yield from _search(each, depth - 1)


def _in(folder: Path) -> Iterator[Path]:
    """Without hidden files and those of secrets."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(each for each in folders if each[0] != "." and not is_tools_folder(Path(parent, each)))
        files = (Path(parent, name) for name in sorted(names) if name[0] != ".")
        yield from (file for file in files if not has_secret_name(file))


def _skill_in(file: Path, workspace: Workspace) -> Skill | None:
    if not Path(os.path.realpath(file)).is_relative_to(workspace.root):
        raise ValueError("it is a link out of its folder. Link the skill's whole folder instead.")
    text = text_of(workspace.read(file.name))
    if not (parts := _FRONT_MATTER.match(text)):
        if text.lstrip().startswith("---"):
            raise ValueError('its front matter is not closed. Put "---" on a line of its own before and after it.')
        raise ValueError(f"it has no front matter. {_EXAMPLE}")
    # With the lines before it, so that YAML's line numbers are the file's.
    source = "\n" * text.count("\n", 0, parts.start("fields")) + parts["fields"]
    fields = _fields(source.replace("\xa0", " "))  # Text copied from a web page has such spaces.
    if str(fields.get("disable-model-invocation")).lower() == "true":  # Its author wants only a person to start it.
        return None
    name = _text(fields, "name", workspace.root.name)
    if len(name) > _LONGEST_NAME or name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        raise ValueError(
            f"{one_line(name, 80)!r} cannot be a skill's name. Use up to {_LONGEST_NAME} lower-case letters and "
            "digits, with single hyphens between them, as in pdf-forms."
        )
    description = _text(fields, "description", "What it does, and when to use it.")
    return Skill(name, description, parts["body"].strip("\n").rstrip(), file, workspace)


def _text(fields: dict[str, Any], key: str, example: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise ValueError(f"its {key} is a list or a mapping, not text. Put it in quotes.")
    if not value.strip():
        raise ValueError(f'it has no {key}. Put a line such as "{key}: {example}" in its front matter.')
    return well_formed(" ".join(value.split()))


def _fields(source: str) -> dict[str, Any]:
    with contextlib.suppress(yaml.YAMLError):
        if isinstance(fields := _parsed(source), dict) and isinstance(fields.get("description"), str):
            return fields
    try:
        fields = _parsed(_FIELD.sub(_quoted_if_needed, source)) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(
            f"its front matter is not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {cause}. "
            'Write each field as "key: value", with the whole value in quotes if it has special characters.'
        ) from None
    if not isinstance(fields, dict):
        raise ValueError(f'its front matter is not made of "key: value" lines. {_EXAMPLE}')
    return fields


def _quoted_if_needed(found: re.Match[str]) -> str:
    """Other programs accept unquoted text that YAML does not, as in `description: Use when: asked`."""
    key, value = found["key"], found["value"].strip()
    if key in ("name", "description") and value.startswith(tuple("\"'[{|>")):  # That was meant as YAML.
        return found[0]
    with contextlib.suppress(yaml.YAMLError):
        alone = _parsed(found[0])
        if key != "description" or isinstance(alone[key], str | list):
            return found[0]
    return f"{key}: {json.dumps(value, ensure_ascii=False)}" + "\n" * found[0].count("\n")


def _parsed(source: str) -> Any:
    """This loader builds no objects and leaves each value as text, so a skill can be called 404 or no."""
    try:
        return yaml.load(source, yaml.BaseLoader)
    except (ValueError, OverflowError, RecursionError) as error:
        raise yaml.YAMLError("an escape is out of range, or the nesting is too deep") from error
