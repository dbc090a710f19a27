"""Chooses the host that a driver contacts. An address from the node is untrusted."""

import ipaddress
import re
from collections.abc import Sequence

from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.config.power import NODE, Bmc, as_ip, is_host
from nodeward.model.wording import listing, one_line


def fill(template: str, node: str) -> str:
    return template.replace(NODE, _plain(node))


def from_template(template: str, node: str) -> str:
    host = fill(template, node)
    if not is_host(host):
        raise NotSentError(f'"{one_line(host)}" is neither a host name nor an IP address')
    return host


def from_node(claimed: str, patterns: Sequence[str], node: str, what: str) -> str:
    """The address that the node gave, if one of the patterns allows it for this node."""
    _plain(node)
    if not claimed:
        raise NotSentError(f"the node gives no {what}")
    if not is_host(claimed):
        # It is not quoted: it could be a URL with a password in it.
        raise NotSentError(f"the node's {what} is not a bare host name or IP address")
    if not any(_allows(pattern, claimed, node) for pattern in patterns):
        allowed = listing([fill(pattern, node) for pattern in patterns])
        raise NotSentError(f"the node's {what}, {claimed}, is not in allowedAddresses ({allowed})")
    return claimed


def bmc_host(settings: Bmc, request: RebootRequest) -> str:
    if settings.address:
        return from_template(settings.address, request.node)
    return from_node(request.bmc, settings.allowed_addresses, request.node, "BMC address")


def is_named(settings: Bmc, node: str, claimed: str) -> bool:
    """Whether the config ties the BMC's address to the node's name."""
    own = (pattern for pattern in settings.allowed_addresses if NODE in pattern)
    return bool(settings.address) or any(_allows(pattern, claimed, node) for pattern in own)


def _plain(node: str) -> str:
    """A name that cannot be read as an option, a wildcard, a path or part of a URL."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", node):
        raise NotSentError(f'the node name "{one_line(node, 60)}" cannot be part of an address')
    return node


def _allows(pattern: str, host: str, node: str) -> bool:
    # A name is never looked up to see if it lies in a range: DNS could answer differently later.
    address = as_ip(host)
    if "/" in pattern or as_ip(pattern):
        return address is not None and address in ipaddress.ip_network(pattern)
    expression = "[^.]+".join(re.escape(part) for part in fill(pattern, node).split("*"))
    return re.fullmatch(expression, host, re.IGNORECASE) is not None
