"""The options that several commands share, and a way to declare a group of them once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from strategraph.distributed.shared import DEFAULT_QUEUE

Command = Callable[..., None]
SessionName = Annotated[str, typer.Argument(metavar="SESSION", help="As `strategraph sessions list` shows it.")]
Session = Annotated[str | None, typer.Option(metavar="ID", help="Continue this session, or start one of this name.")]
Store = Annotated[
    str | None,
    typer.Option(envvar="STRATEGRAPH_STORE", metavar="PATH|URL", help="By default, .strategraph/sessions.db here."),
]
User = Annotated[
    str | None, typer.Option(envvar="STRATEGRAPH_USER", metavar="NAME", help="Whose memory, in a shared store.")
]


@dataclasses.dataclass(frozen=True)
class Servers:
    """How a worker and its clients meet. Keys have no option, since a command line is visible to all."""

    store: Annotated[
        str | None,
        typer.Option(envvar="STRATEGRAPH_STORE", metavar="URL", help="The store of all workers and clients."),
    ] = None
    temporal: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="By default TEMPORAL_ADDRESS, or localhost:7233.")
    ] = None
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default TEMPORAL_NAMESPACE, or default.")
    ] = None
    task_queue: Annotated[
        str,
        typer.Option(envvar="STRATEGRAPH_TASK_QUEUE", metavar="NAME", help="One for each agent that workers serve."),
    ] = DEFAULT_QUEUE


def group(kind: type[Any], without: str = "") -> Callable[[Command], Command]:
    """Make each field of a dataclass an option. The command gets them together, in its parameter of that type."""
    defaults = kind()
    shared = {
        field.name: inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=getattr(defaults, field.name), annotation=field.type
        )
        for field in dataclasses.fields(kind)
        if field.name != without
    }

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        (name,) = (name for name in own if own[name].annotation is kind)
        del own[name]

        @functools.wraps(command, assigned=("__name__", "__doc__"))
        def grouped(**given: Any) -> None:
            command(**{name: kind(**{key: given.pop(key) for key in shared})}, **given)

        # Typer reads both.
        vars(grouped)["__signature__"] = inspect.Signature([*own.values(), *shared.values()])
        grouped.__annotations__ = {key: parameter.annotation for key, parameter in (own | shared).items()}
        return grouped

    return decorate
