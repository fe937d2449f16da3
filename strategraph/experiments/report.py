"""A comparison as a page: the data that the scripts in `viz/assets` draw."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import Counter
from typing import TYPE_CHECKING, Any

from strategraph._text import shared_start
from strategraph.experiments.conclusions import measures_of, ranking_rule, reference_of
from strategraph.experiments.measures import DIAGNOSTICS, PROBES, WITH_RECALL, Check, names_of, title_of
from strategraph.experiments.rows import Change, Row, figures_of, shown
from strategraph.llm.messages import Message, ToolCall
from strategraph.log.exchanges import message_text
from strategraph.viz.page import Pool, render_page

if TYPE_CHECKING:
    from strategraph.experiments.comparison import Comparison

_PARTS = "data marks place summary tables scatter messages misses alignment requests sizes changes"
_ASSETS = ("report.css", "address.js", *(f"report-{part}.js" for part in _PARTS.split()), "report.js")

_Entry = tuple[str, str, str]
"""A message's handle, role and text."""


def as_html(comparison: Comparison) -> str:
    rows, pools, lines = [*comparison.results, *comparison.controls], _Pools(), Pool()
    reference = reference_of(comparison.results, comparison.best)
    kinds = {key.partition("/")[2] for row in rows for key in row.scores if key.startswith(f"{PROBES}/")}
    runs = [_RunWriter(pools).data(each) for row in rows for each in row.by_run]
    data = {
        "results": list(map(figures_of, rows)),
        "runs": runs,
        "measures": [
            {"key": key, "title": title_of(key), "loss": key in DIAGNOSTICS, "flag": comparison.flagged.get(key)}
            | {"kinds": sorted(kinds) if key in (PROBES, WITH_RECALL) else []}
            for key in measures_of(rows)
        ],
        "ranked_on": comparison.ranked_on,
        "rule": ranking_rule(comparison.ranked_on),
        "reference": reference and reference.variant,
        "differences": [
            dataclasses.asdict(each) | {"text": str(each), "is_clear": each.is_clear} for each in comparison.differences
        ],
        "conclusion": comparison.conclusion,
        # Pairs, because JavaScript reorders keys that look like numbers.
        "skipped": list(comparison.skipped.items()),
        "repairs": [(run, list(counts.items())) for run, counts in comparison.repairs.items() if any(counts.values())],
        "warnings": [*comparison.notes, *comparison.warnings],
        "best": comparison.best,
        "best_code": comparison.best_code,
        # Each variant writes notes of its own, but they have most of their lines in common.
        "texts": [[lines.index(line) for line in text.split("\n")] for text in pools.texts.values],
        "lines": lines.values,
        "messages": pools.messages.values,
        "steps": pools.steps.values,
        "checks": pools.checks.values,
    }
    return render_page("Compression variants compared", data, _ASSETS)


class _Pools:
    """What the variants have in common, which the page holds once."""

    def __init__(self) -> None:
        self.texts, self.messages, self.sources, self.steps, self.checks = Pool(), Pool(), Pool(), Pool(), Pool()


class _RunWriter:
    """One variant's replay of one run.

    Handles differ between variants, as notes use some up. So each message also gets a source, which is the same in
    every variant, rewritten or not: its first text, and how many messages had that text before it.
    """

    def __init__(self, pools: _Pools) -> None:
        self._pools = pools
        self._readable: dict[_Entry, str] = {}
        self._sources: dict[str, int] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._reply: int | None = None

    def data(self, row: Row) -> dict[str, Any]:
        added = self._added(row)
        changes: list[dict[str, Any]] = []
        requests: list[list[int]] = []
        replies: list[int | None] = []
        for turn in range(len(added) + 1):  # A replay may stop between a compression and its request.
            self._reply = None
            changes += [self._change(change) for change in row.changes if change.turn == turn]
            requests += [[shared, *map(self._message, entries)] for shared, entries in added[turn : turn + 1]]
            replies.append(self._reply)  # A turn's reply is first met in the next turn's history.
        details = {"sizes": row.sizes, "requests": requests, "replies": replies[1:], "changes": changes}
        return figures_of(row) | details | {"misses": [(miss.turn, self._check(miss)) for miss in row.misses]}

    def _added(self, row: Row) -> list[tuple[int, list[_Entry]]]:
        """How many messages each request shares with the one before, and then its others."""
        added = []
        before: list[Message] = []
        for request in row.requests:
            shared = shared_start(before, before := list(request.messages))
            added.append((shared, list(map(shown, before[shared:]))))
            self._readable |= {shown(message): _unescaped(message) for message in before[shared:] if message.tool_calls}
        return added

    def _message(self, entry: _Entry, is_recorded: bool = True) -> int:
        handle, role, text = entry
        pools, is_new = self._pools, handle not in self._sources
        if is_new:
            self._repeats[role, text] += 1
            self._sources[handle] = pools.sources.index(f"{self._repeats[role, text]} {role} {text}")
        readable = pools.texts.index(self._readable.get(entry, text))
        index = pools.messages.index((handle, role, readable, self._sources[handle]))
        if is_new and is_recorded and role == "assistant":
            self._reply = index
        return index

    def _change(self, change: Change) -> dict[str, Any]:
        return {
            "turn": change.turn,
            "before": change.tokens_before,
            "after": change.tokens_after,
            "fell_back": change.fell_back,
            "steps": [self._pools.steps.index(step) for step in change.steps],
            "removed": [self._message(entry) for entry in change.removed],
            "written": [self._message(entry, is_recorded=False) for entry in change.written],
        }

    def _check(self, miss: Check) -> int:
        check = miss.measure, miss.text, miss.score, miss.kind, miss.expected, miss.answer
        return self._pools.checks.index((*check, miss.expected and _clues(miss.expected)))


def _clues(answer: str) -> list[str]:
    """What to mark for a probe. Its answer is seldom in a request word for word, but the names or long words are."""
    return [answer.rstrip("."), *(names_of(answer) or re.findall(r"\w{6,}", answer))]


def _unescaped(message: Message) -> str:
    """With its calls' arguments as the measures search them, and not as JSON, in which a missed line would hide."""
    said = message_text(dataclasses.replace(message, tool_calls=()))
    calls = (f"Called {call.name} with:\n{_arguments(call)}" for call in message.tool_calls)
    return "\n".join(filter(None, (said, *calls)))


def _arguments(call: ToolCall) -> str:
    return "\n".join(f"{name}: {_value(value)}" for name, value in call.arguments.items()) or call.arguments_json


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_value(item)}' for name, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
