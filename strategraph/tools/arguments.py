"""A tool's parameters: their JSON schema, and checking and mending a model's arguments against it."""

import functools
import inspect
import json
import typing
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from strategraph._callables import AnyCallable, annotations_of
from strategraph._text import one_line
from strategraph.errors import ConfigurationError, ToolError
from strategraph.tools.plain_data import plain_data


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Arguments:
    """A function's parameters as a pydantic model, which gives their schema and checks a call."""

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

    def repaired_if_invalid(self, arguments_json: str) -> str:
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


Schema = dict[str, Any]
_TYPES = {str: "string", dict: "object", list: "array", type(None): "null"}


def repaired(arguments_json: str, schema: Schema) -> str:
    """With objects and lists that came as JSON text decoded, and nulls that stand for "not given" left out."""
    try:
        given = json.loads(arguments_json)
        mended = _repair(given, forms_of(schema, schema), schema)
        return arguments_json if mended == given else json.dumps(mended, allow_nan=False)
    except Exception:  # A server's schema can be anything.
        return arguments_json


def forms_of(schema: Any, root: Schema) -> list[Schema]:
    """The alternatives that a schema allows, each with no reference or union at its top."""
    if not isinstance(schema, dict):
        return [{}] if schema else []
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
    parts = [[part] for part in schema.get("allOf", ())] + [schema[key] for key in ("anyOf", "oneOf") if key in schema]
    if "$ref" in schema:
        parts.append([functools.reduce(dict.__getitem__, schema["$ref"].removeprefix("#").split("/")[1:], root)])
    forms = [own]
    for options in parts:
        forms = [_both(form, other) for option in options for other in forms_of(option, root) for form in forms]
    return forms


def _both(form: Schema, other: Schema) -> Schema:
    properties = dict(other.get("properties", {}))
    for name, schema in form.get("properties", {}).items():
        properties[name] = {"allOf": [schema, properties[name]]} if name in properties else schema
    required = [*form.get("required", ()), *other.get("required", ())]
    return other | form | {"properties": properties, "required": required}


def _repair(value: Any, forms: list[Schema], root: Schema) -> Any:
    if isinstance(value, str) and not _allowing(value, forms):
        decoded = _decoded(value)
        if isinstance(decoded, dict | list) and _allowing(decoded, forms):
            value = decoded
    if isinstance(value, dict):
        return _repair_object(value, _allowing(value, forms), root)
    if isinstance(value, list):
        forms = _allowing(value, forms)
        return [
            _repair(item, forms_of({"anyOf": [_item(form, place) for form in forms]}, root), root)
            for place, item in enumerate(value)
        ]
    return value


def _repair_object(value: dict[str, Any], forms: list[Schema], root: Schema) -> dict[str, Any]:
    forms = [form for form in forms if _might_be(value, form)] or forms
    mended = {}
    for name, item in value.items():
        named = [form["properties"][name] for form in forms if name in form.get("properties", {})]
        others = [schema for form in forms if name not in form.get("properties", {}) for schema in _extras(form)]
        allowed = forms_of({"anyOf": named + others or [True]}, root)
        is_optional = named and not any(name in form.get("required", ()) for form in forms)
        if not (item is None and is_optional and not _allowing(None, allowed)):
            mended[name] = _repair(item, allowed, root)
    return mended


def _might_be(value: dict[str, Any], form: Schema) -> bool:
    """Tells the members of a union apart, by their required fields and their tags."""
    tags = {name: p["const"] for name, p in form.get("properties", {}).items() if isinstance(p, dict) and "const" in p}
    return value.keys() >= set(form.get("required", ())) and all(value.get(name) in (tags[name], None) for name in tags)


def _extras(form: Schema) -> list[Any]:
    stated = [form["additionalProperties"]] if "additionalProperties" in form else []
    return [*form.get("patternProperties", {}).values(), *stated]


def _item(form: Schema, place: int) -> Any:
    first, rest = form.get("prefixItems", []), form.get("items", True)
    if isinstance(rest, list):  # A tuple, before JSON Schema 2020.
        first, rest = rest, form.get("additionalItems", True)
    return first[place] if place < len(first) else rest


def _allowing(value: Any, forms: list[Schema]) -> list[Schema]:
    """Those that allow a value of this type."""

    def allows(form: Schema) -> bool:
        if value is None and form.get("nullable"):
            return True
        if "type" in form:
            return _TYPES[type(value)] in ([form["type"]] if isinstance(form["type"], str) else form["type"])
        return type(value) in map(type, [form["const"]] if "const" in form else form.get("enum", [value]))

    return list(filter(allows, forms))


def _decoded(value: Any) -> Any:
    try:
        while isinstance(value, str):
            value = json.loads(value)
    except ValueError:
        return None
    return value
