"""What a finished step leaves in the log and beside it."""

from typing import Any

from strategraph.errors import NodeError
from strategraph.graph.edge import FINISH, START
from strategraph.log.events import Data, EventType
from strategraph.log.scope import is_retry
from strategraph.log.store import Scratch
from strategraph.runtime.context import Context
from strategraph.runtime.failures import error_record, unstorable
from strategraph.runtime.plan import Route
from strategraph.tools.results import Reply, is_results, messages_in


def stage_step(ctx: Context, route: Route, value: Any, caught: Exception | None, seconds: float) -> Scratch:
    """Stage its events, and give the changes to the scratch area that must be written with them."""
    journal, scope, target = ctx._journal, ctx._scope, route.edge.target
    step: Data = {"node": scope.run.node, "next": target, "edge": route.position, "seconds": int(seconds * 1e5) / 1e5}
    if caught is not None:
        step["error"] = error_record(caught)
        if route.transform:
            step["transformed"] = True
    if ctx._too_big:
        step["too_big"] = True
    if ctx._verbose:
        ctx.log.debug("step", next=target, step=journal.step, error=caught and type(caught).__name__)
    ends_run = target == FINISH and not scope.parent
    if ends_run and scope.unanswered:
        ctx._models.keep_unanswered()
    journal.stage(EventType.STEP, step)
    if ends_run:
        journal.stage(EventType.RUN_ENDED, {"status": "finished", **_output_record(ctx, value)})
        return journal.session.scratch.clearing()
    scratch: dict[str, Data | None] = {}
    # A node that is tried again after an error keeps what its tools gave, so that none runs twice.
    if (scope.run.started_calls or scope.children) and not is_retry(step):
        inner = [path for child in scope.children.values() for path in child.scratch_paths()] if scope.children else ()
        scratch = journal.session.scratch.clearing([scope.path, *inner])
    scratch[scope.value_key] = {"value": encode(ctx, value)}
    if ctx._state.objects:
        scratch |= ctx._state.changes()
    return scratch


def as_output(ctx: Context, value: Any) -> Any:
    """A subgraph can hand calls or results on to the graph around it, whose history they belong to."""
    hands_on = ctx._scope.opening.get("history") == "shared"
    if isinstance(value, Reply) and not (hands_on and value.tool_calls):
        value.raise_if_incomplete()
        return ctx._plan.toolbox.tools[value._final]._read_output(value.text) if value._final else value.text
    for message in messages_in(value) if is_results(value) and not hands_on else ():
        ctx._journal.add_message(message)
    return value


def _output_record(ctx: Context, output: Any) -> Data:
    conversation = ctx._scope.conversation
    last = conversation.originals.get(conversation.last_id)
    if last and isinstance(output, str) and last.content == output:
        return {"output_message": last.id}
    return {"output": encode(ctx, output)}


def encode(ctx: Context, value: Any) -> Any:
    try:
        return ctx._plan.codec.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        maker = "The edge from START" if ctx.node == START else f"The node {ctx.node!r}"
        raise NodeError(f"{maker} gave {unstorable(error)}") from None
