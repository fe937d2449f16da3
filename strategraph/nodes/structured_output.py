"""StructuredOutput."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, Literal

import pydantic

from strategraph import (
    ConfigurationError,
    Context,
    Message,
    Model,
    ModelError,
    NodeError,
    Reply,
    Spec,
    Tool,
    ToolError,
    is_results,
)

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)```", re.DOTALL | re.IGNORECASE)


class StructuredOutput:
    """Gives an instance of a type, which the model fills in from the history.

    Text or tool results that it is given join the history first. A reply that already is such JSON costs no call.

    Args:
        type: A pydantic model, a dataclass, or a type such as `list[str]`.
        model: A `Model`, or a litellm name.
        repairs: How often the model is shown what was wrong and asked again, before a `ModelError`.
        mode: "schema" uses the provider's support for JSON schemas, and "tool" has the model call a tool.
            By default, each model that is asked, a fallback too, gets what suits it and the type: a schema, or else
            a forced call, or else an offered one. If the provider refuses one, the next is tried.
        from_text: Whether any text that it is given may be the answer, and not only the model's last reply.
        **params: Passed to litellm.
    """

    def __init__(
        self,
        type: Any,
        model: Model | str | None = None,
        *,
        repairs: int = 2,
        mode: Literal["schema", "tool"] | None = None,
        from_text: bool = False,
        **params: Any,
    ) -> None:
        if not isinstance(repairs, int) or isinstance(repairs, bool) or repairs < 0:
            raise ConfigurationError(f"repairs must be a whole number, 0 or more, not {repairs!r}.")
        if mode not in ("schema", "tool", None):
            raise ConfigurationError(f'mode= is "schema", "tool" or None, not {mode!r}.')
        self.model = Model(model) if isinstance(model, str) else model
        self.repairs, self.mode, self.from_text, self.params = repairs, mode, from_text, params
        self._output = _OutputType(type)
        self.schema = self._output.schema
        """The JSON schema that the model is asked to follow."""
        self._tool: Tool[..., Any] = Tool(_Form(type), f"give_{self._output.name}")
        description = "Call this to give what you are asked for."
        self._tool.schema = {"name": self._tool.name, "description": description, "parameters": self.schema}
        self.spec()  # A Spec refuses wrong settings.

    def spec(self) -> Spec:
        """Tells the graph of its model, and of the type that must be stored."""
        settings = [f"gives {self._output.title}", f"repairs: {self.repairs}"]
        return Spec("model", settings, (), self.model, [self._tool], self.params, types=[self._output.type])

    async def __call__(self, ctx: Context, value: Any) -> Any:
        if not isinstance(value, Reply | str | Message | None) and not is_results(value):
            return self._checked(ctx, value)
        if isinstance(value, Reply):
            value.raise_if_incomplete()  # Putting half an answer into the form would hide that it is half.
        last = next(reversed(ctx.history.messages), None)
        said = value.text if isinstance(value, Reply) else value
        in_history = isinstance(value, Reply) or (last is not None and last.role != "user" and last.content == said)
        if isinstance(said, str) and (in_history or self.from_text):
            with contextlib.suppress(ValueError):
                return self._output.read(said)
        if is_results(value):
            ctx.add_results(value)
        elif isinstance(value, str | Message) and not in_history:
            ctx.add_message(value)
        if in_history or ctx.final_result or (value is None and last and last.role == "assistant"):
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
        for attempt in range(self.repairs + 1):
            reply = await ctx.call_model(model=self.model, **{**settings, **self.params})
            if not reply.cut_off or attempt == self.repairs:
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
                ctx.add_message(Message("tool", text, (), each.id, bool(problem) or each is not call))
            if not problem:
                return output
            if call is None:
                ctx.add_message(f"{verdict} Its JSON schema: {json.dumps(self.schema, ensure_ascii=False)}")
        raise ModelError(
            f"The model gave no valid {self._output.title} in {self.repairs + 1} tries: {problem}. "
            "Allow more repairs, simplify the type or use a stronger model."
        )

    def _settings(self) -> dict[str, Any]:
        if self.mode == "schema":
            schema = {"name": self._output.name, "schema": self.schema}
            return {"tools": (), "response_format": {"type": "json_schema", "json_schema": schema}}
        return {"tools": [self._tool], "output_tool": self.mode or "any"}


@dataclass(frozen=True)
class _Form:
    """The function behind the tool. Equal for equal types, so that two nodes can ask for the same one."""

    kind: Any

    def __call__(self) -> None:
        raise ToolError("This tool is not on offer now.")


class _OutputType:
    """A type as a JSON schema for a model, and a model's JSON as that type."""

    def __init__(self, kind: Any) -> None:
        self.type = kind
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
            self.schema = self._adapter.json_schema()
        except pydantic.PydanticUserError:
            raise ConfigurationError(
                f"An output type is a pydantic model, or a type made of JSON, not {kind!r}."
            ) from None
        self.title = kind.__name__ if isinstance(kind, type) else re.sub(r"[\w<>]+\.", "", str(kind))
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", self.title).lower()
        self.name = re.sub(r"[^a-z0-9]+", "_", words).strip("_")[:50] or "output"
        self._wrapped = self.schema.get("type") != "object"
        if self._wrapped:  # Providers take only an object.
            shared = {"$defs": self.schema.pop("$defs")} if "$defs" in self.schema else {}
            self.schema = {"type": "object", "properties": {"result": self.schema}, "required": ["result"], **shared}

    def check(self, value: Any) -> Any:
        return self._adapter.validate_python(value)

    def read(self, text: str) -> Any:
        """Raises ValueError with what the model should correct."""
        try:
            data = _json_in(text)
            if self._wrapped and isinstance(data, dict) and set(data) == {"result"}:
                data = data["result"]
            return self._adapter.validate_json(json.dumps(data), by_name=True)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or 'the value'}: {e['msg']}" for e in error.errors()[:10])
            raise ValueError("; ".join(problems)[:1_000]) from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({error})") from None


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        if len(fenced := _FENCED.findall(text)) != 1:
            raise
        return json.loads(fenced[0])
