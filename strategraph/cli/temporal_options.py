"""The options that a worker and its clients share. Keys have none, since a command line is visible to all."""

from typing import Annotated

import typer

Store = Annotated[
    str | None, typer.Option(envvar="STRATEGRAPH_STORE", metavar="URL", help="The store of all workers and clients.")
]
Temporal = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="By default TEMPORAL_ADDRESS, or localhost:7233.")
]
Namespace = Annotated[str | None, typer.Option(metavar="NAME", help="By default TEMPORAL_NAMESPACE, or default.")]
TaskQueue = Annotated[
    str, typer.Option(envvar="STRATEGRAPH_TASK_QUEUE", metavar="NAME", help="One for each agent that workers serve.")
]
