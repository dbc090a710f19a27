"""The keys of the history database."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, SecretStr

from nodeward.model.fields import Section


def _postgres_url(given: Any) -> str:
    url = given.strip() if isinstance(given, str) else ""
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("it must be a URL that begins with postgresql:// or postgres://")
    # Part of such a password would be taken for the host, and then appear in error messages.
    if not url.isprintable() or not re.fullmatch(r"\w+://([^@/]*@)?[^@]*", url):
        raise ValueError("in a user name or password, write @ as %40, / as %2F and % as %25")
    return url


class HistoryDatabase(Section):
    url: Annotated[SecretStr, BeforeValidator(_postgres_url)] | None = None
    """A PostgreSQL database for this installation alone, as `postgresql://user:password@host/name`.
    Default: SQLite, in `embeddedTemporal.dataDir`."""
