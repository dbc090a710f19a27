"""The cookie of a sign-in: a name and an expiry, signed with the token that was given.

Nothing is stored, so every replica accepts it, and changing the token revokes it.
"""

import hmac
import time
from urllib.parse import quote, unquote

from fastapi import Request
from pydantic import SecretStr

from nodeward.config.models import Config
from nodeward.config.roles import EVERYTHING
from nodeward.server.access import Caller

COOKIE = "nodeward-session"
LIFETIME = 12 * 3600


def seal(name: str, token: SecretStr, now: float) -> str:
    claim = f"{int(now) + LIFETIME}.{quote(name, safe='')}"
    return f"{claim}.{_signature(claim, token)}"


def signed_in(request: Request, config: Config) -> Caller | None:
    """Whom the request's cookie names, unless it is missing, forged or expired."""
    claim, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
    expires, _, quoted = claim.partition(".")
    name = unquote(quoted)
    personal = config.personal_tokens.get(name)
    # The role is that of the token which signed it, whatever name was given.
    token_and_grant = [(personal.token, personal)] if personal else []
    for token, grant in (*token_and_grant, (config.api_token, EVERYTHING)):
        if token and hmac.compare_digest(signature.encode(), _signature(claim, token).encode()):
            return Caller(name, [grant]) if time.time() < int(expires) else None
    return None


def _signature(claim: str, token: SecretStr) -> str:
    key = token.get_secret_value().encode()
    return hmac.new(key, f"{COOKIE} {claim}".encode(), "sha256").hexdigest()
