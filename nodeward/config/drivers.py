"""Finds drivers by their entry points, and validates the settings of those from other packages."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self, get_args
from urllib.parse import quote, quote_plus

from pydantic import (
    BaseModel,
    Field,
    ModelWrapValidatorHandler,
    SecretStr,
    ValidationInfo,
    create_model,
    model_validator,
)

from nodeward.errors import ConfigError
from nodeward.model.fields import Section
from nodeward.model.wording import one_line

SCHEDULERS, POWER_DRIVERS, TRACKERS = (
    "nodeward.schedulers",
    "nodeward.power_drivers",
    "nodeward.trackers",
)


def load_factory(group: str, name: str) -> Callable[..., Any]:
    """Import the class or function that builds this driver."""
    found = entry_points(group=group, name=name)
    packages = " and ".join(sorted(point.dist.name for point in found if point.dist))
    if not found:
        raise ConfigError(f"no package registers the driver {name}. Install nodeward again")
    if len(found) > 1:
        raise ConfigError(f"{packages} each register a driver named {name}. Uninstall one of them")
    try:
        factory: Callable[..., Any] = found[name].load()
        inspect.signature(factory, eval_str=True)
    except Exception as error:
        why = one_line(f"{type(error).__name__}: {error}")
        raise ConfigError(f"the driver {name} of {packages} cannot be imported ({why})") from error
    return factory


class DriverChoice(Section):
    """A block that names a driver by a key. Built-in drivers are fields, and others are added."""

    group: ClassVar[str]
    # The fields that are not drivers.
    common: ClassVar[tuple[str, ...]] = ()

    @property
    def drivers(self) -> dict[str, Any]:
        """The settings of each driver that the block names."""
        given = {key: getattr(self, field) for key, field in self.driver_keys().items()}
        return {key: settings for key, settings in given.items() if settings is not None}

    @classmethod
    def driver_keys(cls) -> dict[str, str]:
        return {
            str(f.alias): name for name, f in cls.model_fields.items() if name not in cls.common
        }

    @classmethod
    def installed(cls) -> list[str]:
        """The other packages' drivers that could be named here. None is imported."""
        points = entry_points(group=cls.group)
        outside = {point.name for point in points if not point.module.startswith("nodeward.")}
        return sorted(outside - {field.alias for field in cls.model_fields.values()})

    @classmethod
    def extended(cls, keys: Collection[object]) -> type[Self]:
        """This model, with a field for each of these keys that names an installed driver."""
        if {*keys} <= {field.alias for field in cls.model_fields.values()}:
            return cls
        fields: dict[str, Any] = {
            f"driver_{name}": (_settings_model(cls.group, name) | None, Field(None, alias=name))
            for name in cls.installed()
            if name in keys
        }
        return create_model(cls.__name__, __base__=cls, **fields) if fields else cls

    @model_validator(mode="wrap")
    @classmethod
    def _with_outside_drivers(
        cls, given: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        try:
            model = cls.extended(given) if isinstance(given, dict) else cls
        except ConfigError as error:
            raise ValueError(str(error)) from error
        if model is cls:
            return handler(given)
        # Another package's validator may quote a secret, so `validate` is told what to hide.
        (info.context or {}).get("secrets", []).extend(_written_secrets(model, given))
        try:
            return model.model_validate(given, context=info.context)
        except ValueError:
            raise
        except Exception as error:  # noqa: BLE001 - a bug in another package's validator
            raise ValueError(f"the driver failed to read its settings ({error!r})") from None


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also as `repr` or a URL would escape it."""
    forms = {form for s in secrets if s for form in (s, repr(s)[1:-1], quote(s), quote_plus(s))}
    for secret in sorted(forms, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def secrets_in(settings: object) -> list[str]:
    return [leaf.get_secret_value() for leaf in _leaves(settings) if isinstance(leaf, SecretStr)]


def _settings_model(group: str, name: str) -> type[Section]:
    parameter = inspect.signature(load_factory(group, name), eval_str=True).parameters.get(
        "settings"
    )
    model = parameter.annotation if parameter else Section
    if not (isinstance(model, type) and issubclass(model, Section)):
        raise ConfigError(f"the driver {name} must annotate `settings` with a subclass of Section")
    return model


def _written_secrets(annotation: Any, given: Any) -> Iterator[str]:
    """The text that stands where the annotation expects a secret, before it is validated."""
    if annotation is SecretStr:
        yield from (str(leaf).strip() for leaf in _leaves(given))
    elif hasattr(annotation, "model_fields") and isinstance(given, dict):
        for field in annotation.model_fields.values():
            if field.alias in given:
                yield from _written_secrets(field.annotation, given[field.alias])
    for inner in get_args(annotation):
        for part in (given, *_children(given)):
            yield from _written_secrets(inner, part)


def _children(value: object) -> list[object]:
    if isinstance(value, BaseModel | dict):
        return list(dict(value).values())
    return list(value) if isinstance(value, list | tuple) else []


def _leaves(value: object) -> list[object]:
    return [leaf for child in _children(value) for leaf in _leaves(child)] or [value]
