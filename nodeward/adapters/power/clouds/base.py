"""What the cloud driver needs from one cloud's SDK."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from nodeward.adapters.power.base import NotSentError
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line


class State(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    CHANGING = "starting, stopping or under repair"
    GONE = "deleted"


@dataclass(frozen=True, slots=True)
class Instance:
    # What the cloud's console calls it.
    name: str
    # What the node's UUID or its machine-id label may be.
    id: str
    # What its node may be called.
    host_names: tuple[str, ...]
    state: State
    # The SDK's own description of it.
    raw: Any


@dataclass(frozen=True, slots=True)
class Losses:
    """What a power cycle gives up."""

    local_data: bool = False
    capacity: bool = False


class Cloud(Protocol):
    """Each method blocks. None may retry, since a request whose answer is lost may have acted."""

    name: str
    # False: a power cycle is one request, after which the cloud starts the instance itself.
    stays_stopped: bool

    def find(self, provider_id: str) -> Instance: ...

    def vet(self, instance: Instance, step: Step) -> Losses:
        """Raises NotSentError where the step would fail or do harm. It changes nothing."""

    def send(self, instance: Instance, step: Step) -> None: ...

    def start(self, instance: Instance) -> None: ...

    def explain(self, error: Exception) -> tuple[int, str]:
        """The HTTP status that an error of the SDK amounts to (0: no answer), and its text."""


def parse(provider_id: str, pattern: str, form: str) -> re.Match[str]:
    """The node writes its own provider ID, whose parts end up in a URL."""
    if not provider_id:
        raise NotSentError("the node gives no spec.providerID")
    if not (found := re.fullmatch(pattern, provider_id, re.ASCII)):
        raise NotSentError(f'the node\'s providerID, "{one_line(provider_id, 200)}", is not {form}')
    return found


def replaced_if_stopped(instance: Instance, by: str) -> NotSentError:
    return NotSentError(f"{by} would delete {instance.name} once it is stopped. Use replace")


def not_replaced(instance: Instance, why: str) -> NotSentError:
    return NotSentError(f"nothing would replace {instance.name}: {why}")
