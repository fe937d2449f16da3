"""strategraph compare and probes: those of `experiments`, with their results as tables or in files."""

import ast
import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from strategraph import experiments
from strategraph._files import NotTextError, text_of
from strategraph._text import counted
from strategraph.cli.output import (
    STANDARD_OUTPUT,
    check_folder,
    check_writable,
    may_overwrite,
    prints_to_stderr,
    say,
    write,
)
from strategraph.cli.targets import load_object
from strategraph.errors import ConfigurationError
from strategraph.experiments.probes.probe import as_json
from strategraph.experiments.spending import MAX_COST, MAX_TOKENS
from strategraph.llm.model import Model
from strategraph.stores.opening import is_address

_LARGEST_FACTS_FILE = 1_000_000
_MaxCost = Annotated[float, typer.Option(help="The most US dollars to spend on replies that are not cached.")]
_MaxTokens = Annotated[int, typer.Option(help="The same in tokens, which also holds where no price is known.")]


def compare(
    files: Annotated[list[str], typer.Argument(metavar="FILES", help="Transcripts, folders of them, or stores.")],
    window: Annotated[
        int | None, typer.Option("--window", "--context-window", help="The context window to replay at, in tokens.")
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(help="A name or file.py:name. Repeat it. By default, the built-in ones.")
    ] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(help="Such as threshold=0.5,0.8 or window=8000,16000. Repeat it.")
    ] = None,
    retrieval_model: Annotated[str | None, typer.Option(help="The model for compressors that need one.")] = None,
    probes: Annotated[Path | None, typer.Option(help="A file of questions, as `strategraph probes` writes.")] = None,
    judge: Annotated[str | None, typer.Option(help="The model that grades the answers to probes.")] = None,
    reader: Annotated[str | None, typer.Option(help="The model that answers them. By default, the judge.")] = None,
    api_base: Annotated[str | None, typer.Option(help="The URL of the server of those models.")] = None,
    max_cost: _MaxCost = MAX_COST,
    max_tokens: _MaxTokens = MAX_TOKENS,
    metric: Annotated[
        list[str] | None, typer.Option(help="file.py:name, a function of (request, turn). Repeat it.")
    ] = None,
    fact: Annotated[list[str] | None, typer.Option(help="Text that should survive to the end. Repeat it.")] = None,
    facts: Annotated[Path | None, typer.Option(help="A file of such facts, one a line.")] = None,
    prices: Annotated[
        str | None, typer.Option(help="A model's name, or dollars a million tokens as IN or IN,OUT.")
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="[FILE]", help="JSON, to standard output or a file.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="[FILE]", help="CSV, to standard output or a file.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report.")] = None,
) -> None:
    """Replay recorded runs through each compressor, and show what it would have cost and lost."""
    outputs = [path.resolve() for path in (json, csv, html) if path]
    if len(set(outputs)) < len(outputs):
        raise ConfigurationError("Only one of --json, --csv and --html can go to one place. Name a file for each.")
    for path in (json, csv, html):
        check_writable(path)
    swept: dict[str, list[Any]] = {}
    for setting, values in map(_parse_sweep, sweep or ()):
        swept.setdefault(setting, []).extend(values)
    if window is None and "window" not in swept:
        raise ConfigurationError("Give --window, the context window to replay at, such as --window 16000.")
    if api_base and not (retrieval_model or judge):
        raise ConfigurationError("--api-base needs --retrieval-model or --judge too.")
    if bool(probes) != bool(judge) or (reader and not judge):
        raise ConfigurationError("--probes FILE and --judge MODEL go together. Give both.")
    with prints_to_stderr():
        comparison = experiments.compare(
            *files,
            window=window,
            variants={name: load_object(name) if _is_target(name) else name for name in variant} if variant else None,
            sweep=swept,
            retrieval_model=retrieval_model and Model(retrieval_model, api_base=api_base),
            probes=probes,
            judge=judge and Model(judge, api_base=api_base),
            reader=reader and Model(reader, api_base=api_base),
            metrics=[load_object(name) for name in metric or ()],
            max_cost=max_cost,
            max_tokens=max_tokens,
            facts=[*(fact or ()), *(_read_facts(facts) if facts else ())],
            prices=prices and _parse_prices(prices),
        )
    for warning in comparison.warnings:
        say(f"Warning: {warning}", "yellow")
    if STANDARD_OUTPUT not in (json, csv, html):
        print(dataclasses.replace(comparison, warnings=[]))
    # Excel reads a CSV file as UTF-8 only if it starts with the mark.
    for path, render in ((json, comparison.to_json), (csv, comparison.to_csv), (html, comparison.to_html)):
        if path:
            content = render()
            write(path, content, "utf-8-sig" if path is csv and not content.isascii() else "utf-8")


def probes(
    files: Annotated[list[str], typer.Argument(metavar="RUNS", help="Transcripts, folders of them, or stores.")],
    model: Annotated[str, typer.Option("--model", "-m", help="The writer. Its window must hold a whole run.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A file. By default, standard output.")
    ] = STANDARD_OUTPUT,
    turns: Annotated[int, typer.Option(help="At how many turns of each run to ask.")] = 2,
    questions: Annotated[int, typer.Option(help="The most probes at each of those.")] = 10,
    api_base: Annotated[str | None, typer.Option(help="The URL of the model's server.")] = None,
    max_cost: _MaxCost = MAX_COST,
    max_tokens: _MaxTokens = MAX_TOKENS,
) -> None:
    """Have a model write questions about recorded runs, for `compare --probes`."""
    check_folder(output)
    written = experiments.write_probes(
        *files,
        model=Model(model, api_base=api_base),
        path=None if output == STANDARD_OUTPUT else output,
        turns=turns,
        questions=questions,
        max_cost=max_cost,
        max_tokens=max_tokens,
    )
    if output == STANDARD_OUTPUT:
        write(output, as_json(written))
    else:
        say(f"Wrote {counted(len(written), 'probe')} to {output}. Read them before you rely on them.")


class CompareCommand(TyperCommand):
    """Lets --json and --csv stand alone, for standard output, or take the name of a file to write."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed, doubtful = [], []
        for argument, following in zip(args, [*args[1:], "--"], strict=False):
            completed.append(argument)
            if argument in ("--json", "--csv", "--html") and not may_overwrite(Path(following)):
                doubtful.append((argument, following))
            if argument in ("--json", "--csv") and following != "-" and not _is_output(following):
                completed.append("-")
        rest = super().parse_args(ctx, completed)
        for option, name in doubtful:
            # With no other transcript, `--json run.json` has one reading only.
            if option == "--html" or len(ctx.params["files"]) > 1:
                raise ConfigurationError(
                    f"In `{option} {name}`, {name} could be a transcript to compare or the file to write, and it is "
                    f"not an earlier report. To compare it, put it before {option}, and use `{option} -` to print the "
                    "result. To write a report, name another file."
                )
        return rest


def _is_output(name: str) -> bool:
    return not (name.startswith("-") or is_address(name) or Path(name).is_dir()) and may_overwrite(Path(name))


def _is_target(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def _parse_sweep(text: str) -> tuple[str, list[Any]]:
    setting, _, listed = text.partition("=")
    try:
        return setting.strip(), list(ast.literal_eval(f"({listed},)"))
    except (ValueError, SyntaxError):
        raise ConfigurationError(
            f"--sweep takes SETTING=VALUE,VALUE such as threshold=0.5,0.8, not {text!r}."
        ) from None


def _parse_prices(text: str) -> Any:
    try:
        numbers = tuple(float(part.strip(" $")) for part in text.split(","))
    except ValueError:
        return text
    return numbers[0] if len(numbers) == 1 else numbers


def _read_facts(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _LARGEST_FACTS_FILE:
            raise ConfigurationError(f"{path} should be a text file of at most 1 MB, with one fact a line.")
        text = text_of(path.read_bytes())
    except OSError as error:
        raise ConfigurationError(f"Cannot read the facts in {path}: {error.strerror}.") from error
    except NotTextError as error:
        raise ConfigurationError(f"{path} {error}. --facts takes a text file with one fact a line.") from None
    return [line.strip() for line in text.split("\n") if line.strip()]
