"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

SessionName = Annotated[str, typer.Argument(metavar="SESSION", help="As `strategraph sessions list` shows it.")]
Session = Annotated[str | None, typer.Option(metavar="ID", help="Continue this session, or start one of this name.")]
Store = Annotated[
    str | None,
    typer.Option(envvar="STRATEGRAPH_STORE", metavar="PATH|URL", help="By default, .strategraph/sessions.db here."),
]
NoStore = Annotated[bool, typer.Option("--no-store", help="Keep the session in memory only.")]
Model = Annotated[
    str | None,
    typer.Option(help="A litellm name or local/...; else the session's, STRATEGRAPH_MODEL, or a small local one."),
]
ApiBase = Annotated[str | None, typer.Option(help="The URL of the model's server.")]
Strategy = Annotated[
    str | None, typer.Option(help="A prebuilt's name or file.py:name; by default compression with a loop guard.")
]
OwnAgent = Annotated[
    str | None, typer.Option("--agent", metavar="TARGET", help="Your own Agent, as file.py:name, with its own tools.")
]
ContextWindow = Annotated[int | None, typer.Option(min=1, help="In tokens, if litellm does not know the model's.")]
MaxSteps = Annotated[int | None, typer.Option(min=1, help="Stop after this many nodes; by default 2,500.")]
MaxCost = Annotated[float | None, typer.Option(help="Stop after this many US dollars.")]
Trace = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML trace, even if the run fails.")]
Memory = Annotated[bool, typer.Option("--memory", help="Load AGENTS.md, and remember things from session to session.")]
User = Annotated[
    str | None, typer.Option(envvar="STRATEGRAPH_USER", metavar="NAME", help="Whose memory, in a shared store.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Allow writes, shell commands and MCP calls without asking.")]
RetrievalModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model that compresses the history; by default the agent's.")
]
Mcp = Annotated[
    list[str] | None, typer.Option(metavar="COMMAND", help="Add an MCP server's tools: its command or URL. Repeat it.")
]
AllowSecret = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="Let the file tools use this file of secrets. Repeat it.")
]
Env = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Pass this secret variable to the agent's shell. Repeat it.")
]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="A prebuilt's name, file.py:name or module:name.")]
PictureFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .mmd, .dot, .svg, .png, .html or .txt.")
]
