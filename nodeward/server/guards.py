"""Who may call."""

import hmac
from urllib.parse import unquote

from fastapi import HTTPException, Request
from pydantic import SecretStr

from nodeward.config.addresses import is_loopback
from nodeward.config.models import Config
from nodeward.model.wording import one_line
from nodeward.server.access import Caller
from nodeward.server.sessions import signed_in

ACTOR_HEADER = "X-Nodeward-As"
PAGE_HEADER = "X-Nodeward-Page"
LONGEST_NAME = 64


def admit_sender(request: Request, config: Config) -> None:
    if config.webhook_token is None:
        _refuse_browsers(request)
    elif not _has_token(request, config.webhook_token):
        raise _unauthorised("webhookToken")


def admit_operator(request: Request, config: Config) -> Caller:
    """A personal token or the proxy proves the caller's name; otherwise it is stated."""
    for name, personal in config.personal_tokens.items():
        if _has_token(request, personal.token):
            return Caller(name, [personal])
    proxied = _proxied(request, config)
    stated = Caller(one_line(unquote(request.headers.get(ACTOR_HEADER, "")), LONGEST_NAME))
    if config.api_token and _has_token(request, config.api_token):
        return proxied or stated
    if config.api_token is None and not config.personal_tokens:
        _refuse_other_sites(request)
        if not proxied and "origin" not in request.headers:
            return stated
        caller = proxied or stated
    elif known := proxied or signed_in(request, config):
        caller = known
    else:
        raise _unauthorised("apiToken, or one of its personalTokens,")
    # A browser adds these credentials by itself, whichever site asks it to.
    if request.method not in ("GET", "HEAD"):
        require_own_page(request)
    return caller


def require_own_page(request: Request) -> None:
    """Another site can send this header only with a CORS permission, and none is ever given."""
    if PAGE_HEADER not in request.headers or not _is_same_origin(request):
        raise HTTPException(403, "Only the fleet page may do this without a bearer token.")


def _has_token(request: Request, token: SecretStr) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(), token.get_secret_value().encode())
    return matches and scheme.lower() == "bearer"


def _unauthorised(key: str) -> HTTPException:
    message = (
        f"The token is missing or wrong. Send the config's {key} as a bearer token. "
        "A new token works once nodeward has been restarted."
    )
    return HTTPException(401, message, headers={"WWW-Authenticate": "Bearer"})


def _refuse_browsers(request: Request) -> None:
    """With no token, loopback is the only guard, and any web page can post to loopback."""
    if "origin" in request.headers or not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "With no token set, only programs on this machine may call.")


def _refuse_other_sites(request: Request) -> None:
    """Also checks Host, because a DNS rebinding attack passes the same-origin check."""
    foreign = "origin" in request.headers and not _is_same_origin(request)
    if foreign or not is_loopback(request.url.hostname or ""):
        raise HTTPException(
            403, "With no token set, only the fleet page and programs on this machine may call."
        )


def _is_same_origin(request: Request) -> bool:
    # Sec-Fetch-Site works behind a proxy that rewrites Host, but is not sent over plain HTTP.
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    _, _, origin = request.headers.get("origin", "").partition("://")
    return bool(origin) and origin == request.headers.get("host")


def _proxied(request: Request, config: Config) -> Caller | None:
    proxy = config.trusted_proxy
    if not (proxy and request.client and proxy.is_at(request.client.host)):
        return None
    name = one_line(_only_header(request, proxy.header), LONGEST_NAME)
    if not (proxy.groups_header and proxy.header in request.headers):
        return Caller(name) if name else None
    groups = {group.strip() for group in _only_header(request, proxy.groups_header).split(",")}
    grants = [grant for group, grant in proxy.groups.items() if group in groups]
    if not (name and grants):
        raise HTTPException(
            403, "This needs the role viewer. None of your groups is in trustedProxy.groups."
        )
    return Caller(name, grants)


def _only_header(request: Request, name: str) -> str:
    # With two headers, one came from the caller and the proxy failed to remove it.
    values = request.headers.getlist(name)
    return values[0].encode("latin-1").decode(errors="replace") if len(values) == 1 else ""
