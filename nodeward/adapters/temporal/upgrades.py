"""The way to what older releases stored. `nodeward.migrations` provides it as an entry point."""

import asyncio
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Protocol

from temporalio.client import Client, WorkflowHistory

from nodeward.model.protocol import Event
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.state import State
from nodeward.policies.remediation.state import RemediationState


class Migration(Protocol):
    async def take_over(self, client: Client, cluster: str, started: asyncio.Event) -> None:
        """Keep replacing the cluster's old workflows by new ones, which read their histories.

        `started` is set once the coordinator is not an old one.
        """

    async def read_coordinator(self, history: WorkflowHistory) -> tuple[State | None, list[Event]]:
        """An old run's state, if it had one, and the signals that it did not handle."""

    async def read_remediation(
        self, history: WorkflowHistory
    ) -> tuple[RemediationState, list[Event]]:
        """The same for a remediation."""

    def read_signal(self, event: Event) -> Any:
        """What an old process meant by this signal to a coordinator, or None."""

    def read_audit_line(self, line: dict[str, Any]) -> Reason:
        """The reason of a line that has only a sentence."""


@cache
def migration() -> Migration:
    (found,) = entry_points(group="nodeward.migrations")
    loaded: Migration = found.load()
    return loaded
