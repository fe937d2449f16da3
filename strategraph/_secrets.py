"""Recognising a secret by its name or by its shape."""

import os
import re

# A header alone is no key: source code and manuals mention it.
_PRIVATE_KEY = re.compile(
    r"""BEGIN[A-Z0-9 ]{1,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?[ ]?-{4,5}
        (?: (?:[ \t]*[\r\n]|\\+[rn]) [\s"'+,\#>*]{0,200} [A-Za-z0-9] | [\s"'+,]{0,200} [A-Za-z0-9+/]{20} )""",
    re.VERBOSE,
)
_OTHER_PRIVATE_KEY = re.compile(r"PuTTY-User-Key-File-\d: \w|AGE-SECRET-KEY-1[A-Z0-9]{20}")
_TOKEN = re.compile(
    r"""(?<![\w/\\.-]) (?:
        (?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[a-z]-|xapp-|xai-|gsk_
          |pplx-|nvapi-|tvly-|lsv2_|pypi-|dckr_pat_|do[opr]_v1_|shp(?:at|ss)_|hvs\.|ya29\.|GOCSPX-|AIza) [\w-]{16,}
        | (?:hf|npm|r8)_[A-Za-z0-9]{20,} | (?:AKIA|ASIA)[A-Z0-9]{16} | SG\.[\w-]{16,}\.[\w-]+
        | eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]* | LS0tLS1CRUdJTi[\w+/=]+  # The last is PEM, in base64.
    )""",
    re.VERBOSE,
)
_CREDENTIAL = re.compile(
    r"""://[^\s:/@]*:(?!\d+/)([^\s@]+)@                        # A URL's password
        | ://([\w%.-]{20,})@                                   # A token in the place of its user
        | (?:^|(?<=jdbc:oracle:thin:))[\w.-]+[:/]([^\s:/@]+)@(?:tcp\(|unix\(|[/\w.-]+:\d)  # With no scheme
        | (?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|webhook\.office\.com)/(\S+)
        | (?:\bbearer|authorization["']?\s*[:=]\s*["']?(?:basic|token)?)\s+([\w.~+/=-]{8,})
        | (?:password|passwd|\bpwd|\bpass|secret|token|[?&](?:sig|signature|key)|_auth
            |(?:api|account|access|secret|private)[_-]?key) ["']?[ \t]*(?:=|:(?=[ "']))[ \t]*["']?([^\s"';&,]+)""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"""PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|CONNECTION_?STRING|CONN_?STR|^(?:OP|BW)_SESSION
        | (?:TOKEN|(?<!MON|HOT)KEYS?|(?<!ASK|COM)(?<!BY)PASS|[^_]_PW|\wPWD|(?:API|ACCESS|AUTH)_TOKENS)\d*(?:_|$)
        | (?:^|_)(?:O?AUTH|AUTHORIZATION|BEARER|COOKIES?|CREDS|DSN|JWT|MNEMONIC|PAT|PSK|SALT|WEBHOOK)\d*(?:_|$)""",
    re.VERBOSE,
)
_ORDINARY_NAME = re.compile(r"SSH_AUTH_SOCK|GIT_CONFIG_KEY_\d+|PASSWORD_STORE_DIR")
_PLACES = frozenset({"PATH", "HOME", "PWD", "OLDPWD", "VIRTUAL_ENV", "LS_COLORS"})


def holds_private_key(text: str) -> bool:
    return bool(_PRIVATE_KEY.search(text) or _OTHER_PRIVATE_KEY.search(text, 0, 300))


def secrets_in(text: str) -> list[str]:
    """The tokens of well-known shapes, and the passwords in URLs, headers and settings."""
    return [*_TOKEN.findall(text), *(found[found.lastindex or 0] for found in _CREDENTIAL.finditer(text))]


def without_secrets(text: str, *known: str) -> str:
    """For an error's text, which may quote a URL or a header that nobody chose to show."""
    inherited = (value for name, value in os.environ.items() if value in text and is_secret(name, value))
    found = [secret for secret in (*inherited, *secrets_in(text)) if not (secret.isalpha() and len(secret) < 16)]
    for secret in sorted({*known, *found}, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= 8 else text.replace(f":{secret}@", ":***@")
    return text


def is_secret(name: str, value: str) -> bool:
    """For a variable, a header or an option."""
    name = re.sub(r"\W", "_", name).upper()
    if name in _PLACES:
        return False
    named = _SECRET_NAME.search(name) and not _ORDINARY_NAME.fullmatch(name)
    return bool(named or "PRIVATE KEY-----" in value or holds_private_key(value) or secrets_in(value))
