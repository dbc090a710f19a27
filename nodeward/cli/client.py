"""The HTTP client that the operator commands use to call a running engine."""

import getpass
import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from nodeward.adapters.http import why_unreachable
from nodeward.config.certificates import trusting
from nodeward.config.fields import is_loopback
from nodeward.config.loading import load_access
from nodeward.errors import (
    BadRequestError,
    EngineDownError,
    NotFoundError,
    RefusedError,
    ServiceError,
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
            access = load_access(config, ["listen", "tls", *([] if token else ["apiToken"])])
            url = access.url
            if access.tls and not self._trust:
                self._trust = _trust_only(access.tls.cert_file)
            token = token or (access.api_token.get_secret_value() if access.api_token else "")
        scheme = "https" if self._trust else "http"
        self._url = (url if "://" in url else f"{scheme}://{url}").rstrip("/")
        self._shown = re.sub(r"//.*@", "//", self._url)
        self._headers = {"X-Nodeward-As": quote(actor or _login_name())}
        if token := token.strip():
            if not (token.isascii() and token.isprintable()):
                raise BadRequestError("A token is one word of ASCII characters.")
            self._headers["Authorization"] = f"Bearer {token}"

    def status(self) -> Any:
        return self._call("GET", "status")

    def show(self, node: str) -> Any:
        return self._call("GET", f"nodes/{quote(node, safe='')}")

    def awaiting_approval(self, selector: str, verb: str) -> list[Any]:
        chosen = {*self.selection(selector, verb)}
        waiting = (
            f"{i['cluster']}/{i['node']}" for i in self.status()["incidents"] if i["approval"]
        )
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
        try:
            url = httpx.URL(f"{self._url}/api/v1/{route}")
            reply = httpx.request(
                method,
                url,
                json=body,
                headers=self._headers,
                timeout=60,
                # Loading the CA bundle is most of a plain call's time.
                verify=self._trust or url.scheme == "https",
                trust_env=not is_loopback(url.host),
            )
            answer = reply.json()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            why = why_unreachable(error)
            if "certificate" in why:
                raise ServiceError(
                    f"{self._shown}: {why}. --ca-file names a private CA."
                ) from error
            if method == "POST" and isinstance(
                error, httpx.ReadTimeout | httpx.ReadError | httpx.RemoteProtocolError
            ):
                raise EngineDownError(
                    f"{self._shown} did not answer ({why}). The command may have been applied: "
                    "check `nodeward status`."
                ) from error
            raise EngineDownError(
                f"No engine answers at {self._shown} ({why}). Is `nodeward serve` running?"
            ) from error
        except ValueError as error:
            raise EngineDownError(f"{self._shown} does not answer as nodeward does.") from error
        if reply.is_error:
            detail = answer.get("detail", answer) if isinstance(answer, dict) else answer
            otherwise = EngineDownError if reply.is_server_error else BadRequestError
            raise _ERRORS.get(reply.status_code, otherwise)(one_line(str(detail), 1000))
        return answer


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


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
