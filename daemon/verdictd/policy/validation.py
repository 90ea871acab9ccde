"""This module applies the schema. It words a document's faults for an operator, and gives editors a copy."""

import difflib
import json
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from verdictd.policy import schema
from verdictd.policy.document import Document, PolicyError
from verdictd.policy.schema import PolicyFile

T = TypeVar("T", bound=schema.KnownKeys)

_MAX_FAULTS = 10
_NEEDS = {
    "model_type": "needs keys and values",
    "dict_type": "needs keys and values",
    "string_type": "needs a single value",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "too_short": "needs at least one value",
    "string_pattern_mismatch": "holds a control character",
    **dict.fromkeys(
        ("float_parsing", "float_type", "finite_number", "less_than_equal", "greater_than_equal"),
        "must be a number from 0 to 1",
    ),
}


def validate(document: Document, model: type[T]) -> T:
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        faults = error.errors(include_url=False)[:_MAX_FAULTS]
        lines = (f"{document.origin(fault['loc'])}: {_describe(fault)}" for fault in faults)
        raise PolicyError("\n".join(lines)) from None


def suggestion(word: str, known: set[str], likeness: float = 0.6) -> str:
    close = difflib.get_close_matches(word[:80], sorted(known - {word}), n=1, cutoff=likeness)
    return f"; did you mean `{close[0]}`?" if close else ""


def _describe(fault: ErrorDetails) -> str:
    keys = [part for part in fault["loc"] if isinstance(part, str) and not part.startswith("<")]
    key = keys[-1][:80] if keys else "the file"
    if fault["type"] == "extra_forbidden":
        known = _all_keys(schema.KnownKeys)
        if key in known:
            return f"unknown key `{key}` in this place; check its indentation"
        return f"unknown key `{key}`{suggestion(key, known)}"
    if fault["type"] == "missing":
        return f"`{key}` is missing"
    subject = f"`{key}`" if keys else key
    if fault["type"] == "value_error":
        return f"{subject}: {fault['ctx']['error']}"
    needs = _NEEDS.get(fault["type"]) or fault["msg"].replace("Input should", "must").replace("String ", "")
    found = f", not {fault['input'][:80]!r}" if isinstance(fault["input"], str) else ""
    return f"{subject} {needs}{found}"


def _all_keys(model: type[schema.KnownKeys]) -> set[str]:
    own = {field.alias or name for name, field in model.model_fields.items()}
    return own.union(*map(_all_keys, model.__subclasses__()))


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        """A list may be left empty, and one item needs no brackets."""
        several = super().list_schema(schema)
        return {"anyOf": [several, several["items"], {"type": "null"}]}


def editor_schema() -> str:
    schema = PolicyFile.model_json_schema(schema_generator=_ForEditors)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=1) + "\n"
