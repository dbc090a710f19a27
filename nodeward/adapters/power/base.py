"""What the engine needs from a driver that reboots, power-cycles or replaces a machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from nodeward.errors import ServiceError


class NotSentError(ServiceError):
    """The reboot certainly was not sent, and a person must fix the set-up.

    After any other ServiceError, it may have been sent.
    """


class NotSentYetError(NotSentError):
    """It certainly was not sent, for a reason that may pass, such as a 429."""


class NodeSilentError(NotSentYetError):
    """It certainly was not sent, because the node itself does not answer."""


class MachineOffError(NotSentError):
    """It was not sent, because the machine is off and somebody may be working on it."""


def not_sent(status: int, message: str) -> NotSentError:
    """The error for an HTTP status, where the call has certainly had no effect."""
    passes = status in (408, 409, 429) or status >= 500
    return NotSentYetError(message) if passes else NotSentError(message)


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
    # The machine's UUID or serial number, if it has one that no other node gives.
    machine_id: str = ""
    # For `address`, `bmc` and `provider_id`: another node that gives the same.
    twins: Mapping[str, str] = field(default_factory=dict)
    # A person who knows that the machine is off has asked for this, or nodeward cut its power.
    may_power_on: bool = False


class Rebooter(Protocol):
    # True if sending one request twice still gives one reboot.
    repeatable: bool

    async def send(self, request: RebootRequest) -> None: ...

    async def trouble(self, request: RebootRequest) -> str:
        """What is known to hold up a request that was sent, or nothing.

        Raises NotSentError if it has plainly failed, or NotSentYetError if that may yet pass.
        """

    async def withdraw(self, node: str) -> None:
        """Make sure that no request for this node can still take effect."""

    async def check(self) -> list[str]:
        """What would stop a reboot from being sent. It reboots nothing."""


@runtime_checkable
class UsesKubelet(Protocol):
    """A driver that may be unable to act while the node's kubelet is silent."""

    needs_kubelet: bool


@runtime_checkable
class Probes(Protocol):
    """A driver that can try its way to one machine, for `nodeward check --node`."""

    async def probe(self, request: RebootRequest) -> str:
        """What was found, or a ServiceError where `send` would fail. It changes nothing."""
