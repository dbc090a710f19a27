"""Addresses and tokens. The commands read these too, so this imports nothing slow."""

import ipaddress
import re

DEFAULT_LISTEN = "127.0.0.1:8080"


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})", address)
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError(f'"{address}" is not an address. Write host:port, such as 127.0.0.1:8080')
    return found[1] or found[2] or "0.0.0.0", int(found[3])  # noqa: S104 - what ":8080" means


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def url_of(listen: str, *, tls: bool) -> str:
    """Where a program on the same machine finds a server that listens there."""
    host, port = split_address(listen)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104
    scheme = "https" if tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def as_token(token: object) -> str:
    # A token that came from a file through the environment often ends in a newline.
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token.strip()):
        raise ValueError("a token is one word of ASCII characters, and may not be empty")
    return token.strip()
