"""Checks a document against a model, and explains each error with its file, line and key."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nodeward.config.documents import Document, KeyPath
from nodeward.config.drivers import DriverChoice, redact
from nodeward.errors import ConfigError
from nodeward.model.runbooks import ACTIONS
from nodeward.model.wording import did_you_mean, one_line

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text",
    "path_type": "a path",
    "list_type": "a list, such as [a, b]",
    "dict_type": "a block of keys and values",
    "model_type": "a block of keys and values",
}
_MOST_COMPLAINTS = 20
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most"}


def validate(
    model: type[Model], document: Document, actions: Mapping[str, bool] | None = None
) -> Model:
    secrets: list[str] = []
    context = {"folder": document.file.parent, "secrets": secrets, ACTIONS: actions or {}}
    try:
        return model.model_validate(document.data, context=context)
    except ValidationError as error:
        complaints = [
            f"{document.place(problem['loc'])}: {redact(_explain(model, problem), secrets)}"
            for problem in error.errors(include_url=False)[:_MOST_COMPLAINTS]
        ]
        # They quote the file, and go to the log and to `status`.
        complaints = [one_line(complaint, 1000) for complaint in complaints]
        if (more := error.error_count() - len(complaints)) > 0:
            complaints.append(f"and {more} more")
        # The cause is dropped on purpose: pydantic's own text would quote secrets.
        raise ConfigError("\n".join(complaints)) from None


def _explain(model: type[BaseModel], problem: ErrorDetails) -> str:
    kind, keys, context = problem["type"], problem["loc"], problem.get("ctx", {})
    if kind == "extra_forbidden":
        return _unknown_key(_model_at(model, keys[:-1]), str(keys[-1]))
    if kind == "missing":
        return "this key is required"
    if kind == "value_error":
        return str(context["error"])
    if kind == "too_short":
        return "it may not be empty"
    if kind in ("model_type", "dict_type"):
        # Do not quote the value: it is often a URL or a token.
        return f"it must be {_EXPECTED[kind]}"
    given = _describe(problem["input"])
    if kind in ("literal_error", "enum"):
        allowed = re.findall(r"'([^']*)'", context["expected"])
        hint = did_you_mean(str(problem["input"]), allowed)
        return f"{given} is not allowed{hint}. Allowed: {', '.join(allowed)}"
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"it must be {words} {context[bound]:g}, not {given}"
    return f"it must be {_EXPECTED[kind]}, not {given}" if kind in _EXPECTED else problem["msg"]


def _describe(value: object) -> str:
    if value in (None, {}):
        return "empty"
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a block"
    return f'"{one_line(str(value), 60)}"'


def _unknown_key(model: type[BaseModel], key: str) -> str:
    allowed, more = [str(f.alias) for f in model.model_fields.values() if not f.exclude], ""
    if issubclass(model, DriverChoice):
        allowed += model.installed()
        more = ". For another driver, install its package"
    return f"unknown key{did_you_mean(key, allowed)}. Allowed: {', '.join(allowed)}{more}"


def _model_at(model: type[BaseModel], keys: KeyPath) -> type[BaseModel]:
    for key in keys:
        if issubclass(model, DriverChoice):
            model = model.extended([key])
        for field in model.model_fields.values():
            if field.alias == key:
                model = _model_in(field.annotation) or model
                break
    return model


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
