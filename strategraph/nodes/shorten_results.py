"""ShortenResults."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from strategraph import ConfigurationError, Context, Spec, ToolResult, ToolResults
from strategraph.compression import recall, text_tokens

_LOG_LINE = re.compile(r"\d\d:\d\d:\d\d|\b(TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|PASSED|FAILED|SKIPPED)\b")
_TROUBLE = re.compile(r"(?i)error|exception|traceback|fatal|panic|fail|critical|warn")
_VARYING = re.compile(r"\w*\d\w*")
_LONGEST_LINE = 300


class ShortenResults:
    """Shows bulky JSON and logs short as they arrive. `recall` reads the whole. Insert it after `ExecuteTool`.

    JSON becomes its shape and first items. A log becomes its ends, its errors and one of each other kind of line.
    Other text, such as code or prose, is left as it is, since the agent may need every word of it.

    Args:
        max_tokens: Results above this are shortened to it.
    """

    def __init__(self, max_tokens: int = 1_000) -> None:
        if type(max_tokens) is not int or max_tokens < 100:
            raise ConfigurationError(f"max_tokens must be a whole number, 100 or more, not {max_tokens!r}.")
        self.max_tokens = max_tokens

    def spec(self) -> Spec:
        """Brings `recall`."""
        return Spec("memory", [f"JSON and logs over {self.max_tokens:,} tokens"], [recall])

    def __call__(self, ctx: Context, value: list[ToolResult]) -> ToolResults:
        return ToolResults(map(self._shortened, value))

    def _shortened(self, result: ToolResult) -> ToolResult:
        is_wanted_whole = result.is_final or result.call.name == recall.name or "shown" in result.metadata
        if is_wanted_whole or text_tokens(result.content) <= self.max_tokens:
            return result
        try:
            data = json.loads(result.content, parse_float=_Number)
            forms = _outlines(data) if isinstance(data, dict | list) else iter(())
        except (ValueError, RecursionError):
            forms = _digests(result.content.splitlines())
        short = next((form for form in forms if text_tokens(form) <= self.max_tokens), None)
        return result if short is None else result.shown_as(short)


class _Number(str):
    """As it was written, since a float would round it."""


def _outlines(data: Any) -> Iterator[str]:
    """With ever less of it."""
    for items, depth in ((10**9, 20), (50, 12), (20, 8), (10, 6), (5, 5), (3, 4), (2, 3), (1, 2), (1, 1)):
        yield _outline(data, items, depth)


def _outline(value: Any, items: int, depth: int) -> str:
    if isinstance(value, dict):
        shown = list(value.items())[: items * 8 if depth else 0]
        parts = [f"{_outline(key, items, 0)}:{_outline(each, items, depth - 1)}" for key, each in shown]
        return f"{{{','.join(parts + [f'… {len(value) - len(parts):,} more keys'] * (len(parts) < len(value)))}}}"
    if isinstance(value, list):
        parts = [_outline(each, items, depth - 1) for each in value[: items if depth else 0]]
        return f"[{','.join(parts + [f'… {len(value) - len(parts):,} more items'] * (len(parts) < len(value)))}]"
    if isinstance(value, _Number):
        return value
    if isinstance(value, str) and len(value) > (longest := 60 + 40 * items):
        value = f"{value[:longest]}… {len(value) - longest:,} more characters"
    return json.dumps(value, ensure_ascii=False)


def _digests(lines: list[str]) -> Iterator[str]:
    """Both ends, each kind of trouble with the lines after it, and the first of each other kind of line."""
    if len(lines) < 10 or sum(bool(_LOG_LINE.search(line[:120])) for line in lines) < len(lines) / 2:
        return
    kinds = [_VARYING.sub("0", line[:_LONGEST_LINE]) for line in lines]
    counts, firsts = Counter(kinds), sorted({kind: n for n, kind in reversed(list(enumerate(kinds)))}.values())
    trouble = [n for n in firsts if _TROUBLE.search(lines[n])]
    after = [m for n in trouble for m in (n + 1, n + 2) if m < len(lines) and not _LOG_LINE.search(lines[m][:120])]
    ends = [len(lines) - 1, 0, len(lines) - 2, len(lines) - 3, 1]
    rarest = sorted(firsts, key=lambda n: counts[kinds[n]])
    wanted = list(
        dict.fromkeys([*ends[:2], *sorted(trouble, key=lambda n: "warn" in lines[n].lower()), *ends, *after, *rarest])
    )
    count = min(len(wanted), 2_000)
    while count:
        shown, last = [], -1
        for n in sorted(wanted[:count]):
            shown += [f"[… {n - last - 1:,} lines]"] * (n > last + 1)
            alike = f" [{counts[kinds[n]]:,} like this]" if counts[kinds[n]] > 1 else ""
            shown.append(lines[n][:_LONGEST_LINE] + "…" * (len(lines[n]) > _LONGEST_LINE) + alike)
            last = n
        yield "\n".join(shown)
        count = count * 4 // 5
