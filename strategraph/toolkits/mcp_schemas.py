"""An MCP tool's schema in a form that providers accept. One that they refuse would fail every request."""

import contextlib
from typing import Any

from strategraph.tools.arguments import Schema, forms_of

_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_INNER = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")


def for_providers(schema: Schema) -> Schema:
    """A plain object with `properties`, whose arrays have `items`. It may allow more than the original."""
    plain = {key: value for key, value in schema.items() if key not in _COMBINING}
    if plain != schema:
        with contextlib.suppress(Exception):  # A server's schema can be anything.
            plain |= _any_of(forms_of(schema, schema))
    return dict(_with_items(plain | {"type": "object", "properties": plain.get("properties") or {}}))


def _any_of(forms: list[Schema]) -> Schema:
    options: dict[str, list[Any]] = {}
    for form in forms:
        for name, schema in form.get("properties", {}).items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    return {
        "properties": {name: {"anyOf": each} if each[1:] else each[0] for name, each in options.items()},
        "required": [name for name in options if all(name in form.get("required", ()) for form in forms)],
    }


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: _with_items(schema[key]) for key in _INNER if key in schema}
    for key in _BY_NAME:
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _with_items(each) for name, each in schema[key].items()}
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        schema.setdefault("items", {})
    return schema
