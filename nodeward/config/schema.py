"""The models as schemas: JSON Schema for editors, and the narrower kind that Kubernetes takes."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from nodeward.config.keys import Key, Value, keys_of

Schema = dict[str, Any]
# A config file may hold ${NAME} in the place of any value. A resource has one type for each key.
Dialect = Literal["config", "policy", "resource"]

_TYPES = {"switch": "boolean", "whole number": "integer", "number": "number"}
_PATTERNS = {
    "duration": r"^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$",
    "share": r"^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$",
    "name": r"^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$",
    "time of day": r"^([01]?[0-9]|2[0-3]):[0-5][0-9]$",
    "URL": r"^https?://",
    "address": r":[0-9]{1,5}$",
}
_REFERENCE = {"type": "string", "pattern": r"\$\{"}
_ANYTHING = "x-kubernetes-preserve-unknown-fields"


def editor_schema(model: type[BaseModel], dialect: Dialect, title: str) -> Schema:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return head | block_schema(model, dialect)


def block_schema(model: type[BaseModel], dialect: Dialect) -> Schema:
    keys = keys_of(model)
    schema: Schema = {"type": "object", "properties": {k.name: _key(k, dialect) for k in keys}}
    if required := [key.name for key in keys if key.required]:
        schema["required"] = required
    # Kubernetes knows no other keys in any case.
    if dialect != "resource" and model.model_config.get("extra") == "forbid":
        schema["additionalProperties"] = False
    return schema


def _key(key: Key, dialect: Dialect) -> Schema:
    schema, meaning = _value(key.value, dialect), key.meaning
    if key.default not in (None, [], {}):
        if dialect == "resource":
            # The API server would write a default into each object, where it would never change.
            meaning = f"{meaning} Default: {json.dumps(key.default)}.".strip()
        else:
            schema["default"] = key.default
    return ({"description": meaning} if meaning else {}) | schema


def _value(value: Value, dialect: Dialect) -> Schema:
    if value.kind == "anything" or (value.kind == "either" and dialect == "resource"):
        return {_ANYTHING: True} if dialect == "resource" else {}
    parts = [_value(part, dialect) for part in value.parts]
    others: list[Schema] = []
    if value.model:
        schema = block_schema(value.model, dialect)
        others = [{"enum": list(value.choices)}] if value.choices else []
    elif value.kind == "either":
        schema = {"anyOf": parts}
    elif value.kind == "map":
        schema = {"type": "object"}
        schema |= parts[0] if parts[0] == {_ANYTHING: True} else {"additionalProperties": parts[0]}
    elif value.kind == "list":
        schema = {"type": "array", "items": parts[0]} | _lengths(value, "Items")
        others = parts if value.accepts_single else []
    else:
        schema = _scalar(value, dialect)
        narrow = value.kind in (*_TYPES, *_PATTERNS, "choice")
        others = [_REFERENCE] if narrow and dialect == "config" else []
    return {"anyOf": [schema, *others]} if others and dialect != "resource" else schema


def _scalar(value: Value, dialect: Dialect) -> Schema:
    if value.kind == "choice":
        numbers = all(isinstance(choice, int) for choice in value.choices)
        return {"type": "integer" if numbers else "string", "enum": list(value.choices)}
    if value.kind in _TYPES:
        return {"type": _TYPES[value.kind]} | _range(value, dialect)
    if value.kind == "share":
        share = {"minimum": 0, "pattern": _PATTERNS["share"]}
        if dialect == "resource":
            return {"x-kubernetes-int-or-string": True, **share}
        return {"type": ["integer", "string"], **share}
    if value.kind in _PATTERNS:
        return {"type": "string", "pattern": _PATTERNS[value.kind]}
    # A file's scalars are all read as text, so `true` and `1.10` need no quotes there.
    types = "string" if dialect == "resource" else ["string", "number", "boolean"]
    return {"type": types} | _lengths(value, "Length")


def _lengths(value: Value, unit: str) -> Schema:
    words = {"min_length": f"min{unit}", "max_length": f"max{unit}"}
    return {word: value.bounds[bound] for bound, word in words.items() if bound in value.bounds}


def _range(value: Value, dialect: Dialect) -> Schema:
    schema: Schema = {}
    for closed, strict, word in (("ge", "gt", "Minimum"), ("le", "lt", "Maximum")):
        if closed in value.bounds:
            schema[word.lower()] = value.bounds[closed]
        elif strict in value.bounds and dialect == "resource":
            schema |= {word.lower(): value.bounds[strict], f"exclusive{word}": True}
        elif strict in value.bounds:
            schema[f"exclusive{word}"] = value.bounds[strict]
    return schema
