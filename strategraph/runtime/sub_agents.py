"""An agent as another's tool."""

import asyncio
from typing import Any

from strategraph._secrets import without_secrets
from strategraph._text import digest
from strategraph.errors import (
    CompressionError,
    ConfigurationError,
    LimitExceededError,
    ModelError,
    NodeError,
    ToolError,
)
from strategraph.graph.approvals import approvals_of
from strategraph.graph.parts import Part
from strategraph.runtime.context import Context
from strategraph.runtime.leftovers import calls_finished_in
from strategraph.runtime.limits import Limits
from strategraph.runtime.nesting import open_scope, walk
from strategraph.runtime.plan import Plan
from strategraph.runtime.tool_calls import call_position
from strategraph.tools.tool import Tool


def sub_agent_tool(
    name: str, description: str, agent: Plan | Part, limits: Limits | None = None, deps: Any = None
) -> Tool[..., Any]:
    """Without `limits` of its own, it may take as many steps as its caller; and it has the caller's `deps`."""
    if not isinstance(description, str) or not description.strip():
        raise ConfigurationError("A sub-agent needs a description, which is how the model knows when to use it.")

    async def delegate(ctx: Context, task: str) -> Any:
        """
        Args:
            task: What to do, with all that is needed for it. The agent sees nothing of this conversation.
        """
        plan = agent if isinstance(agent, Plan) else ctx._plan.plan_of(agent)
        assert plan
        own = limits or Limits(ctx._allowance.limits.max_steps, None, None, None)
        opening = {"history": "fresh", "agent": name, "model": plan.model.name, "task": digest(task)}
        inner, value = await open_scope(ctx, plan, f"[{call_position.get()}]", opening, task, limits=own)
        inner.deps = ctx.deps if deps is None else deps
        try:
            async with asyncio.timeout(inner._allowance.seconds_left) as deadline:
                return await walk(inner, value)
        except LimitExceededError as error:
            if inner._allowance.is_callers(error):
                raise
            limit = error.limit
        except TimeoutError:
            if not deadline.expired():
                raise
            limit = "max_seconds"
        except (ModelError, NodeError, CompressionError) as error:
            if done := calls_finished_in(ctx._session, [inner._scope]):
                raise ToolError(f"{type(error).__name__}: {without_secrets(str(error))}\n{done}") from error
            raise
        done = calls_finished_in(ctx._session, [inner._scope])
        raise ToolError(f"{name} reached its {limit} without an answer. Give it a smaller task.\n{done}".strip())

    # To run it again is to go on from its last step, so none of its own tools runs twice.
    made: Tool[..., Any] = Tool(delegate, name, description, idempotent=True)
    made._plan, made._part = (agent, None) if isinstance(agent, Plan) else (None, agent)
    made._approvals = agent.approvals if isinstance(agent, Plan) else approvals_of(agent.graph, agent.tools or ())
    return made
