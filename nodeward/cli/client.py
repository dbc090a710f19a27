"""How the operator commands call a running engine."""

import getpass
import json
import os
import re
import ssl
from base64 import b64encode
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from nodeward.cli.transport import exchange
from nodeward.config.certificates import trusting
from nodeward.errors import (
    BadRequestError,
    EngineDownError,
    NotFoundError,
    RefusedError,
)
from nodeward.model.wording import one_line

_ERRORS = {401: RefusedError, 403: RefusedError, 404: NotFoundError}


class Engine:
    def __init__(
        self,
        config: Path,
        url: str = "",
        token: str = "",
        actor: str = "",
        ca_file: Path | None = None,
    ) -> None:
        self._trust: ssl.SSLContext | None = None
        if authority := ca_file or os.environ.get("NODEWARD_CA_FILE"):
            self._trust = trusting("--ca-file", Path(authority))
        if url:
            # The config's token is for the config's engine, and is not sent to another.
            token = token or os.environ.get("NODEWARD_API_TOKEN", "")
        else:
            from nodeward.config.access import load_access

            access = load_access(config, ["listen", "tls", *([] if token else ["apiToken"])])
            url, token = access.url, token or access.token
            if access.cert_file and not self._trust:
                self._trust = _trust_only(access.cert_file)
        scheme = "https" if self._trust else "http"
        self._url, login = _without_login(url if "://" in url else f"{scheme}://{url}")
        self._headers = {"X-Nodeward-As": quote(actor or login_name())}
        if token := token.strip():
            if not (token.isascii() and token.isprintable()):
                raise BadRequestError("The token must be ASCII, with no spaces.")
            self._headers["Authorization"] = f"Bearer {token}"
        if login:
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"

    def status(self, **query: object) -> Any:
        given = urlencode({key: value for key, value in query.items() if value not in ("", None)})
        return self._call("GET", f"status?{given}" if given else "status")

    def show(self, node: str) -> Any:
        return self._call("GET", f"nodes/{quote(node, safe='')}")

    def awaiting_approval(self, selector: str, verb: str) -> list[Any]:
        chosen = {*self.selection(selector, verb)}
        incidents = self.status(selector=selector)["incidents"]
        waiting = (f"{i['cluster']}/{i['node']}" for i in incidents if i["approval"])
        return [self.show(name) for name in waiting if name in chosen]

    def selection(self, selector: str, verb: str) -> Any:
        return self._call("GET", f"selection?{urlencode({'selector': selector, 'verb': verb})}")

    def rollout(self, name: str) -> Any:
        return self._call("GET", f"rollouts/{quote(name, safe='')}")

    def report(self, **query: object) -> Any:
        return self._call("GET", f"report?{urlencode(query)}")

    def history(self, kind: str, name: str) -> Any:
        return self._call("GET", f"history/{kind}/{quote(name, safe='')}")

    def post(self, route: str, **body: object) -> Any:
        return self._call("POST", route, {key: value for key, value in body.items() if value != ""})

    def _call(self, method: str, route: str, body: object = None) -> Any:
        sent = None if body is None else json.dumps(body).encode()
        code, raw = exchange(
            method, self._url, f"/api/v1/{route}", self._headers, sent, self._trust
        )
        try:
            answer = json.loads(raw)
        except ValueError as error:
            raise EngineDownError(
                f"{self._url} answered, but it is not a nodeward engine. Check the URL."
            ) from error
        if code >= 300:
            detail = answer.get("detail", answer) if isinstance(answer, dict) else answer
            otherwise = EngineDownError if code >= 500 else BadRequestError
            raise _ERRORS.get(code, otherwise)(one_line(str(detail), 1000))
        return answer


def _without_login(url: str) -> tuple[str, str]:
    """The URL as it may be shown, and the `user:password` that it had for a proxy."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise BadRequestError("The URL is not valid. Write it as https://host:port.") from None
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""
    return re.sub(r"//.*@", "//", url).rstrip("/"), login


def _trust_only(cert_file: Path) -> ssl.SSLContext | None:
    """Trust the config's own certificate alone. It seldom names the address in `listen`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        # Skip the issuers that follow it, which also sign other certificates.
        first, end, _ = cert_file.read_text().partition("-----END CERTIFICATE-----")
        context.load_verify_locations(cadata=first + end)
    except (OSError, ValueError):
        return None
    return context


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
