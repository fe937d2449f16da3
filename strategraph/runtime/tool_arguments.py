"""A tool's parameters: their JSON schema, and checking a model's arguments against it."""

import functools
import inspect
import typing
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from strategraph._callables import AnyCallable, annotations_of
from strategraph._text import one_line
from strategraph.errors import ConfigurationError, ToolError
from strategraph.runtime.argument_repair import repaired
from strategraph.runtime.plain_data import plain_data


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Arguments:
    def __init__(self, function: AnyCallable, name: str) -> None:
        self._name = name
        partial = function if isinstance(function, functools.partial) else None
        doc = docstring_parser.parse(inspect.getdoc(partial.func if partial else function) or "")
        self.summary = (doc.description or "").strip()
        described = {parameter.arg_name: parameter.description for parameter in doc.params}
        hints = annotations_of(function)
        self._parameters: list[tuple[inspect.Parameter, str | None]] = []
        """Each with the name of its field, or None if it takes the context."""
        fields: dict[str, Any] = {}
        extra: typing.Literal["allow", "forbid"] = "forbid"
        for parameter in inspect.signature(function).parameters.values():
            hint = hints.get(parameter.name, Any)
            if parameter.kind is parameter.VAR_KEYWORD:
                extra = "allow"
            elif parameter.kind is parameter.VAR_POSITIONAL or (partial and parameter.name in partial.keywords):
                continue
            elif _is_context(parameter.name, hint):
                self._parameters.append((parameter, None))
            else:
                # Fields get neutral names, since pydantic reserves some that tools use, such as "schema".
                field = f"field_{len(fields)}"
                fields[field] = self._field(parameter, hint, described.get(parameter.name))
                self._parameters.append((parameter, field))
        try:
            self._model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra=extra), **fields)
            self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except pydantic.PydanticUserError as error:
            raise ConfigurationError(
                f"The tool {name!r} has a parameter that is not JSON ({error.message.split('. ')[0]}). "
                "Use JSON types or pydantic models, or bind that parameter with functools.partial."
            ) from error
        self.schema.pop("title", None)

    def _field(self, parameter: inspect.Parameter, hint: Any, description: str | None) -> tuple[Any, Any]:
        if isinstance(hint, str):
            raise ConfigurationError(
                f"The tool {self._name!r} annotates {parameter.name} as {hint!r}, which cannot be resolved. "
                "Define or import that type at the top level of the module."
            )
        default = ... if parameter.default is parameter.empty else parameter.default
        notes = typing.get_args(hint)[1:] if typing.get_origin(hint) is Annotated else ()
        description = next((note for note in notes if isinstance(note, str)), description)
        own = [note for note in (*notes, default) if isinstance(note, FieldInfo) and note.description]
        settings: dict[str, Any] = {"description": description} if description and not own else {}
        return Annotated[hint, pydantic.Field(alias=parameter.name, **settings)], default

    def bind(self, arguments_json: str, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        """Raises a ToolError that tells the model what to correct."""
        checked = self._checked(arguments_json)
        positional, named = [], dict(checked.model_extra or {})
        for parameter, field in self._parameters:
            value = ctx if field is None else getattr(checked, field)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return positional, named

    def values(self, arguments_json: str) -> dict[str, Any]:
        """The checked arguments by name, without the context."""
        checked = self._checked(arguments_json)
        named = {parameter.name: getattr(checked, field) for parameter, field in self._parameters if field}
        return {**(checked.model_extra or {}), **named}

    def normalised(self, arguments_json: str) -> str:
        """As JSON again, once converted and with the defaults filled in."""
        return self._checked(arguments_json).model_dump_json(by_alias=True, warnings=False, fallback=plain_data)

    def understood(self, arguments_json: str) -> str:
        """As given if that is valid, and otherwise with the slips mended that have only one meaning."""
        try:
            self._model.model_validate_json(arguments_json)
        except Exception:  # A user's validator can raise anything.
            return repaired(arguments_json, self.schema)
        return arguments_json

    def _checked(self, arguments_json: str) -> pydantic.BaseModel:
        try:
            return self._validated(arguments_json)
        except Exception:
            if (mended := repaired(arguments_json, self.schema)) == arguments_json:
                raise
        return self._validated(mended)

    def _validated(self, arguments_json: str) -> pydantic.BaseModel:
        try:
            checked: pydantic.BaseModel = self._model.model_validate_json(arguments_json)
        except pydantic.ValidationError as error:
            raise ToolError(self._explain(error)) from None
        return checked

    def _explain(self, error: pydantic.ValidationError) -> str:
        lines = [f"Invalid arguments for {self._name}:"]
        for problem in error.errors()[:10]:
            given = "" if problem["type"] == "missing" else f" (got {one_line(repr(problem['input']), 80)})"
            lines.append(f"- {'.'.join(map(str, problem['loc']))}: {problem['msg']}{given}")
        names = ", ".join(parameter.name for parameter, field in self._parameters if field) or "none"
        return "\n".join([*lines, f"Its parameters are: {names}. Correct the call and try again."])


def _is_context(name: str, hint: Any) -> bool:
    if isinstance(hint, str):
        return hint.partition("[")[0].rpartition(".")[2] == "Context"
    marked = any(getattr(kind, "_is_run_context", False) for kind in (hint, *typing.get_args(hint)))
    return marked or (name == "ctx" and hint is Any)
