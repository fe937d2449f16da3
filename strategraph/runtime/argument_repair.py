"""Mending the slips in a model's arguments that have only one meaning, going by the tool's JSON schema."""

import functools
import json
from typing import Any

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
