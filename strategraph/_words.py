"""Which scripts have no spaces between words, and how to split text that may be in one.

Stored search indexes hold tokens that were cut by these ranges, so a change to them needs those indexes rebuilt.
"""

import re

# Each goes inside a regular expression's brackets.
HAN = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
HIRAGANA = "\u3041-\u309f"
KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff"
SOUTHEAST_ASIAN = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED = HAN + HIRAGANA + KATAKANA + SOUTHEAST_ASIAN

WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
"""A word, or one character of a script without spaces."""
_PAIR = re.compile(f"(?=([{UNSPACED}]{{2}}))")


def pairs(text: str) -> list[str]:
    """Every two neighbouring characters of a script without spaces, which stand in for its words."""
    return _PAIR.findall(text)
