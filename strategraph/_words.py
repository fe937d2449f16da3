"""Splitting text into words, also in scripts without spaces, and which words to pass over.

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

_ENGLISH = """
    a about above actually additionally after again all already alright also am an and another any anything are as at
    be because been before being below between both but by can cannot could continue did do does doing done down
    during each either else even ever every for from further get go going got had has have having he hello her here
    hers hey hi him his how however i if in indeed instead into is it its itself just kindly let lets like maybe me
    might more most much must my no nor not now of off oh ok okay on only onto or other our ours out over own please
    pls proceed quite rather really shall she should so some something sorry sounds still such sure than thank thanks
    that the their theirs them then there these they this those though through thx to too under until up upon us very
    via was we well were what when where whether which while who whom why will with within without would yeah yep yes
    yet you your yours
"""
FUNCTION_WORDS = frozenset(_ENGLISH.split())
"""English words that say nothing of what a text is about."""


def pairs(text: str) -> list[str]:
    """Every two neighbouring characters of a script without spaces, which stand in for its words."""
    return _PAIR.findall(text)
