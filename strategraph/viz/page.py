"""One self-contained HTML page, drawn by its own scripts from embedded data."""

import base64
import hashlib
import html
import json
import math
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

_SHARED_ASSETS = ("style.css", "dom.js", "format.js", "shell.js", "chart.js")
_NEEDS_SCRIPTS = "<noscript>This page needs JavaScript. It uses no network.</noscript>"
# "<" could end the script element, and a lone surrogate cannot be saved as UTF-8.
_UNSAFE_IN_DATA = re.compile("[<\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_UNSAFE_IN_TITLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Component(NamedTuple):
    """Assets whose scripts have a scope of their own. Other scripts see only the function `name`."""

    name: str
    assets: Sequence[str]


def render_page(
    title: str, data: Any, assets: Sequence[str | Component], markup: str = "", connects: bool = False
) -> str:
    """The page's HTML, to be saved as UTF-8.

    Args:
        title: The page's title and heading.
        data: Any JSON value. Scripts get it from `pageData()`, with null for NaN and infinity.
        assets: Names of .css and .js files in `assets/`, which follow the shared ones in this order.
            The scripts share one scope, and draw into `<main>`.
        markup: HTML of our own making to put in `<main>`, such as a drawn graph. It is not escaped.
        connects: Whether its scripts may make requests, to the server that it came from.
    """
    names = [*_SHARED_ASSETS, *assets]
    style = _joined(names, ".css")
    script = f'"use strict";\n{_joined(names, ".js")}'
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        + "connect-src 'self'; " * connects
        + "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    heading = html.escape(_UNSAFE_IN_TITLE.sub("\ufffd", title))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{heading}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<header class="masthead">
<div><p class="brand">strategraph</p><h1>{heading}</h1></div>
<button id="theme" type="button">Dark theme</button>
</header>
<main>{markup}{_NEEDS_SCRIPTS if data else ""}</main>
<script id="data" type="application/json">{_embedded(data)}</script>
<script>{script}</script>
</body>
</html>
"""


class Pool:
    """Numbers JSON values, so that a page holds each distinct one once and refers to it by its index."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._indexes: dict[str | tuple[str], int] = {}

    def index(self, value: Any) -> int:
        key = value if isinstance(value, str) else (repr(value),)
        if key not in self._indexes:
            self._indexes[key] = len(self.values)
            self.values.append(value)
        return self._indexes[key]


def _joined(assets: Sequence[str | Component], suffix: str) -> str:
    return "\n".join(source for asset in assets if (source := _source(asset, suffix)))


def _source(asset: str | Component, suffix: str) -> str:
    if isinstance(asset, Component):
        inner = _joined(asset.assets, suffix)
        return f"const {asset.name} = (() => {{\n{inner}\nreturn {asset.name};\n}})();" if suffix == ".js" else inner
    return (files("strategraph.viz") / "assets" / asset).read_text(encoding="utf-8") if asset.endswith(suffix) else ""


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embedded(data: Any) -> str:
    text = json.dumps(finite(data), ensure_ascii=False, separators=(",", ":"), default=str)
    return _UNSAFE_IN_DATA.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def finite(value: Any) -> Any:
    """A copy with null for NaN and infinity, which JSON lacks."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return value
