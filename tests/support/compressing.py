"""Runs that compress, and every compressor to run them with."""

from strategraph import Agent, ModelError, tool
from strategraph import compression as c
from strategraph.nodes import Compress
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel
from tests.support.agents import assert_valid, read

TASK = "Find the cause of the outage in pve-01, and do not restart anything."
PROMPT = "You are careful."

COMPRESSORS = {
    "default": None,
    "briefing": c.Briefing(),
    "background": c.Background(c.Briefing()),
    "whole": c.WholeHistory(),
    "blocks": c.WholeHistoryPerSystemMessage(),
    "last_n": c.FromLastNMessages(1),
    "timestamp": c.FromTimestamp(0),
    "chunked": c.Chunked(4),
    "middle": c.SummarizeMiddle(),
    "facts": c.RetrieveFactsFromHistory(*c.CODING_CONCEPTS[:2]),
    "trim": c.TrimToolOutputs(keep_last=3),
    "truncate": c.TruncateAssistant(),
    "sliding": c.SlidingWindow(),
    "sliding_6": c.SlidingWindow(keep_last=6),
    "none": c.NoCompression(),
    "decisions": c.Ledger(decisions=True),
    "tiered": c.Tiered(c.TrimToolOutputs(1), c.TruncateAssistant(50), c.WholeHistory()),
    "keep_nothing": lambda exchanges: [],
}


@tool
def give(text: str, times: int = 1) -> str:
    """Repeat a text."""
    return text * times


def summariser(text="The agent read some pages.", **settings):
    return ScriptedModel(lambda request: text, name="summariser", **settings)


def failing():
    return summariser(ModelError("SUMMARISER ERROR"))


def compressing(script, compressor=None, *, window=4_000, trigger=None, retrieval=None, edit=None, **options):
    """`script` is a model, or the script for one."""
    strategy = single_run_with_history_compression(trigger)
    strategy.replace("compress", Compress(compressor, retrieval or summariser(), **options))
    if edit:
        edit(strategy)
    model = script if hasattr(script, "context_window") else ScriptedModel(script, context_window=window)
    return Agent(model, [read, give], system_prompt=PROMPT, strategy=strategy, max_steps=None)


def assert_safe(requests):
    """Every request is valid and opens with the prompt and the task, word for word."""
    assert requests
    for request in requests:
        assert_valid(request.messages)
        assert [message.content for message in request.messages[:2]] == [PROMPT, TASK]
        assert request.messages[-1].role != "assistant"


def notes_in(messages):
    return [message.content for message in messages if message.origin == "summary"]


def asks_for_notes(request):
    """Whether a `Request`, or one that the loopback server saw, is Briefing's."""
    last = request.messages[-1]
    return "Write terse lines" in (last["content"] if isinstance(last, dict) else last.content)
