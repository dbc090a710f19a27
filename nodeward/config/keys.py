"""The keys of a model, as the person who writes the file sees them.

pydantic's own schema describes values after they are parsed, when `5m` has become 300.0.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeGuard, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, SecretStr
from pydantic.fields import FieldInfo

from nodeward.config.fields import Address, PublicUrl, Url
from nodeward.config.roles import PersonalToken
from nodeward.model.fields import Duration, Name, Share, format_duration
from nodeward.policies.spec.windows import TimeOfDay

_PLAIN: Mapping[object, str] = {
    bool: "switch",
    int: "whole number",
    float: "number",
    str: "text",
    Path: "path",
    SecretStr: "secret",
}
# Each of these is known by its validator.
_NAMED = (
    (Duration, "duration"),
    (Share, "share"),
    (Name, "name"),
    (Address, "address"),
    (Url, "URL"),
    (PublicUrl, "URL"),
    (TimeOfDay, "time of day"),
)
_BOUNDS = ("ge", "gt", "le", "lt", "min_length", "max_length")


@dataclass(frozen=True)
class Value:
    # One of the words above, or: choice, list, map, block, either, anything.
    kind: str
    bounds: Mapping[str, float] = field(default_factory=dict)
    # For a block, the words that may stand in its place.
    choices: tuple[Any, ...] = ()
    # What a list or a map holds, or the forms of an either.
    parts: tuple["Value", ...] = ()
    model: type[BaseModel] | None = None
    # A list that may be written as its only entry.
    accepts_single: bool = False


@dataclass(frozen=True)
class Key:
    name: str
    value: Value
    required: bool
    # As it would be written. None where there is none, and for a block.
    default: Any
    meaning: str
    # Accepted, and of no use to set.
    hidden: bool


def keys_of(model: type[BaseModel]) -> list[Key]:
    keys = []
    for attribute, info in model.model_fields.items():
        value = _value(info.annotation, info.metadata)
        meaning = _description(model, attribute)
        default = None if info.is_required() else info.get_default(call_default_factory=True)
        name, written = info.alias or attribute, _as_written(default, value)
        keys.append(Key(name, value, info.is_required(), written, meaning, bool(info.exclude)))
    return keys


def blocks_in(value: Value) -> list[type[BaseModel]]:
    return [value.model] if value.model else [m for part in value.parts for m in blocks_in(part)]


def _description(model: type[BaseModel], attribute: str) -> str:
    """A field that only overrides a default keeps the description of its base class."""
    fields = (base.model_fields.get(attribute) for base in model.__mro__ if _is_model(base))
    return next((" ".join(f.description.split()) for f in fields if f and f.description), "")


def _value(annotation: Any, marks: Iterable[Any] = ()) -> Value:
    origin, inside = get_origin(annotation), get_args(annotation)
    marks = [m for mark in marks for m in (mark.metadata if type(mark) is FieldInfo else [mark])]
    if origin is Annotated:
        return _value(inside[0], [*inside[1:], *marks])
    if origin in (Union, UnionType):
        forms = tuple(_value(form, marks) for form in inside if form is not NoneType)
        return forms[0] if len(forms) == 1 else Value("either", parts=forms)
    if origin is Literal:
        return Value("choice", choices=tuple(getattr(one, "value", one) for one in inside))
    readers = [mark.func for mark in marks if isinstance(mark, BeforeValidator)]
    if _is_model(annotation):
        if annotation is PersonalToken:
            return Value("either", parts=(Value("secret"), Value("block", model=annotation)))
        names = [info.alias or name for name, info in annotation.model_fields.items()]
        short = tuple(name for name in names if isinstance(_read(readers, name), dict))
        switch = (True, False) if isinstance(_read(readers, "true"), dict) else ()
        return Value("block", model=annotation, choices=short + switch)
    bounds = {b: getattr(mark, b) for mark in marks for b in _BOUNDS if hasattr(mark, b)}
    if origin in (list, set, frozenset, tuple):
        alone = _read(readers, "one") == ["one"]
        return Value("list", bounds, parts=(_value(inside[0]),), accepts_single=alone)
    if origin is dict:
        return Value("map", bounds, parts=(_value(inside[1]),))
    plain = Value(_PLAIN.get(annotation, "anything"), bounds)
    named = (word for alias, word in _NAMED if get_args(alias)[1] in marks)
    return replace(plain, kind=next(named, plain.kind))


def _read(readers: Iterable[Callable[..., Any]], text: str) -> object:
    """What a key's validators make of a bare word. That is how its short forms are found."""
    for reader in readers:
        with suppress(ValueError, TypeError):
            if (read := reader(text)) != text:
                return read
    return text


def _as_written(default: Any, value: Value) -> Any:
    if default is None or value.kind == "block":
        return None
    if value.kind == "duration":
        return format_duration(default)
    if value.kind == "list":
        return [_as_written(entry, value.parts[0]) for entry in default]
    return str(default) if isinstance(default, Path) else default


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    return is_class and issubclass(annotation, BaseModel)
