"""A type as a JSON schema for a model, and a model's JSON as that type."""

import json
import re
from typing import Any

import pydantic

from strategraph._callables import snake_case
from strategraph._text import one_line
from strategraph.errors import ConfigurationError

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)```", re.DOTALL | re.IGNORECASE)


class OutputSchema:
    def __init__(self, kind: Any) -> None:
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
            self.schema = self._adapter.json_schema()
        except pydantic.PydanticUserError:
            raise ConfigurationError(
                f"An output type is a pydantic model, or a type made of JSON, not {kind!r}."
            ) from None
        self.title = kind.__name__ if isinstance(kind, type) else re.sub(r"[\w<>]+\.", "", str(kind))
        self.name = re.sub(r"[^a-z0-9]+", "_", snake_case(self.title)).strip("_")[:50] or "output"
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
            raise ValueError(one_line("; ".join(problems), 1_000)) from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({error})") from None


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        if len(fenced := _FENCED.findall(text)) != 1:
            raise
        return json.loads(fenced[0])
