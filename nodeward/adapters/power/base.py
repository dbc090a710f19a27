"""What the engine needs from a driver that reboots, power-cycles or replaces a machine."""

from dataclasses import dataclass
from typing import Protocol

from nodeward.errors import ServiceError


class NotSentError(ServiceError):
    """The reboot certainly was not sent. After any other ServiceError, it may have been."""


@dataclass(frozen=True, slots=True)
class RebootRequest:
    node: str
    # The boot that is to end.
    boot_id: str
    # After this time nobody expects the reboot any more.
    expires: float
    # Reported by the node, and so untrusted.
    address: str = ""
    bmc: str = ""
    provider_id: str = ""
    claim: str = ""
    uid: str = ""


class Rebooter(Protocol):
    # True if sending one request twice still gives one reboot.
    repeatable: bool

    async def send(self, request: RebootRequest) -> None: ...

    async def trouble(self, request: RebootRequest) -> str:
        """What is known to hold up a request that was sent, or nothing."""

    async def withdraw(self, node: str) -> None:
        """Make sure that no request for this node can still take effect."""

    async def check(self) -> list[str]:
        """What would stop a reboot from being sent. It reboots nothing."""
