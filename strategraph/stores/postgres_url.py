"""A PostgreSQL URL as it may be shown. This needs no driver."""

import re
from urllib.parse import unquote

# With one of these characters unescaped in a password, libpq would take a part of it for a host, and show that.
_URL = re.compile(r"(?is)(postgres(?:ql)?://)(?:([^:@/?]*)(?::[^@/?]*)?@)?([^@?]*)(?:\?([^@]*))?")


def is_unambiguous(url: str) -> bool:
    return "\0" not in url and _URL.fullmatch(url) is not None


def without_password(where: str) -> str:
    """Any other address of a store is given back as it is."""
    if not where.lower().startswith(("postgresql://", "postgres://")):
        return where
    if not (url := _URL.fullmatch(where)):
        return "postgresql://..."
    scheme, user, place, query = url.groups("")
    kept = "&".join(option for option in query.split("&") if not _is_secret(unquote(option.partition("=")[0])))
    return f"{scheme}{user}{'@' if user else ''}{place}{'?' if kept else ''}{kept}"


def _is_secret(option: str) -> bool:
    return option.strip().endswith(("password", "_secret", "_key"))
