"""Reads the config file, and finds the engine in it without loading the config's slow models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nodeward.config.addresses import DEFAULT_LISTEN, as_token, url_of
from nodeward.config.documents import Document, KeyPath, read_documents
from nodeward.errors import ConfigError


class Endpoint(NamedTuple):
    url: str
    token: str
    cert_file: Path | None


def load_access(file: Path, keys: Sequence[str]) -> Endpoint:
    """Read only these keys, so that an operator's shell need not hold the engine's secrets."""
    whole = config_document(file)
    wanted = {key: value for key, value in whole.data.items() if key in keys}
    document = Document(file, wanted, whole.lines).with_environment()
    try:
        return _plain(document.data, file.parent)
    except (ValueError, TypeError, LookupError, RuntimeError):
        return _validated(document)


def _plain(given: dict[str, Any], folder: Path) -> Endpoint:
    """It raises for anything but the usual forms."""
    cert_file = None
    if "tls" in given:
        cert_file = (folder / Path(given["tls"]["certFile"]).expanduser()).absolute()
    url = url_of(given.get("listen", DEFAULT_LISTEN), tls=bool(cert_file))
    return Endpoint(url, as_token(given["apiToken"]) if "apiToken" in given else "", cert_file)


def _validated(document: Document) -> Endpoint:
    """The models say what is wrong, and on which line."""
    from nodeward.config.models import Access  # noqa: PLC0415
    from nodeward.config.validation import validate  # noqa: PLC0415

    access = validate(Access, document)
    token = access.api_token.get_secret_value() if access.api_token else ""
    return Endpoint(access.url, token, access.tls.cert_file if access.tls else None)


def config_document(file: Path) -> Document:
    """The file's documents as one. Each may set keys that no other sets."""
    if not file.exists():
        raise ConfigError(f"{file}: no such file. `nodeward init` writes one, or pass --config")
    data: dict[str, object] = {}
    lines: dict[KeyPath, int] = {}
    for document in read_documents(file):
        if not isinstance(document.data, dict):
            raise ConfigError(f"{document.place()}: it must be a block of keys and values")
        if document.data.get("kind") == "NodeHealer":
            raise ConfigError(
                f"{document.place()}: this is a policy. Put it in a file of its own, "
                "and name that file under policies in the config"
            )
        for key in data.keys() & document.data.keys():
            raise ConfigError(f"{document.place((key,))}: already set on line {lines[key,]}")
        data |= document.data
        lines = document.lines | lines
    return Document(file, data, lines)
