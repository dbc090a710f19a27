"""Keeps the facts about every node that the coordinator's decisions rest on."""

import asyncio
import hashlib
from collections import Counter
from dataclasses import replace

from pydantic_core import to_json
from temporalio import activity

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.model.nodes import Node
from nodeward.policies.coordinator.node_changes import KnownNodes, NodeChanges
from nodeward.policies.coordinator.state import NodeFacts, Setup
from nodeward.policies.matching.node_faults import node_faults_of
from nodeward.policies.spec.windows import next_window

# The breaker's summary says which of these the faulty nodes have in common.
_TELLING_LABELS = (
    "rack",
    "row",
    "zone",
    "gpu.product",
    "cuda.driver-version.full",
)


class NodeCache:
    def __init__(self, inventory: Inventory, policies: LivePolicies, setup: Setup) -> None:
        self._inventory, self._policies, self._setup = inventory, policies, setup
        self._facts: dict[str, NodeFacts] = {}
        self._sizes: Counter[str] = Counter()
        # The pools' nodes that count against a limit or show a fault, incident or not.
        self._out: set[str] = set()
        # Set when the coordinator should take another survey.
        self.changed = asyncio.Event()
        inventory.listeners.append(self._node_changed)
        inventory.switch_listeners.append(self.changed.set)
        policies.listeners.append(self._count_again)
        self._count_again()

    @activity.defn(name="survey")
    async def survey(self, believed: KnownNodes) -> NodeChanges:
        return replace(self.compare(believed), run=activity.info().workflow_run_id or "")

    def compare(self, believed: KnownNodes) -> NodeChanges:
        survey, specs = NodeChanges(switch=self._inventory.switch), self._policies.specs
        if believed.digest != self._setup.digest:
            survey.setup, survey.policies = self._setup, specs
        if {**self._sizes} != believed.sizes:
            for name in sorted(self._sizes.keys() | believed.sizes.keys()):
                if self._sizes[name] != believed.sizes.get(name, 0):
                    survey.sizes[name] = self._sizes[name]
        for name, spec in specs.items():
            if spec.maintenance_windows:
                survey.windows[name] = next_window(spec.maintenance_windows, believed.now)
        unheard_of = sorted(self._out - believed.nodes.keys()) if believed.is_whole else []
        for name, belief in (dict.fromkeys(unheard_of, "") | believed.nodes).items():
            facts = self._facts.get(name)
            if (facts.digest if facts else "") != belief:
                survey.nodes[name] = facts
            news = name in survey.nodes or survey.setup
            if news and name in self._out and (hold := self._inventory.nodes[name].hold):
                survey.holds[name] = hold
        for key, candidates in believed.unmatched.items():
            if node := self._inventory.names.find(candidates)[0]:
                survey.matched[key] = node
        return survey

    def _count_again(self) -> None:
        setup = replace(self._setup, digest="")
        digest = hashlib.sha256(to_json([setup, self._policies.specs])).hexdigest()[:16]
        self._setup = replace(setup, digest=digest)
        for name in self._inventory.nodes:
            self._node_changed(name)
        self.changed.set()

    def _node_changed(self, name: str) -> None:
        node = self._inventory.nodes.get(name)
        before = self._facts.pop(name, None)
        after = self._facts_of(node, before) if node else None
        self._out.discard(name)
        if before:
            self._sizes.subtract(before.counted_in)
        if after:
            self._facts[name] = after
            self._sizes.update(after.counted_in)
            if after.pool and after.is_noteworthy:
                self._out.add(name)
        if after != before and not _is_our_cordon(before, after):
            self.changed.set()

    def _facts_of(self, node: Node, before: NodeFacts | None) -> NodeFacts:
        specs = self._policies.specs
        pools = tuple(name for name, s in specs.items() if s.node_selector.matches(node.labels))
        grouped_by = tuple(specs[pools[0]].topology_labels) if len(pools) == 1 else ()
        traits = {
            label: value
            for label, value in node.labels.items()
            if label in grouped_by or label.rpartition("/")[2] in _TELLING_LABELS
        }
        shown = before.node_faults if before else ()
        node_faults = node_faults_of(node, specs[pools[0]], shown) if len(pools) == 1 else ()
        return NodeFacts(
            uid=node.uid,
            boot_id=node.boot_id,
            pools=pools,
            ready=node.ready,
            cordoned=node.cordoned,
            held_for=node.hold.incident if node.hold else "",
            hands_off=node.hands_off,
            opted_out=node.opted_out,
            traits=traits,
            grouped_by=grouped_by,
            node_faults=tuple(node_faults),
        )


def _is_our_cordon(before: NodeFacts | None, after: NodeFacts | None) -> bool:
    """The coordinator hears of its own cordons at first hand."""
    if not before or not after or before.held_for or not after.held_for:
        return False
    return replace(before, cordoned=True, held_for=after.held_for) == after
