"""Finding the paths and symbols in text and in tool calls. Compression and memory share it."""

import re
from collections.abc import Iterator
from typing import Any

from strategraph._callables import snake_case
from strategraph.llm.messages import ToolCall

_LETTERS = "A-Za-z0-9_\u00c0-\u024f\u0370-\u052f"
# Scripts without spaces would glue a name to its sentence, so they count only inside a path.
_TOKEN = re.compile(
    rf"(?<![{_LETTERS}./\\@~-])(?:"
    r"[A-Za-z]:\\[\w\\.-]{1,200}|https?://[\w./:%#?=&@~+-]+"
    rf"|[{_LETTERS}.-]{{0,80}}/[\w/-]{{1,120}}\.[A-Za-z]{{1,5}}(?![{_LETTERS}./-])"
    r"|[\u30a0-\u30ff\u4e00-\u9fff]{1,20}\.[a-z]{2,4}(?![A-Za-z])"
    rf"|(?:[{_LETTERS}./@~-]+|(?<=\w)::(?=\w)|(?<=/)\[[\w.]{{1,40}}\])+)"
)
# It opens with one class of characters, so that the search skips all others at once.
_LOOKS_LIKE_CODE = re.compile(
    r"""[_/\\:.A-Z\d-] (?: (?<=[_/\\:])
        | (?<=\w\.)\w | (?<=\w-)\w+-\w                            # os.path, some-long-name
        | (?<=[a-z][A-Z]) | (?<=[A-Z]{2})[a-z]{2}                 # camelCase, IOError
        | (?<=[A-Z]\d) | (?<=\d[A-Z]) | (?<=[a-z]\d)\d | (?<=[a-z]-)\d\d  # HAT136, sha256, pve-01
    )""",
    re.VERBOSE,
)
_NOISE = re.compile(r"</\w+>|\b0x[0-9a-f]{8,}\b")  # Closing tags and memory addresses.
_HAS_LETTER = re.compile(r"[^\W\d_]")
_FILE = re.compile(r"(?:[^\s'\"`<>|;&()*?$]*[/\\])?[\w@.+-]*\w\.[A-Za-z]\w{0,7}|(?:\S*/)?(?:Makefile|Dockerfile)")
_SHORTEST, _LONGEST = 5, 160

_PATH_KEY = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:path|file|file_?(?:name|path))s?$")
_COMMAND_KEY = re.compile(r"(?i)command|cmd|script|code")
_CHANGING = re.compile(
    r"(?:^|[_-])(write|edit|create|replace|insert|patch|append|delete|remove|move|rename|save|update)(?:$|[_-])"
)
_QUOTED_OR_WORD = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|&&|\|\||>>?|[;|\n]|[^\s;|&>'"]+""")
_HEREDOC = re.compile(r"(<<-?\s*['\"]?(\w+)['\"]?[^\n]*)\n.*?(?:\n[ \t]*\2\b|\Z)", re.DOTALL)
_OPENED_TO_WRITE = re.compile(r"""open\(\s*['"]([^'"\n]+)['"]\s*,\s*['"][wa]""")
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ b/)(\S+)", re.MULTILINE)
_READERS = frozenset({"cat", "head", "tail", "sed", "nl", "less", "grep", "rg", "awk", "wc", "diff", "type"})
_WRITERS = frozenset({"tee", "touch", "rm", "mv"})


def names_in(text: str) -> list[str]:
    """Paths, symbols and ids, each once, in order. Plain words and numbers are left out."""
    words = [w for w in dict.fromkeys(text.split()) if len(w) >= _SHORTEST and not (w.isalpha() and w.islower())]
    code = _NOISE.sub(" ", " ".join(filter(_LOOKS_LIKE_CODE.search, words)))
    tokens = dict.fromkeys([token.lstrip("-@").rstrip(".-") for token in _TOKEN.findall(code)])
    return [
        t for t in tokens if _SHORTEST <= len(t) <= _LONGEST and _LOOKS_LIKE_CODE.search(t) and _HAS_LETTER.search(t)
    ]


def may_hold_a_name(word: str) -> bool:
    return len(word) >= _SHORTEST and _LOOKS_LIKE_CODE.search(word) is not None


def is_file_name(name: str) -> bool:
    return bool(_FILE.fullmatch(name))


def argument_text(call: ToolCall) -> str:
    """The values of a call's arguments, unescaped, one to a line."""
    return call.arguments_json if call.problem else "\n".join(value for _, value in _strings(call.arguments))


def command_of(call: ToolCall) -> str | None:
    """The command line, if that is what the call runs."""
    arguments = call.arguments
    if any(_PATH_KEY.search(key) for key in arguments):
        return None  # An editor's "command" is a verb such as "view".
    parts = [value for key, value in _strings(arguments) if _COMMAND_KEY.fullmatch(key)]
    return " ".join(parts) or None


def outline_of(command: str) -> str:
    """A command without its leading `cd` and the bodies of its here-documents."""
    short = _HEREDOC.sub(r"\1 …;", re.sub(r"^\s*cd \S+ *(&&|;)\s*", "", command))
    return " ".join(short.split()).removesuffix(";")


def files_touched(call: ToolCall) -> tuple[list[str], list[str]]:
    """The files that a call reads and those that it changes, judged by its name and arguments."""
    strings = list(_strings(call.arguments))
    command = command_of(call)
    read, changed = _files_in_command(command) if command else ([], [])
    paths = [value for key, value in strings if _PATH_KEY.search(key) and len(value) <= _LONGEST and "\n" not in value]
    verbs = [value for key, value in strings if key in ("command", "action")] or [call.name]
    (changed if any(_CHANGING.search(snake_case(verb)) for verb in verbs) else read).extend(paths)
    if not any(path.endswith((".patch", ".diff")) for path in changed):  # To save a patch is not to apply it.
        changed += [path for _, value in strings for path in _PATCHED.findall(value)]
    return list(dict.fromkeys(read)), list(dict.fromkeys(changed))


def _files_in_command(command: str) -> tuple[list[str], list[str]]:
    read: list[str] = []
    changed: list[str] = _OPENED_TO_WRITE.findall(command)
    words: list[str] = []
    for word in (*_QUOTED_OR_WORD.findall(_HEREDOC.sub(r"\1", command)), ";"):
        if word not in (";", "|", "&&", "||", "\n"):
            words.append(word)
            continue
        files = [n for n, w in enumerate(words) if n and len(w) <= _LONGEST and _FILE.fullmatch(w.strip("'\""))]
        in_place = words[:1] in (["sed"], ["perl"]) and any(re.match(r"-p?i", option) for option in words)
        for n in files:
            if (
                words[n - 1] in (">", ">>")
                or words[0] in _WRITERS
                or (n == files[-1] and (in_place or words[0] == "cp"))
            ):
                changed.append(words[n].strip("'\""))
            elif words[0] in _READERS and words[n][0] not in "'\"":  # A quoted word is likely the pattern.
                read.append(words[n])
        words = []
    return read, changed


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
