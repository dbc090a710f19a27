"""The keys that secure a connection: certificates, credentials and headers."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from nodeward.config.fields import LocalPath, Token, Url
from nodeward.model.fields import Section


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError("a header's name is letters, digits and dashes, such as X-Scope-OrgID")
    return name


def _header_value(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[ -~]+", value.strip()):
        raise ValueError("a header's value is one line of ASCII characters, and may not be empty")
    return value.strip()


def _username(name: str) -> str:
    if not name or ":" in name:
        raise ValueError("a user name must not be empty or contain a colon")
    return name


def _secret(given: Any) -> str:
    if not isinstance(given, str) or not given:
        raise ValueError("a password is text, and may not be empty")
    return given


def _switch_or_block(given: Any) -> Any:
    if isinstance(given, dict | TemporalTls):
        return given
    if str(given).lower() not in ("true", "false"):
        raise ValueError("it must be true, false, or a block with keys such as caFile")
    return {} if str(given).lower() == "true" else None


LogFormat = Literal["text", "json"]
Headers = dict[
    Annotated[str, AfterValidator(_header_name)],
    Annotated[SecretStr, BeforeValidator(_header_value)],
]


class ReceiverTls(Section):
    cert_file: LocalPath
    """The server's certificate, as PEM. A renewal needs no restart."""
    key_file: LocalPath
    """Its private key, as PEM with no passphrase."""


class TemporalTls(Section):
    ca_file: LocalPath | None = None
    """The only CAs to trust, as PEM. Default: the system's."""
    cert_file: LocalPath | None = None
    """The client's certificate for mTLS, as PEM. Set it with `keyFile`."""
    key_file: LocalPath | None = None
    """Its private key, as PEM with no passphrase."""
    server_name: str | None = None
    """The name on the server's certificate, if it differs from the host in `address`."""

    @model_validator(mode="after")
    def _is_a_pair(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("give both certFile and keyFile, or neither")
        return self


class TemporalSecurity(Section):
    api_key: Token | None = None
    """An API key, as for Temporal Cloud. It turns on TLS."""
    tls: Annotated[TemporalTls | None, BeforeValidator(_switch_or_block)] = None
    """Connect over TLS. `true` trusts the system's CAs. Default: on only with `apiKey`."""

    @model_validator(mode="after")
    def _keeps_the_key_secret(self) -> Self:
        if self.api_key and not self.tls and "tls" in self.model_fields_set:
            raise ValueError("an apiKey is sent over TLS only, so leave out `tls: false`")
        return self


class BasicAuth(Section):
    username: Annotated[str, AfterValidator(_username)]
    """The user name, without a colon."""
    password: Annotated[SecretStr, BeforeValidator(_secret)]
    """The account's password."""


class HttpService(Section):
    url: Url
    """The server's address, with any path prefix, and without `/api/...`."""
    token: Token | None = None
    """A bearer token."""
    basic_auth: BasicAuth | None = None
    """Use this or `token`."""
    ca_file: LocalPath | None = None
    """The only CAs to trust, as PEM. Default: the usual public ones."""
    headers: Headers = {}
    """Sent with each call, such as Mimir's `X-Scope-OrgID`."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        url = urlsplit(self.url)
        ways = {
            "token": self.token,
            "basicAuth": self.basic_auth,
            "a user in the url": url.username,
            "an Authorization header": "authorization" in map(str.lower, self.headers),
        }
        if len(given := [way for way, value in ways.items() if value]) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        if self.ca_file and url.scheme != "https":
            raise ValueError("caFile has no effect unless the url begins with https://")
        return self


class Alertmanager(HttpService):
    silence: bool = False
    """Silence a node's other alerts from its reboot or power cycle until verification ends."""
