"""Keeps the facts about every node that the coordinator's decisions rest on."""

import asyncio
from collections import Counter
from dataclasses import replace

from temporalio import activity

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.policies.coordinator.state import NodeFacts
from nodeward.policies.coordinator.survey import Beliefs, Survey
from nodeward.policies.nodes import Node


class Census:
    def __init__(self, inventory: Inventory, policies: LivePolicies, *, has_metrics: bool) -> None:
        self._inventory, self._policies, self._has_metrics = inventory, policies, has_metrics
        self._facts: dict[str, NodeFacts] = {}
        self._digest = ""
        # Set when the coordinator should take another survey.
        self.changed = asyncio.Event()
        inventory.listeners.append(self._node_changed)
        policies.listeners.append(self._count_again)
        self._count_again()

    @activity.defn(name="survey")
    async def survey(self, believed: Beliefs) -> Survey:
        survey = Survey(policy_digest=self._digest, has_metrics=self._has_metrics)
        if believed.policy_digest != self._digest:
            survey.policies = self._policies.specs
        survey.sizes = dict(Counter(facts.pool for facts in self._facts.values() if facts.pool))
        for name, belief in believed.nodes.items():
            if (facts := self._facts.get(name)) != belief:
                survey.nodes[name] = facts
        for name, facts in self._facts.items():
            if facts.pool and (facts.unavailable or facts.held_for):
                if name not in believed.nodes:
                    survey.nodes[name] = facts
                if name in survey.nodes and (hold := self._inventory.nodes[name].hold):
                    survey.holds[name] = hold
        for key, candidates in believed.unmatched.items():
            if node := self._inventory.names.find(candidates)[0]:
                survey.matched[key] = node
        return survey

    def _count_again(self) -> None:
        self._digest = self._policies.digest
        self._facts = {name: self._facts_of(node) for name, node in self._inventory.nodes.items()}
        self.changed.set()

    def _node_changed(self, name: str) -> None:
        before, node = self._facts.pop(name, None), self._inventory.nodes.get(name)
        if node is None:
            self.changed.set()
            return
        facts = self._facts[name] = self._facts_of(node)
        if facts != before and not _is_our_cordon(before, facts):
            self.changed.set()

    def _facts_of(self, node: Node) -> NodeFacts:
        specs = self._policies.specs.items()
        return NodeFacts(
            node.uid,
            node.boot_id,
            tuple(name for name, spec in specs if spec.node_selector.matches(node.labels)),
            node.ready,
            node.cordoned,
            node.hold.incident if node.hold else "",
        )


def _is_our_cordon(before: NodeFacts | None, after: NodeFacts) -> bool:
    """The coordinator hears of its own cordons at first hand."""
    if not before or before.held_for or not after.held_for:
        return False
    return replace(before, cordoned=True, held_for=after.held_for) == after
