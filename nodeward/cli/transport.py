"""One HTTP request, by the standard library. httpx takes longer to load than a command to run."""

import gzip
import os
import ssl
from http.client import HTTPException
from urllib import request
from urllib.error import URLError
from urllib.parse import urlsplit

from nodeward.config.addresses import is_loopback
from nodeward.errors import EngineDownError, ServiceError

_TIMEOUT = 60


def exchange(
    method: str,
    url: str,
    path: str,
    headers: dict[str, str],
    body: bytes | None,
    trust: ssl.SSLContext | None,
) -> tuple[int, bytes]:
    """The reply's status and body."""
    is_local = is_loopback(urlsplit(url).hostname or "")
    headers = headers | {"Content-Type": "application/json", "User-Agent": "nodeward"}
    headers |= {} if is_local else {"Accept-Encoding": "gzip"}
    # It has no handler for redirects, which would take the token to another host.
    opener = request.OpenerDirector()
    opener.add_handler(request.ProxyHandler({} if is_local else _proxies()))
    opener.add_handler(request.UnknownHandler())
    opener.add_handler(request.HTTPHandler())
    if urlsplit(url).scheme == "https":
        opener.add_handler(request.HTTPSHandler(context=trust or _public_authorities()))
    try:
        asked = request.Request(url + path, body, headers, method=method)  # noqa: S310 - only HTTP
        with opener.open(asked, timeout=_TIMEOUT) as reply:
            is_packed, raw = reply.headers["Content-Encoding"] == "gzip", reply.read()
            return reply.status, gzip.decompress(raw) if is_packed else raw
    except (OSError, HTTPException, ValueError) as error:
        raise _explain(error, method, url) from error


def _explain(error: Exception, method: str, url: str) -> ServiceError:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ServiceError(
            f"{url}: its certificate is not trusted ({cause.verify_message.rstrip('.')}). "
            "For a private CA, pass --ca-file."
        )
    why = cause if isinstance(cause, str) else type(cause).__name__
    # A URLError comes before the whole request has been sent.
    if method == "POST" and not isinstance(error, URLError):
        return EngineDownError(
            f"{url} did not answer ({why}). The command may have been applied: "
            "check `nodeward status`."
        )
    return EngineDownError(f"No engine answers at {url} ({why}). Is `nodeward serve` running?")


def _proxies() -> dict[str, str]:
    found = request.getproxies()
    return {key: url for key in ("http", "https") if (url := found.get(key) or found.get("all"))}


def _public_authorities() -> ssl.SSLContext:
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    import certifi

    return ssl.create_default_context(cafile=certifi.where())
