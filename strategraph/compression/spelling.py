"""A compressor as the Python that builds it, for tables, pictures and code to paste."""

import dataclasses
from datetime import datetime
from typing import Any

from strategraph._callables import lambda_source, name_of, readable_name
from strategraph.compression.coding_concepts import CODING_CONCEPTS
from strategraph.compression.facts import Concept, FactType, RetrieveFactsFromHistory
from strategraph.compression.tiered import Tiered


def spell(value: Any, brief: bool = False) -> str:
    """Settings left at their defaults are left out. A user's own function is just its name.

    `brief` is for pictures: a concept is then its keyword alone.
    """
    if isinstance(value, Tiered):
        return f"Tiered({', '.join(spell(tier, brief) for tier in value.tiers)})"
    if isinstance(value, RetrieveFactsFromHistory):
        concepts = (
            ["*CODING_CONCEPTS"] if value.concepts == CODING_CONCEPTS else [spell(c, brief) for c in value.concepts]
        )
        is_default = value == RetrieveFactsFromHistory(*value.concepts)
        settings = [] if is_default else [f"max_tokens={value.max_tokens}"]
        return f"RetrieveFactsFromHistory({', '.join([*concepts, *settings])})"
    if isinstance(value, Concept) and brief:
        return value.keyword
    if isinstance(value, Concept):
        return f"Concept({value.keyword!r}, {value.description!r}, FactType.{FactType(value.fact_type).name})"
    if dataclasses.is_dataclass(value):
        given = (field for field in dataclasses.fields(value) if field.init)
        changed = [f"{f.name}={spell(getattr(value, f.name))}" for f in given if getattr(value, f.name) != f.default]
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, datetime):
        return repr(value.timestamp())
    if callable(value):
        if brief and lambda_source(value):
            return readable_name(value)
        return name_of(value) if hasattr(value, "__name__") else f"{name_of(value)}(...)"
    return repr(value)
