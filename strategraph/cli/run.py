"""strategraph run"""

import contextlib
import sys
from typing import Annotated, Any

import typer

from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli.progress import Progress
from strategraph.cli.targets import load_strategy
from strategraph.cli.terminal import answer, say
from strategraph.errors import ConfigurationError
from strategraph.graph.strategy import Strategy
from strategraph.llm import local
from strategraph.llm.model import Model
from strategraph.nodes import Compress, LoopGuard
from strategraph.runtime.result import RunResult
from strategraph.runtime.stream import RunStream
from strategraph.strategies import single_run_with_history_compression
from strategraph.toolkits import read_only_file_tools

SYSTEM_PROMPT = (
    "You answer questions about the files in the working folder. Use the tools to look at the files, "
    "then answer briefly from what they contain."
)
# Without an example in its own call format, SmolLM invents absolute paths.
_SMOLLM_PROMPT = (
    "You answer questions about files. Always read the file first. For a question about a.txt, reply:\n"
    '<tool_call>[{"name": "read_file", "arguments": {"path": "a.txt"}}]</tool_call>'
)


def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to ask about the files in this folder.")],
    model: Annotated[
        str | None,
        typer.Option(envvar="STRATEGRAPH_MODEL", help="A litellm name or local/...; by default a small local model."),
    ] = None,
    api_base: Annotated[str | None, typer.Option(help="The URL of the model's server.")] = None,
    strategy: Annotated[
        str | None,
        typer.Option(help="A prebuilt's name or file.py:name; by default compression with a loop guard."),
    ] = None,
    context_window: Annotated[
        int | None, typer.Option(min=1, help="In tokens, for a model whose window litellm does not know.")
    ] = None,
    max_steps: Annotated[int, typer.Option(min=1, help="Stop after this many nodes.")] = 2_500,
    max_cost: Annotated[float | None, typer.Option(help="Stop after this many US dollars.")] = None,
) -> None:
    """Run an agent that can list and read this folder. Only its answer goes to standard output."""
    if not task.strip():
        raise ConfigurationError('The task is empty. Try: strategraph run "What is in README.md?"')
    with contextlib.redirect_stdout(sys.stderr):  # A user's nodes may print.
        graph = load_strategy(strategy) if strategy else None
        chosen = Model(model or _default_model(api_base), api_base=api_base, context_window=context_window)
        tiny = chosen.name.startswith("local/") and "smollm" in chosen.name.lower()
        agent = Agent(
            chosen,
            read_only_file_tools(),
            system_prompt=_SMOLLM_PROMPT if tiny else SYSTEM_PROMPT,
            strategy=graph or default_strategy(tiny),
            max_steps=max_steps,
            max_cost=max_cost,
        )
        result = run_blocking(_watch(agent.stream(task)))
    answer(_as_text(result.output))


def default_strategy(tiny_model: bool) -> Strategy:
    strategy = single_run_with_history_compression()
    strategy.insert(LoopGuard(), before="execute_tool")
    if tiny_model:
        # Once it repeats itself it never stops, and it takes `recall` for a way to read files.
        strategy.replace("loop_guard", LoopGuard(max_repeats=1, warnings=0))
        strategy.replace("compress", Compress(recall=False))
    return strategy


def _default_model(api_base: str | None) -> str:
    if api_base:
        raise ConfigurationError("--api-base needs a model too, such as --model openai/my-model.")
    local.require_extra()
    say(
        f"Using {local.DEFAULT_MODEL}, a small model for trying things out. "
        "For real work, pass --model or set STRATEGRAPH_MODEL.",
        "yellow",
    )
    return local.DEFAULT_MODEL


async def _watch(stream: RunStream) -> RunResult:
    progress = Progress()
    async with stream:
        async for event in stream:
            progress.show(event)
    progress.summarise(stream.result)
    return stream.result


def _as_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    import pydantic_core

    return pydantic_core.to_json(output, fallback=str).decode()
