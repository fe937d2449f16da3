"""Watching a run from the terminal, and putting its questions to whoever is there."""

import json
import sys
from pathlib import Path
from typing import Any

import typer

from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli.consent import at_a_terminal
from strategraph.cli.outputs import write
from strategraph.cli.progress import Progress
from strategraph.cli.setup import Setup
from strategraph.cli.targets import printing_aside
from strategraph.cli.terminal import answer, say
from strategraph.errors import ConfigurationError, StrategraphError
from strategraph.nodes import Approve
from strategraph.runtime.questions import Question
from strategraph.runtime.result import RunResult
from strategraph.runtime.runner import UnfinishedRunError
from strategraph.runtime.stream import RunStream
from strategraph.stores.memory import MemoryStore
from strategraph.tools.plain_data import json_text

PAUSED_EXIT_CODE = 3


def drive(agent: Agent, stream: RunStream, progress: Progress, interactive: bool, yes: bool) -> RunResult:
    """To the end, or to a question that nobody is there to answer."""
    with printing_aside():
        result = run_blocking(progress.follow(stream))
        while result.question:
            # Asked before --yes was given, or by a sub-agent, whose graph is out of reach.
            allowed = yes and _is_approval(result.question)
            if not (allowed or interactive):
                break
            say(result.question.text + " Allowed by --yes." * allowed, "bold")
            try:
                given = Approve.allow() if allowed else _typed_answer(result.question)
            except EOFError:
                break
            try:
                result = run_blocking(progress.follow(agent._resume_stream(result.session, given, result.question.id)))
            except ConfigurationError as error:
                if allowed or not (error.result and error.result.question):
                    raise
                say(str(error), "yellow")
                result = error.result
    return result


def drive_command(agent: Agent, stream: RunStream, trace: Path | None, setup: Setup) -> None:
    """What `run` and `resume` do once they have a run."""
    progress, stored = Progress(), not isinstance(agent.store, MemoryStore)
    try:
        result = drive(agent, stream, progress, interactive=at_a_terminal(), yes=setup.yes)
    except (StrategraphError, KeyboardInterrupt) as error:
        if isinstance(error, UnfinishedRunError):
            say(f"To go on: {setup.resume_command(error.session)}. Add --abandon to give the run up.", "dim")
        elif stored and progress.has_progressed:
            say(f"To go on: {setup.resume_command(progress.session)}", "dim")
        raise
    finally:
        if trace and progress.session:
            from strategraph import viz

            write(trace, viz.trace(run_blocking(agent.store.read(progress.session))))
    if result.question:
        say(f"Paused: {result.question.text}", "bold")
        how = f"{setup.resume_command(result.session)} --question {result.question.id} --answer TEXT"
        say(f"To answer: {how}" if stored else "With --no-store it cannot be resumed.")
        raise typer.Exit(PAUSED_EXIT_CODE)
    progress.summarise(result, stored)
    answer(as_text(result.output))


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else json_text(output)[0]


def parsed_answer(question: Question, text: str) -> Any:
    """Text as it is, except that `edit: {...}` edits a call that awaits approval."""
    if not (_is_approval(question) and is_edit(text)):
        return text
    rest = text.partition(":")[2].strip()
    try:
        arguments, end = json.JSONDecoder().raw_decode(rest)
        return Approve.edit(arguments, rest[end:].strip())
    except (ValueError, TypeError):
        raise ConfigurationError('To edit, write: edit: {"name": "value"} and then any reason.') from None


def is_edit(answer: str) -> bool:
    return answer.partition(":")[0].strip().lower() in ("e", "edit")


def _is_approval(question: Question) -> bool:
    return isinstance(question.data, dict) and "approve" in question.data


def _typed_answer(question: Question) -> Any:
    while True:
        say("yes | no: REASON | edit: {ARGUMENTS} REASON > " if _is_approval(question) else "> ", end="")
        if not (line := sys.stdin.readline()):
            raise EOFError
        try:
            return parsed_answer(question, line.strip())
        except ConfigurationError as error:
            say(str(error), "yellow")
