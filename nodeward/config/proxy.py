"""The proxy that signs people in, and tells the engine who they are."""

import ipaddress
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nodeward.config.fields import one_or_many
from nodeward.config.roles import Grant
from nodeward.model.fields import Section


def _header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("it must be the name of a header, such as X-Forwarded-Email")
    # The value goes into timelines and tickets.
    if name.lower() in ("authorization", "proxy-authorization", "cookie"):
        raise ValueError(f"{name} holds a secret. Name the header that holds the person's name")
    return name


def _network(text: str) -> str:
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        raise ValueError(
            f'"{text}" is not an address or a network. Write 10.0.4.7 or 10.0.4.0/24'
        ) from None
    if network.prefixlen == 0:
        raise ValueError(f"{text} would let anybody claim any name. List only the proxy")
    return text


class TrustedProxy(Section):
    header: Annotated[str, AfterValidator(_header)]
    """The header with the user's name, such as `X-Forwarded-Email`."""
    addresses: Annotated[
        list[Annotated[str, AfterValidator(_network)]],
        Field(min_length=1),
        BeforeValidator(one_or_many),
    ]
    """The proxy's IP addresses or networks. Any client there can claim any name."""
    groups_header: Annotated[str, AfterValidator(_header)] | None = None
    """The header with the person's comma-separated groups, such as `X-Forwarded-Groups`. The proxy
    must remove it from browsers' requests."""
    groups: dict[str, Grant] = {}
    """The role of each group. A person gets the roles of all their groups, and is refused if there
    is none. Without this key, everybody is an admin."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if bool(self.groups) != bool(self.groups_header):
            raise ValueError("give both groupsHeader and groups, or neither")
        return self

    def is_at(self, peer: str) -> bool:
        try:
            address = ipaddress.ip_address(peer)
        except ValueError:
            return False
        return any(address in ipaddress.ip_network(network) for network in self.addresses)
