"""Keeps the facts about every node that the coordinator's decisions rest on."""

import asyncio
import hashlib
import time
from collections import Counter
from dataclasses import replace

from pydantic_core import to_json

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.faults.peers import Peers
from nodeward.model.checks import NEW_FOR
from nodeward.model.nodes import Hold, Node
from nodeward.policies.coordinator.engines import Announcement
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.node_changes import Fleet
from nodeward.policies.coordinator.state import Setup
from nodeward.policies.matching.heartbeat import Rules
from nodeward.policies.matching.node_faults import node_faults_of, outage_of

# The breaker's summary says which of these the faulty nodes have in common.
_SHARED_LABELS = (
    "rack",
    "row",
    "zone",
    "gpu.product",
    "gpu.product-name",
    "cuda.driver-version.full",
)


class NodeCache:
    def __init__(
        self, inventory: Inventory, policies: LivePolicies, setup: Setup, engine: str = ""
    ) -> None:
        self._inventory, self._policies = inventory, policies
        self.engine = Announcement(engine, setup, {})
        self._metrics_trouble = ""
        self._rules: Rules | None = None
        self._last_releases: dict[str, float] = {}
        self._facts: dict[str, NodeFacts] = {}
        self._sizes: Counter[str] = Counter()
        self._peers = Peers()
        # The nodes that count against a limit, show a fault or have a hold, incident or not.
        self._noteworthy: dict[str, Hold | None] = {}
        # Set when the coordinator should look at the fleet again.
        self.changed = asyncio.Event()
        inventory.listeners.append(self._node_changed)
        inventory.switch_listeners.append(self.changed.set)
        policies.listeners.append(self._count_again)
        self._count_again()

    def snapshot(self) -> Fleet:
        """A copy, since a decision runs in a thread while the nodes go on changing."""
        return replace(self.view(), nodes=dict(self._facts), noteworthy=dict(self._noteworthy))

    def view(self) -> Fleet:
        return Fleet(
            self.engine,
            self._facts,
            self._noteworthy,
            dict(+self._sizes),
            self._inventory.names,
            self._inventory.switch,
            dict(self._last_releases),
            self._inventory.trouble,
            self._metrics_trouble,
            self._rules,
        )

    def set_monitoring(self, trouble: str, rules: Rules | None = None) -> None:
        if (bool(trouble), rules) != (bool(self._metrics_trouble), self._rules):
            self.changed.set()
        self._metrics_trouble, self._rules = trouble, rules

    def set_searchable(self, searchable: bool) -> None:
        self._set_up(replace(self.engine.setup, searchable=searchable))

    def set_has_gangs(self, has_gangs: bool) -> None:
        self._set_up(replace(self.engine.setup, has_gangs=has_gangs))

    def _set_up(self, setup: Setup) -> None:
        if setup != self.engine.setup:
            self.engine = replace(self.engine, setup=setup)
            self._count_again()

    def _count_again(self) -> None:
        setup, specs = replace(self.engine.setup, digest=""), self._policies.specs
        digest = hashlib.sha256(to_json([setup, specs])).hexdigest()[:16]
        self.engine = Announcement(self.engine.engine, replace(setup, digest=digest), specs)
        for name in self._inventory.nodes:
            self._node_changed(name)
        self.changed.set()

    def _node_changed(self, name: str) -> None:
        for each in {name} | self._peers.put(name, self._inventory.nodes.get(name)):
            self._refresh(each)

    def _refresh(self, name: str) -> None:
        node = self._inventory.nodes.get(name)
        before = self._facts.pop(name, None)
        after = self._facts_of(node, before) if node else None
        after = before if after == before else after
        self._noteworthy.pop(name, None)
        if before:
            self._sizes.subtract(before.sized_in)
        if node and after:
            self._facts[name] = after
            self._sizes.update(after.sized_in)
            if node.hold or (after.pool and after.is_noteworthy):
                self._noteworthy[name] = node.hold
            if self._last_releases.get(after.pool, 0.0) < node.released_at <= time.time():
                self._last_releases[after.pool] = node.released_at
        if after is not before and not _is_our_cordon(before, after):
            self.changed.set()

    def _facts_of(self, node: Node, before: NodeFacts | None) -> NodeFacts:
        specs = self._policies.specs
        pools = tuple(name for name, s in specs.items() if s.node_selector.matches(node.labels))
        grouped_by = specs[pools[0]].topology_of(node.labels) if len(pools) == 1 else ()
        traits = {
            label: value
            for label, value in node.labels.items()
            if label in grouped_by or label.rpartition("/")[2] in _SHARED_LABELS
        }
        shown = before.node_faults if before else ()
        asks = specs[pools[0]].planned_work.reboot_when if len(pools) == 1 else None
        usual = self._peers.usual(node)
        node_faults = node_faults_of(node, specs[pools[0]], shown, usual) if len(pools) == 1 else ()
        is_young = node.created_at > time.time() - NEW_FOR and not node.released_at
        may_be_new = is_young and len(pools) == 1 and specs[pools[0]].checks_new_nodes
        return NodeFacts(
            uid=node.uid,
            boot_id=node.boot_id,
            pools=pools,
            ready=node.ready,
            cordoned=node.cordoned or node.gpu_is_tainted,
            held_for=node.hold.incident if node.hold else "",
            busy=node.busy,
            opted_out=node.opted_out,
            traits=traits,
            grouped_by=grouped_by,
            node_faults=tuple(node_faults),
            booted_at=self._inventory.boots.began(node.name),
            outage=outage_of(node),
            shutting_down=node.shutting_down,
            joined_at=node.created_at if may_be_new else 0.0,
            untested=node.is_untested,
            asks_for_reboot=bool(asks and asks.matches(node.labels)),
            notice=node.notice,
        )


def _is_our_cordon(before: NodeFacts | None, after: NodeFacts | None) -> bool:
    """The coordinator gets the outcome of its own cordons from their activity."""
    if not before or not after or before.held_for or not after.held_for:
        return False
    return replace(before, cordoned=True, held_for=after.held_for) == after
