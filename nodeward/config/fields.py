"""The kinds of value that only the config has."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
)

from nodeward.config.addresses import as_token, split_address


def _relative_to_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        return (folder / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(
            f'"{path}" refers to an unknown home folder. For your own, write ~/'
        ) from None


def _address(address: str) -> str:
    split_address(address)
    return address


def _url(url: str) -> str:
    url = url.strip()
    # The parser's own errors would quote the password.
    with suppress(ValueError):
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and url.isprintable()
        ):
            return url
    raise ValueError("it must be a URL that begins with http:// or https://")


def _public_url(url: str) -> str:
    if urlsplit(url := _url(url)).username is not None:
        raise ValueError("this URL is shown to people, so it must not contain a user or password")
    return url


def _label(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f'"{name}" is not a Prometheus label name')
    return name


def _arguments(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError('no shell is used, so write a list of arguments: [reboot-node, "{node}"]')  # noqa: TRY004
    if isinstance(given, list) and any(isinstance(argument, dict) for argument in given):
        raise ValueError('put quotes around an argument that begins with a brace: "{node}"')
    return given


def one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


LocalPath = Annotated[Path, AfterValidator(_relative_to_config)]
Address = Annotated[str, AfterValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
PublicUrl = Annotated[str, AfterValidator(_public_url)]
Token = Annotated[SecretStr, BeforeValidator(as_token)]
Labels = Annotated[list[Annotated[str, AfterValidator(_label)]], Field(min_length=1)]
Arguments = Annotated[list[str], Field(min_length=1), BeforeValidator(_arguments)]
Port = Annotated[int, Field(ge=1, le=65535)]
