"""Validating a model's answer about one concept."""

import re

import pydantic

from strategraph.errors import CompressionError


class Answer(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    facts: list[str] = pydantic.Field(validation_alias=pydantic.AliasChoices("facts", "fact"))
    outdated: list[int] = []

    @pydantic.field_validator("facts", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return [] if value is None else [value] if isinstance(value, str) else value


def parse_answer(text: str) -> Answer:
    """JSON, with or without a fence or a preamble. Small models answer in plain lines, which count too."""
    fenced = re.search(r"```(?:json)?\s*([\[{].*[\]}])\s*```", text, re.DOTALL)
    embedded = re.search(r"\{\s*\"facts?\".*\}", text, re.DOTALL)
    body = fenced[1] if fenced else embedded[0] if embedded else text
    if re.match(r"\[\s*[\"\]{]", body):
        body = f'{{"facts": {body}}}'
    try:
        if body.startswith("{") or '"facts"' in body:
            return Answer.model_validate_json(body)
        return Answer(facts=[re.sub(r"^\s*([-*•]|\d+[.)])\s+", "", line) for line in text.splitlines()])
    except pydantic.ValidationError as error:
        raise CompressionError(f"the answer is not in the form asked for ({error.errors()[0]['msg']})") from None
