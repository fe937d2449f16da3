"""From whatever the user has (files, folders, results, lists) to transcripts."""

import base64
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from strategraph._threads import run_blocking
from strategraph.llm.messages import Message
from strategraph.log.events import Event, EventType, history_of, standing
from strategraph.runtime.result import RunResult
from strategraph.stores.opening import is_address, is_database, open_store, without_password
from strategraph.transcripts import reading, sessions
from strategraph.transcripts.files import finished, load_file
from strategraph.transcripts.folders import load_folder
from strategraph.transcripts.formats import find_runs
from strategraph.transcripts.parsing import (
    Problem,
    TranscriptError,
    described,
    reported,
)
from strategraph.transcripts.transcript import Transcript, chat_message

Source = str | os.PathLike[str] | Transcript | RunResult | Sequence[Any]


def load_transcripts(*sources: Source) -> list[Transcript]:
    """Load every run in the sources, in order. Formats are detected by content.

    A source is a file, a folder, a store's path or URL, a `Transcript`, a `RunResult` (its whole session), a list of
    `Event`s, a list of messages, a LangGraph state, or a list of sources. Files of a folder that cannot be read are
    passed over, and counted in the `warnings` of its last run.

    In a folder, hidden files and folders, pictures, READMEs, licences and changelogs are left out with no warning, and
    a store is not read. A folder with no run is an error, and so is a named file in which the model never replied.

    A chat is "fenced-commands" only if it has no native calls and something shows that the commands ran: the file
    names mini-swe-agent, the answers start like output, or the system prompt says that its one command is executed.
    Each fence then becomes a `bash` call, as does a SWE-agent `action` with no native call.

    A long Codex result is cut as it was sent, if the rollout records the limit. An ATIF picture given by path is read
    if it is in or below the file's folder and has at most 20 MiB. Claude Code's `system` and `attachment` lines are
    left out, except for prompts that were typed while it worked.

    Raises:
        TranscriptError: A source cannot be read. The message has its name, the place and the cause.
    """
    loaded: dict[str, Transcript] = {}
    copies: dict[str, int] = {}
    for transcript in (transcript for source in sources for transcript in _load(source)):
        name = transcript.name
        while name in loaded:
            copies[transcript.name] = copies.get(transcript.name, 1) + 1
            name = f"{transcript.name} ({copies[transcript.name]})"
        loaded[name] = transcript if name == transcript.name else replace(transcript, name=name)
    return list(loaded.values())


def _from_events(events: Iterable[Event]) -> Transcript:
    log = list(events)
    name = log[0].session if log else "session"
    with reported(name):
        entries = [
            (f"event {event.seq}", {key: getattr(event, key) for key in ("version", "seq", "scope", "type", "data")})
            for event in log
        ]
        return finished([("", sessions.read(entries))], name)[0]


def _load(source: object) -> list[Transcript]:
    if isinstance(source, Transcript):
        return [source]
    if isinstance(source, RunResult):
        return [_from_events(source.session_events)]
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise TranscriptError("The path of a transcript is empty.")
        if is_address(source):
            return _store(os.fspath(source))
        path = Path(os.path.expanduser(source))
        if is_database(path):
            return _store(path)
        with reported(str(path)):
            return load_folder(path) if os.path.isdir(path) else load_file(path)
    if isinstance(source, Mapping):
        return _in_memory(_without_objects(source) if "messages" in source else dict(source))
    if not isinstance(source, Iterable) or isinstance(source, bytes | bytearray):
        raise TranscriptError(
            f"Cannot load transcripts from {type(source).__name__}. "
            "Give a file, a folder, a Transcript, a RunResult, a list of events or a list of messages."
        )
    items = list(source)
    if not items:
        raise TranscriptError("Cannot load transcripts from an empty list.")
    if all(isinstance(item, str | os.PathLike | Transcript | RunResult) for item in items):
        return [transcript for item in items for transcript in _load(item)]
    if all(isinstance(item, Event) for item in items):
        names = dict.fromkeys(event.session for event in items)
        return [_from_events(event for event in items if event.session == name) for name in names]
    return _in_memory(items)


def _in_memory(value: object) -> list[Transcript]:
    """Through JSON, so that it meets the checks that a file does and shares nothing with the caller."""
    with reported("messages"):
        try:
            text = json.dumps(value, default=_plain)
        except RecursionError:
            raise Problem(f"they are nested deeper than the limit of {reading.MAX_DEPTH} levels") from None
        except (TypeError, ValueError) as error:
            raise Problem(f"they are not JSON data ({error})") from None
        return finished(find_runs(reading.parse(text)[0]), "messages")


def _without_objects(state: Mapping[Any, Any]) -> dict[Any, Any]:
    """Beside its messages, a LangGraph state may hold anything."""
    return {key: value for key, value in state.items() if key == "messages" or _is_data(value)}


def _is_data(value: object) -> bool:
    try:
        json.dumps(value, default=_plain)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return chat_message(value)
    if isinstance(value, Event):
        return asdict(value)
    if isinstance(value, bytes):  # boto3 holds pictures so.
        return base64.b64encode(value).decode()
    if isinstance(value, BaseModel):  # A LangChain result's artifact may be any object, and is never sent.
        return value.model_dump(mode="json", fallback=lambda _: None)
    if hasattr(value, "model_dump"):  # Histories often mix dicts with an SDK's reply objects.
        return value.model_dump(mode="json")
    raise TypeError(f"found {type(value).__name__}")


def _store(where: str | Path) -> list[Transcript]:
    """Every session in which the model replied, the oldest first."""
    store = open_store(where, create=False)
    logs = (run_blocking(store.read(last.session)) for last in reversed(run_blocking(store.last_events())))
    found = [_from_events(log) for log in logs if any(map(_is_reply, standing(log)))]
    if not found:
        raise TranscriptError(described(Problem("no session in the store has a reply"), without_password(str(where))))
    return found


def _is_reply(event: Event) -> bool:
    return event.type == EventType.MESSAGE and event.data["role"] == "assistant" and not history_of(event.scope)
