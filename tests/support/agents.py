"""Building blocks for tests that run agents."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from strategraph import FINISH, START, Model, Strategy

ROOT = Path(__file__).parents[2]


def model_at(provider, protocol="openai", name="test-model", **settings):
    settings = {"api_key": "test-key", "retries": 0, **settings}
    return Model(f"{protocol}/{name}", api_base=provider.api_base(protocol), **settings)


def chain(*nodes):
    """START -> each node in turn -> FINISH."""
    strategy = Strategy("chain")
    for source, target in pairwise([START, *map(strategy.add, nodes), FINISH]):
        strategy.edge(source, target)
    return strategy


def page(i, lines=25):
    return "\n".join(f"Page {i}, line {n}: the quick brown fox jumps over the lazy dog." for n in range(lines))


def read(i: int) -> str:
    """Read a page."""
    return page(i)


def events_of(result, kind):
    return [event.data for event in result.events if event.type == kind]


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def results_in(messages):
    return [message.content for message in messages if message.role == "tool"]


def assert_valid(messages):
    """What every provider demands of a history."""
    spoken = [message for message in messages if message.role != "system"]
    assert not spoken or spoken[0].role == "user"
    waiting = []
    for message in messages:
        if message.role == "tool":
            assert message.tool_call_id in waiting
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = [call.id for call in message.tool_calls]
            assert all(call.problem or isinstance(json.loads(call.arguments_json), dict) for call in message.tool_calls)
    assert not waiting


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=900, **options
    )
