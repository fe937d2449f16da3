"""The words that say what a request is about, and how many of them two requests share."""

import re
import unicodedata
from collections.abc import Iterator

from strategraph._words import FUNCTION_WORDS, HAN, HIRAGANA, KATAKANA, SOUTHEAST_ASIAN, UNSPACED, pairs

_GOING_ON = """
    ahead back carry cool few fine finish good great keep looks may need needs next nice once one perfect resume right
    same try want
"""
_JAPANESE = "お願い 御願い 下さい 宜しく 続けて 続けよう 続き 続行 進めて 引き続き 了解 次に 更に 是非 欲しい 大丈夫"
_CHINESE = """
    继续 繼續 接着 接著 谢谢 謝謝 麻烦 麻煩 帮我 幫我 帮忙 幫忙 一下 一些 一个 一個 这个 這個 那个 那個 我们 我們 另外
    还有 還有 还要 還要 然后 然後 顺便 順便 现在 現在 可以 好的 是的 对的 對的 没问题 沒問題
"""
_THAI = "ครับ ค่ะ กรุณา หน่อย ด้วย ทำต่อ ต่อไป ต่อเลย ขอบคุณ ช่วย และ จาก เป็น ใช่"

_ENGLISH = FUNCTION_WORDS.union(_GOING_ON.split())
_FILLERS = re.compile("|".join(sorted(f"{_JAPANESE} {_CHINESE} {_THAI}".split(), key=len, reverse=True)))
# Particles are dropped, except in the common words that are written with one.
_CHINESE_PARTICLES = re.compile(
    "(?<![申邀])[请請](?!求)|(?<!目)的|了(?!解)|再(?![起生現帰利])|(?<![服主])[从從]|[也吧吗嗎呢啊把给給我你您和]"
)
_KHMER_PUNCTUATION = re.compile("[\u17d4-\u17db]")
_CONTRACTION = re.compile(r"\b(?:won|can)['’]t\b|(?<=\w)(?:n['’]t|['’](?:s|d|m|ll|re|ve))\b", re.IGNORECASE)
_CAMEL_JOINT = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z](?!s\b)[a-z])")

# `\w` leaves out the vowel signs and accents that are part of a word in Hindi, Arabic or Hebrew.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_RUN = re.compile(
    f"(?P<han>[{HAN}]+)|(?P<katakana>[{KATAKANA}]+)|(?P<unspaced>[{SOUTHEAST_ASIAN}]+)"
    f"|(?P<hiragana>[{HIRAGANA}][{HIRAGANA}\u30fc]*)"
    f"|(?P<spaced>(?:[^\\W_{UNSPACED}]|[{_MARKS}])++)"
)
_LONE_FILLERS = frozenset("好是对對行嗯次私他")


def content_words(text: str) -> set[str]:
    """The text's words, folded and without function words. Scripts without spaces give pairs of characters."""
    return {word for unit in _units(text) for word in unit}


def shared_share(follow_up: str, previous: str) -> float:
    """The share of the follow-up's content words that the previous request has. 1.0 if it has none ("go on")."""
    units = set(_units(follow_up))
    if not units:
        return 1.0
    known = content_words(previous)
    shared = total = 0.0
    for unit in units:
        weight = _weight(unit)
        total += weight
        shared += weight * _covered(unit, known)
    return shared / total


def _units(text: str) -> Iterator[tuple[str, ...]]:
    """Each word alone, and each run of text without spaces as its pairs of characters."""
    # NFKC takes quadratic time on a long run of accents, which no language has.
    text = re.sub(r"([^\w\s]{32})(?=[^\w\s])", r"\1 ", text)
    text = unicodedata.normalize("NFKC", text).replace("\u0e4d\u0e32", "\u0e33")
    text = _FILLERS.sub(" ", _CONTRACTION.sub("", text))
    text = _KHMER_PUNCTUATION.sub(" ", _CHINESE_PARTICLES.sub(" ", text))
    for match in _RUN.finditer(text):
        run = match.group()
        if match.lastgroup == "spaced":
            yield from _spaced(run)
        # Hiragana spells particles and endings; what a request is about is in kanji, katakana or Latin letters.
        elif match.lastgroup != "hiragana" and run not in _LONE_FILLERS:
            run = run.rstrip("ー")  # ユーザー and ユーザ are one word.
            if run:
                yield tuple(pairs(run) or [run])


def _spaced(run: str) -> tuple[tuple[str], ...]:
    parts = (part.casefold() for part in _CAMEL_JOINT.split(run))
    return tuple((_singular(part),) for part in parts if part not in _ENGLISH)


def _singular(word: str) -> str:
    if len(word) > 4 and word.endswith("ies"):
        return word[:-2] + "e" if word in ("cookies", "movies") else word[:-3] + "y"
    if word.endswith(("sses", "xes", "shes", "ches", "statuses", "aliases")) and word != "caches":
        return word[:-2]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "sis", "alias")):
        return word[:-1]
    return word


def _weight(unit: tuple[str, ...]) -> float:
    """About how many words it is: Chinese has one in two characters, Thai in five, and katakana one a run."""
    if re.match(f"[{HAN}]", unit[0]):
        return (len(unit) + 1) / 2
    if re.match(f"[{SOUTHEAST_ASIAN}]", unit[0]):
        return max((len(unit) + 1) / 5, 1)
    return 1


def _covered(unit: tuple[str, ...], known: set[str]) -> float:
    """The share of its characters in a known pair. Counting pairs would count those that straddle two words."""
    covered = {position for i, pair in enumerate(unit) if pair in known for position in (i, i + 1)}
    return len(covered) / (len(unit) + 1)
