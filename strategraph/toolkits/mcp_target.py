"""Where an MCP server is, and how to speak of it without giving its secrets away."""

import itertools
import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from strategraph._secrets import is_secret, secrets_in
from strategraph.errors import ConfigurationError

_PLAIN_SETTINGS = {"true", "false", "none", "debug", "info", "warning", "error", "bearer", "basic", "token"}
_NOT_A_KEY = re.compile(
    r"(?i)[^=]*(auth0?[_-](user|username|email|url|domain|host|method|type|mode)=|(project|space)[_-]key=[a-z]{,11}$)"
)
_BEFORE_A_NAME = {"-y", "--yes", "-m", "-u"}


class Target:
    """An MCP server's command or URL, and the secrets in it that must be masked."""

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        env: Mapping[str, str] | None,
        headers: Mapping[str, str] | None,
    ) -> None:
        self.env, self.headers = _texts("env", env), _texts("headers", headers)
        self.url, self.argv = "", list[str]()
        secrets = [*self.env.values(), *self.headers.values()]
        named = [*self.env.items(), *self.headers.items()]
        secrets += [word for value in self.headers.values() for word in value.split()]
        if isinstance(server, str) and re.match(r"\s*[A-Za-z][\w+.-]*://", server):
            self.url = server.strip()
            self.label, in_url = _read_url(self.url)
            secrets += in_url
            named += [("", self.url), *parse_qsl(urlsplit(self.url).query)]
            if self.env:
                raise ConfigurationError("env= is for a command. To authenticate to a URL, use headers=.")
        else:
            self.argv = _read_command(server)
            self.label = _command_label(self.argv)
            named += _options(self.argv)
            if self.headers:
                raise ConfigurationError("headers= is for a URL. To give a command its settings, use env=.")
        for name, value in self.headers.items():
            if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):  # The HTTP client's own error would quote it.
                raise ConfigurationError(f"The header {name!r} must be one line of ASCII, with no space at its ends.")
        # AUTH_USER=ada and JIRA_PROJECT_KEY=PLATFORM are named like keys, but are settings.
        named = [("" if _NOT_A_KEY.match(f"{name}={value}") else name, value) for name, value in named]
        # A value that is a key as a whole is masked whole. In a URL or the like, only the key is.
        keys = [key for name, value in named for key in secrets_in(value) or [value] * is_secret(name, value)]
        self._secrets = _worth_hiding([*secrets, *keys], 4)
        # A password such as "postgres" is also a word that results hold.
        self._keys = [key for key in _worth_hiding(keys, 8) if not re.fullmatch("[a-z]{,11}", key)]
        self.label = _masked(self.label, self._keys)

    def __str__(self) -> str:
        return f"The MCP server `{self.label}`"

    def scrub(self, text: str) -> str:
        return _masked(text, self._secrets)

    def without_keys(self, text: str) -> str:
        """For a result, in which an ordinary setting such as a folder must stay as it is."""
        return _masked(text, self._keys)

    def filter(self, record: logging.LogRecord) -> bool:
        """For the loggers of the SDK and its HTTP client, which quote URLs and what the server printed."""
        text = record.getMessage()
        if record.exc_info and record.exc_info[0]:
            text, record.exc_info = f"{text} ({record.exc_info[0].__name__})", None
        record.msg, record.args = self.scrub(text), ()
        return True


def _worth_hiding(values: list[str], shortest: int) -> list[str]:
    kept = {value for value in values if len(value) >= shortest and value.lower() not in _PLAIN_SETTINGS}
    return sorted(kept, key=len, reverse=True)


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _options(argv: list[str]) -> Iterator[tuple[str, str]]:
    """Each argument with the name that it goes by, as in `--name value`, `name=value` or `Name: value`."""
    for before, word in itertools.pairwise(argv):
        if pair := re.fullmatch(r"([\w-]+)(?:=|: ?(?!//))(.+)", word, re.DOTALL):
            yield pair[1], pair[2]
        is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        yield before if is_value else "", word


def _texts(option: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if given is not None and not isinstance(given, Mapping):
        raise ConfigurationError(f"{option}= takes a dict of names and values, not {type(given).__name__}.")
    for name, value in (given or {}).items():
        if not isinstance(value, str):
            raise ConfigurationError(f"{option}[{name!r}] must be text, not {type(value).__name__}.")
    return dict(given or {})


def _read_url(url: str) -> tuple[str, list[str]]:
    """Its label, and the parts that may be keys. Some services put one in the path."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigurationError("An MCP server's URL looks like https://host/mcp or http://host:8000/mcp.")
    secrets = [parts.username or "", parts.password or "", parts.query]
    secrets += [pair.partition("=")[2] for pair in parts.query.split("&")]
    secrets += [segment for segment in parts.path.split("/") if len(segment) >= 12]
    spellings = [spell(secret) for secret in secrets for spell in (str, unquote, unquote_plus)]
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", spellings


def _read_command(server: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    try:
        if isinstance(server, str):
            # On Windows a backslash is part of a path, and no escape.
            argv = shlex.split(server.replace("\\", "\\\\") if os.name == "nt" else server)
        else:
            argv = [os.fspath(word) for word in server]
    except (TypeError, ValueError) as error:
        raise ConfigurationError(
            f"Cannot read the MCP server's command ({error}). Give a command line, a list of arguments or a URL."
        ) from None
    if not argv or not argv[0]:
        raise ConfigurationError("The MCP server's command is empty. Give a command line or a URL.")
    if re.match(r"\w+=", argv[0]):
        raise ConfigurationError(
            f"No shell runs an MCP server's command, so it cannot begin with {argv[0].partition('=')[0]}=. "
            "Use env=, or put `env` in front."
        )
    return argv


def _command_label(argv: list[str]) -> str:
    """The program and its script or package. Later arguments may hold keys."""
    first = next((word for word in argv[1:] if word not in _BEFORE_A_NAME), "")
    return f"{argv[0]} {first}" if re.fullmatch(r"[\w@./][\w@./-]*", first) else argv[0]
