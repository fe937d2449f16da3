"""The `@file` imports in a Markdown text."""

import re
from collections.abc import Iterator

# An address has a word before its @, and a decorator's call has a bracket after its name.
_IMPORT = re.compile(r"""(?<![^\s(\["'“*])@((?:\\ |[^\s@()\[\]<>"'“”*,;#、。，（）])++)(?![(@])""")


def imports_in(text: str) -> Iterator[str]:
    """The paths that it may name, in order. Code and HTML comments name none."""
    if "@" not in text:
        return
    from markdown_it import MarkdownIt

    # These two rules would take the underscores and backslashes out of a path.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        for token in block.children or ():
            for path in _IMPORT.findall(token.content) if token.type == "text" else ():
                yield path.replace("\\ ", " ").replace("\\", "/").rstrip(".:!?")
