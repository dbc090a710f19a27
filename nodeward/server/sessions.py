"""The cookie of a sign-in: a name and an expiry, signed with the token that was given.

Nothing is stored, so every replica accepts it, and changing the token revokes it.
"""

import hmac
import time
from urllib.parse import quote, unquote

from fastapi import Request
from pydantic import SecretStr

from nodeward.config.models import Config

COOKIE = "nodeward-session"
LIFETIME = 12 * 3600


def seal(name: str, token: SecretStr, now: float) -> str:
    claim = f"{int(now) + LIFETIME}.{quote(name, safe='')}"
    return f"{claim}.{_signature(claim, token)}"


def signed_in_name(request: Request, config: Config) -> str:
    """The name in the request's cookie, or nothing if it is missing, forged or expired."""
    claim, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
    expires, _, quoted = claim.partition(".")
    name = unquote(quoted)
    for token in (config.personal_tokens.get(name), config.api_token):
        if token and hmac.compare_digest(signature.encode(), _signature(claim, token).encode()):
            return name if time.time() < int(expires) else ""
    return ""


def _signature(claim: str, token: SecretStr) -> str:
    key = token.get_secret_value().encode()
    return hmac.new(key, f"{COOKIE} {claim}".encode(), "sha256").hexdigest()
