"""Silences a node's other alerts. Each activity returns what went wrong, or nothing."""

import logging

from temporalio import activity

from nodeward.activities.steps import heartbeating
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.silences.base import Silences
from nodeward.config.live import LivePolicies
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)


class SilenceActivities:
    def __init__(
        self, silences: Silences | None, cluster: str, inventory: Inventory, policies: LivePolicies
    ) -> None:
        self._silences, self._cluster = silences, cluster
        self._inventory, self._policies = inventory, policies

    @activity.defn(name="silence")
    async def silence(self, node: str) -> str:
        if self._silences and self._silences.enabled:
            specs = list(self._policies.specs.values())
            try:
                async with heartbeating():
                    await self._silences.keep(self._cluster, node, self._aliases(node), specs)
            except ServiceError as error:
                return _logged(node, error)
        return ""

    @activity.defn(name="endSilence")
    async def end(self, node: str) -> str:
        if self._silences:
            try:
                async with heartbeating():
                    await self._silences.remove(self._cluster, node)
            except ServiceError as error:
                return _logged(node, error)
        return ""

    def _aliases(self, node: str) -> list[str]:
        """What monitoring may call this node, less whatever could mean another too."""
        known, names = self._inventory.nodes.get(node), self._inventory.names
        others = (node.partition(".")[0], *(known.addresses if known else ()))
        return [node, *(alias for alias in others if names.find([alias])[0] == node)]


def _logged(node: str, error: ServiceError) -> str:
    log.warning("%s: its silences are not up to date. %s", node, error)
    return str(error)
