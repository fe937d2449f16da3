"""StructuredOutput."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any, Literal

from strategraph._checks import check_count
from strategraph.errors import ConfigurationError, ContextOverflowError, ModelError, NodeError, ToolError
from strategraph.graph.edge import FINISH
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Message
from strategraph.llm.model import Model
from strategraph.llm.request import OUTPUT_TOOL
from strategraph.nodes.compress import Compress
from strategraph.nodes.model_node import ModelNode
from strategraph.runtime.context import Context
from strategraph.tools.results import Reply, is_results, messages_in
from strategraph.tools.tool import Tool


@dataclass(frozen=True)
class _Form:
    """The function behind the tool. Equal for equal types, so that two nodes can ask for the same one."""

    kind: Any

    def __call__(self) -> None:
        raise ToolError("This tool is not on offer now.")


class StructuredOutput(ModelNode):
    """Gives an instance of a type, which the model fills in from the history.

    Text or tool results that it is given join the history first. A reply that already is such JSON costs no call.

    Args:
        type: A pydantic model, a dataclass, or a type such as `list[str]`.
        model: A `Model`, or a litellm name.
        repairs: How often the model is shown what was wrong and asked again, before a `ModelError`.
        mode: "schema" uses the provider's support for JSON schemas, and "tool" has the model call a tool.
            By default, each model that is asked, a fallback too, gets what suits it and the type.
        **params: Passed to litellm.
    """

    def __init__(
        self,
        type: Any,
        model: Model | str | None = None,
        *,
        repairs: int = 2,
        mode: Literal["schema", "tool"] | None = None,
        **params: Any,
    ) -> None:
        from strategraph.runtime.output_schema import OutputSchema  # It imports pydantic.

        check_count(repairs=repairs)
        if mode not in ("schema", "tool", None):
            raise ConfigurationError(f'mode= is "schema", "tool" or None, not {mode!r}.')
        self._output = OutputSchema(type)
        self._tool: Tool[..., Any] = Tool(_Form(type), f"give_{self._output.name}")
        self._tool.schema = {
            "name": self._tool.name,
            "description": "Call this to give what you are asked for.",
            "parameters": self._output.schema,
        }
        super().__init__(model, tools=[self._tool], **params)
        self._value_types = (type,)
        self._repairs = repairs
        self._mode = mode
        self._ends_the_run = False

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        model = [line for line in super()._describe(agent_model)[1] if not line.startswith("tools: ")]
        return "model", [f"gives {self._output.title}", *model, f"repairs: {self._repairs}"]

    async def __call__(self, ctx: Context, value: Any) -> Any:
        if not isinstance(value, Reply | str | Message | None) and not is_results(value):
            return self._checked(ctx, value)
        if isinstance(value, Reply):
            value.raise_if_incomplete()  # Putting half an answer into the form would hide that it is half.
        last = next(reversed(ctx._scope.conversation.messages), None)
        said = value.text if isinstance(value, Reply) else value
        in_history = isinstance(value, Reply) or (last is not None and last.role != "user" and last.content == said)
        if isinstance(said, str) and (in_history or self._ends_the_run):
            with contextlib.suppress(ValueError):
                return self._output.read(said)
        for message in () if in_history else [value] if isinstance(value, str) else messages_in(value):
            ctx.add_message(message)
        if in_history or (value is None and last and last.role == "assistant"):
            ctx.add_message("Now give that answer in the required form.")
        return await self._fill_in(ctx)

    def _checked(self, ctx: Context, value: Any) -> Any:
        try:
            return self._output.check(value)
        except ValueError as error:
            raise NodeError(
                f"The node {ctx.node!r} was given a value that is no {self._output.title}: {error}"
            ) from None

    async def _fill_in(self, ctx: Context) -> Any:
        settings, problem = self._settings(), ""
        for attempt in range(self._repairs + 1):
            reply = await ctx.call_model(model=self.model, **{**settings, **self.params})
            if not reply.cut_off or attempt == self._repairs:
                reply.raise_if_incomplete()
            call = next((call for call in reply.tool_calls if call.name == self._tool.name), None)
            try:
                output, problem = self._output.read(call.arguments_json if call else reply.text), ""
            except ValueError as error:
                output, problem = None, str(error)
            if reply.cut_off:
                problem = "it was cut off by the output limit"
            verdict = f"That is not a valid answer: {problem}. Give it again, corrected." if problem else "Accepted."
            for each in reply.tool_calls:
                text = verdict if each is call else f"Only {self._tool.name} can be used now."
                ctx._journal.add_message(Message("tool", text, (), each.id, bool(problem) or each is not call))
            if not problem:
                return output
            if call is None:
                ctx.add_message(f"{verdict} Its JSON schema: {json.dumps(self._output.schema, ensure_ascii=False)}")
        raise ModelError(
            f"The model gave no valid {self._output.title} in {self._repairs + 1} tries: {problem}. "
            "Allow more repairs, simplify the type or use a stronger model."
        )

    def _settings(self) -> dict[str, Any]:
        if self._mode == "schema":
            schema = {"name": self._output.name, "schema": self._output.schema}
            return {"tools": (), "response_format": {"type": "json_schema", "json_schema": schema}}
        return {"tools": self._offered_tools, OUTPUT_TOOL: self._mode or "any"}


def ending_in(strategy: Strategy, kind: Any) -> Strategy:
    """A copy whose output has this type. The model is told so at the start, which often saves the last call."""
    ending, node = strategy.copy(), StructuredOutput(kind)
    node._ends_the_run = True
    schema = json.dumps(node._output.schema, ensure_ascii=False)
    ending.instructions = (
        f"{ending.instructions}\n\nGive your final answer as JSON alone, in this schema: {schema}".strip()
    )
    ending.insert(node, before=FINISH, name="output")
    if compress := next((each for each in strategy._paths().values() if isinstance(each, Compress)), None):
        ending.edge(
            "output", ending.add(compress, "compress_for_output"), on_error=ContextOverflowError, transform=as_reply
        )
        ending.edge("compress_for_output", "output")
    return ending


def as_reply(ctx: Context, value: Any) -> Any:
    """A subgraph's answer is text, which Compress would take for more input although it is in the history."""
    said = ctx._scope.conversation.messages[-1:]
    return Reply(value) if said and said[0].role == "assistant" and said[0].content == value else value
