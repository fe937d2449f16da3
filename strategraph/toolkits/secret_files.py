"""Which files hold secrets, and so are kept from a model."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable
from pathlib import Path

from strategraph._secrets import holds_private_key, secrets_in
from strategraph.errors import ConfigurationError, ToolError

Allowed = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Listings = dict[Path, set[tuple[int, int]]]
"""For each folder that was looked at, the device and inode of its files of secrets."""

# Each is matched against the end of a path in lower case.
_SECRET = re.compile(
    r"""/(?:
        \.env(?:[._-][^/]*)? | [^/]+\.env | \.envrc(?:\.[^/]*)? | \.flaskenv | \.dev\.vars
        | (?:[^/]*[._-])?id_(?:rsa|dsa|ecdsa|ed25519)(?:[._-][^/]*)? | ssh_host_\w+_key | \.ssh/[^/]+ | \.gnupg/.+
        | [^/]+\.(?:key|p8|p12|pfx|ppk|jks|keystore|keytab|tfstate|kubeconfig) | [^/]*(?:key|private)\.pem
        | [._]netrc | \.(?:npmrc|pypirc|pgpass|git-credentials|htpasswd|my\.cnf|authinfo|vault-token|vault_pass[^/]*)
        | \.(?:s3cfg|boto|dockercfg|terraformrc|databrickscfg|secrets?) | pgpass\.conf | rclone\.conf | kubeconfig
        | \.?(?:secrets?|credentials)(?:\.[\w-]+)?\.(?:json|ya?ml|toml|ini|csv|env|properties)
        | (?:\.aws|\.cargo|\.gem|git)/credentials | \.aws/(?:sso|cli)/cache/.+ | [^/]*accesskeys\.csv
        | \.azure/[^/]*(?:token|principal)[^/]* | gcloud/(?:legacy_credentials/.+|[^/]+\.db)
        | (?:application_default_credentials|client_secret[^/]*|service[_-]?account[^/]*)\.json
        | \.docker/config\.json | \.kube/config | gh/hosts\.yml | huggingface/(?:token|stored_tokens)
    )$""",
    re.VERBOSE,
)
_PUBLIC = re.compile(
    r"""(?: [/._-](?:example|sample|template|tmpl|tpl|dist)(?:\.\w+)? | \.pub | [/._-]pub(?:lic)?[._-]?key(?:\.pem)?
        | /\.ssh/(?:config|known_hosts|authorized_keys) )$""",
    re.VERBOSE,
)
# These are often harmless, so what is in them decides.
_SETTINGS = re.compile(
    r"""/(?:
        \.git/(?:.+/)?(?:config(?:\.worktree)?|fetch_head|logs/.+) | (?:[^/]*\.)?git/config | \.git(?:config|modules)
        | \.hg/hgrc | pip\.(?:conf|ini) | \.yarnrc(?:\.yml)? | \.condarc | \.aws/config | \.?pg_service\.conf
        | [^/]+\.tfvars | (?:auth|token|\.?mcp|local\.settings)\.json | credentials | \.\w+_history
    )$""",
    re.VERBOSE,
)
_COPY = re.compile(r"(?:\.(?:bak|backup|old|orig|save|sw[op])|[~. ])+$")


class WithheldError(ToolError):
    """The file is not shown or changed."""


class SecretFiles:
    """Raises `WithheldError` for a file under `root` that holds secrets, unless the user has allowed it."""

    def __init__(self, root: Path, allowed: Allowed = ()) -> None:
        entries = [allowed] if isinstance(allowed, str | os.PathLike) else allowed
        try:
            self._allowed = [os.path.expanduser(os.fsdecode(entry)) for entry in entries]
        except TypeError:
            raise ConfigurationError(
                f'allow_secrets= takes paths or globs, such as [".env"] or ["*"], not {allowed!r}.'
            ) from None
        self._root = root

    def is_allowed(self, file: Path) -> bool:
        return any(
            str(file) == os.path.realpath(self._root / entry)
            or fnmatch.fnmatch(file.relative_to(self._root).as_posix(), entry.removeprefix("./"))
            for entry in self._allowed
        )

    def check_name(self, file: Path, path: str, seen: Listings | None = None) -> None:
        """`file` is where `path` leads. `seen` spares a search from listing the same folders for every file."""
        seen = {} if seen is None else seen
        folders = file.parents[: len(file.parts) - len(self._root.parts)]
        for folder in folders:
            if folder not in seen:
                seen[folder] = _secrets_among(folder)
        identity = _identity(file)
        if has_secret_name(file) or has_secret_name(self._root / path) or any(identity in seen[f] for f in folders):
            self._withhold(file, path, "it is a file of secrets")

    def check_text(self, file: Path, path: str, text: str) -> None:
        if holds_private_key(text):
            self._withhold(file, path, "it holds a private key")
        elif _SETTINGS.search(_plain(file)) and secrets_in(text):
            self._withhold(file, path, "it holds credentials")

    def _withhold(self, file: Path, path: str, reason: str) -> None:
        if not self.is_allowed(file):
            raise WithheldError(
                f"{path} is withheld: {reason}. Do not look for another way to read it. "
                "The user can allow it with allow_secrets= or --allow-secret."
            )


def _plain(file: Path) -> str:
    return _COPY.sub("", file.as_posix().lower())


def has_secret_name(file: Path) -> bool:
    return bool(_SECRET.search(name := _plain(file)) and not _PUBLIC.search(name))


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def _secrets_among(folder: Path) -> set[tuple[int, int]]:
    """The files that have a secret's name here, which a link may have given to a file of another name."""
    found = set()
    with contextlib.suppress(OSError):
        for file in filter(has_secret_name, folder.iterdir()):
            with contextlib.suppress(OSError):
                if not _PUBLIC.search(_plain(Path(os.path.realpath(file)))):
                    found.add(_identity(file))
    return {identity for identity in found if identity[1]}  # Some file systems number no files.
