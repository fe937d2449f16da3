"""From a file's JSON values to its runs, whose format their shape tells."""

from collections.abc import Callable
from typing import Any

from strategraph.transcripts import (
    anthropic,
    atif,
    bedrock,
    claude_code,
    codex,
    fenced,
    foreign,
    gemini_cli,
    langchain,
    openai_chat,
    otel,
    pi,
    responses,
    sessions,
)
from strategraph.transcripts.parsing import (
    Entry,
    Json,
    NoReply,
    Problem,
    RawRun,
    UnknownFormat,
    at,
    blocks_in,
    numbered,
    peek,
)
from strategraph.transcripts.transcript import EXPORT_MARK

Found = list[tuple[str, RawRun]]
"""Runs, each with its place in the file."""
KNOWN = (
    "The known formats are OpenAI chat and Responses, Anthropic, Bedrock Converse, LangChain, OpenTelemetry GenAI, "
    "ATIF, and the logs of Claude Code, Codex CLI, Gemini CLI, pi, SWE-agent and strategraph"
)
# The first that recognises any entry reads them all. Plain chat is last, because the others extend it.
_FORMATS: tuple[tuple[Callable[[Any], bool], Callable[[list[Entry], Json], RawRun]], ...] = (
    (claude_code.is_line, claude_code.read),
    (codex.is_line, codex.read),
    (gemini_cli.is_line, gemini_cli.read),
    (pi.is_line, pi.read),
    (atif.is_step, atif.read),
    (langchain.is_message, langchain.read),
    (otel.is_message, otel.read),
    (responses.is_item, responses.read),
    (fenced.is_swe_agent_entry, fenced.read_swe_agent),
    (anthropic.has_blocks, anthropic.read),
    (bedrock.is_message, bedrock.read),
    (openai_chat.is_message, openai_chat.read),
)
_MAY_BE_FENCED = ("openai-chat", "bedrock", "langchain")
_USUAL_KEYS = ("messages", "history", "traj", "steps", "events", "conversation", "items", "input")
_EXPECTED = 'Expected messages with a "role" and "content": as a list, under a key such as "messages", or one a line'


def find_runs(entries: list[Entry]) -> Found:
    """`entries` are a file's top-level values."""
    if claude_code.is_unused_session([value for _, value in entries]):
        raise NoReply
    try:
        found = _in_list(entries, {}) if len(entries) > 1 else _in_value(entries[0][1])
        if found is None and len(entries) == 1:
            found = _in_list(entries, {})  # JSON Lines with a single line.
    except UnknownFormat as sign:
        raise _unknown(f" ({sign.cause})", *sign.places) from None
    if found is None:
        raise _unknown("")
    return found


def _unknown(sign: str, *places: str) -> UnknownFormat:
    return UnknownFormat(f"this is an unknown format{sign}. Convert it to OpenAI chat messages. {KNOWN}", *places)


def _in_value(value: Any, search: bool = True) -> Found | None:
    if isinstance(value, list):
        return _in_list(numbered(value, _noun(value)), {}, search)
    if not isinstance(value, dict):
        return None
    if gemini_cli.is_session(value):
        return [("", gemini_cli.read([("", value)], {}))]
    if otel.has_spans(value):
        return otel.read_spans([("", value)])
    for key in _USUAL_KEYS:
        if key == "items" and responses.is_exchange(value):
            return [("", responses.read_exchange(value))]
        if isinstance(listed := value.get(key), list) and _holds_messages(listed):
            listed = listed + _traced_reply(value) if key == "input" else listed
            return _in_list(numbered(listed, _noun(listed)), value)
    if "input" in value and any(map(langchain.is_message, blocks_in(peek(value, "output", "messages")))):
        return _in_value(value["output"])  # A traced graph's last state has the messages of its first.
    return _under_other_keys(value) if search else None


def _traced_reply(holder: Json) -> list[Any]:
    """Tracing tools log a model's request as `input`, and its reply as `output`."""
    output = blocks_in(holder.get("output"))
    return output if len(output) == 1 and _holds_messages(output) else []


def _under_other_keys(holder: Json) -> Found | None:
    found: Found = []
    for key, value in holder.items():
        with at(place := f'under "{key[:60]}"'):
            if isinstance(value, list):
                runs = _in_list(numbered(value, _noun(value)), holder, search=False)
            else:
                runs = _in_value(value, search=False)
        found += _placed(place, runs or [])
    return found or None


def _in_list(entries: list[Entry], holder: Json, search: bool = True) -> Found | None:
    """The entries are either one run's messages or one run each."""
    values = [value for _, value in entries]
    if any(map(sessions.is_event, values)):
        groups = sessions.by_session(entries)
        return [(f"session {name[:60]}" if len(groups) > 1 else "", sessions.read(groups[name])) for name in groups]
    if any(map(otel.has_spans, values)):
        return otel.read_spans(entries)
    for recognises, read in _FORMATS:
        if any(map(recognises, values)):
            run = read(entries, holder)
            foreign.check_run(run, entries)
            if run.format in _MAY_BE_FENCED and EXPORT_MARK not in holder:
                fenced.convert(run, declared=str(holder.get("trajectory_format")).startswith("mini-swe-agent"))
            return [("", run)]
    found: Found = []
    strays = []
    for place, value in entries:
        with at(place):
            runs = _in_value(value, search)
        strays += [place] if runs is None else []
        found += _placed(place, runs or [])
    if found and len(strays) > len(found):
        raise UnknownFormat("most of its entries hold no messages")
    if found and strays:
        raise Problem(f"this is not a run, unlike the others. {_EXPECTED}", strays[0])
    return found or None


def _holds_messages(values: list[Any]) -> bool:
    tests = (sessions.is_event, *(recognises for recognises, _ in _FORMATS))
    return any(test(value) for value in values for test in tests)


def _noun(values: list[Any]) -> str:
    if not _holds_messages(values):
        return "span" if any(map(otel.has_spans, values)) else "run"
    return "event" if sessions.is_event(values[0]) else "step" if peek(values[0], "step_id") else "message"


def _placed(place: str, found: Found) -> Found:
    return [(f"{place}, {inner}" if inner else place, run) for inner, run in found]
