"""For `nodeward check`: which fault types a pool's nodes can show, and how to turn on the rest."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from nodeward.adapters.metrics.base import Metrics
from nodeward.faults.catalog import (
    ALLOCATABLE_LOW,
    CATALOGUE,
    FEWER_THAN_PEERS,
    FLAPPING,
    MONITOR_BROKEN,
    NOT_READY,
)
from nodeward.faults.conditions import TYPES
from nodeward.faults.gpus import DEVICE_LOST, NEEDS_RESET, TEMPERATURE
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.faults.monitors import dcgm
from nodeward.faults.readings import FRESH_FOR
from nodeward.faults.types import FaultType
from nodeward.model.nodes import Node
from nodeward.policies.spec.policy import Spec
from nodeward.views.models import Coverage

_NODES_TO_SAMPLE = 10
# The conditions that are named for no one fault, and what their messages can report.
_CODED = {
    "XID|AcceleratedHardware": [kind.name for kind in CATALOGUE.values() if kind.xids],
    "Watch$|AcceleratedHardware": [*dcgm.FAULT_OF.values(), NEEDS_RESET],
    "StateCheck$": [RDMA_LINK_DOWN],
    "DegradationCheck$|NICDriver": ["RDMALinkDegraded"],
}


async def sample(metrics: Metrics | None, nodes: Sequence[Node]) -> list[tuple[Node, set[str]]]:
    """A few nodes from all over the pool, each with the metrics that Prometheus has of it."""
    ready = sorted([node for node in nodes if node.ready] or nodes, key=lambda node: node.name)
    count = min(len(ready), _NODES_TO_SAMPLE)
    chosen = [ready[at * len(ready) // count] for at in range(count)]
    return [(node, await _exported(metrics, node) if metrics else set()) for node in chosen]


async def _exported(metrics: Metrics, node: Node) -> set[str]:
    names = sorted({*TEMPERATURE, *(name for kind in CATALOGUE.values() for name in _needs(kind))})
    now = time.time()
    # A large server counts thousands of numbered interrupts, which no rule reads.
    found = await metrics.host_series(node.name, names, now - FRESH_FOR, now, {"type": "[^0-9]*"})
    return {series.metric for series in found}


async def reads_only_instances(metrics: Metrics, node: Node) -> bool:
    """Whether some GPU has only the series of its MIG instances, which lack a whole GPU's Xids."""
    now = time.time()
    found = await metrics.series(node.name, TEMPERATURE, now - FRESH_FOR, now)
    return bool({s.gpu for s in found} - {s.gpu for s in found if not s.labels.get("GPU_I_ID")})


def coverage(
    cluster: str, pool: str, spec: Spec, nodes: list[tuple[Node, set[str]]]
) -> list[Coverage]:
    rows = []
    for fault, condition in spec.conditions.items():
        sources = [[*_sources(fault, spec, node, exported)] for node, exported in nodes]
        kind = CATALOGUE.get(fault)
        # An Xid shows only some of the causes that a reading would.
        in_full = {"Xids"} if kind and _needs(kind) else set()
        if kind and kind.needs_condition:
            in_full = {"readings"}
        is_whole = all({*found} - in_full for found in sources)
        unhealed = "reported" if condition.enable_check else "ignored"
        rows.append(
            Coverage(
                cluster=cluster,
                pool=pool,
                fault=fault,
                policy=spec.runbook(fault).name if condition.acts else unhealed,
                sampled=len(nodes),
                shown_on=sum(map(bool, sources)),
                shown_by=Counter(source for found in sources for source in found),
                turn_on=None if is_whole or not kind else kind.turn_on or None,
            )
        )
    return rows


def _needs(kind: FaultType) -> tuple[str, ...]:
    """The readings that show it. Some types come from Xids alone."""
    if kind.name == MONITOR_BROKEN:
        return TEMPERATURE
    return () if kind.xids and not kind.symptoms and kind.name != DEVICE_LOST else kind.needs


def _sources(fault: str, spec: Spec, node: Node, exported: set[str]) -> Iterator[str]:
    if kind := CATALOGUE.get(fault):
        if exported.intersection(_needs(kind)):
            yield "readings"
        # A healthy GPU may have no Xid series, so whether that field is exported cannot be told.
        if kind.xids and any(name.startswith("DCGM") for name in exported):
            yield "Xids"
    if any(fault in _faults_of(condition.type, spec) for condition in node.conditions):
        yield "conditions"
    if fault in (NOT_READY, ALLOCATABLE_LOW, FEWER_THAN_PEERS):
        yield "Node"
    if fault == FLAPPING:
        yield "other faults"
    if spec.condition(fault).expr:
        yield "your expr"
    if spec.condition(fault).matchers:
        yield "your alerts"


def _faults_of(condition: str, spec: Spec) -> set[str]:
    """The one fault that a condition is named for, or all that its codes can stand for."""
    if not (known := TYPES.get(condition)) or known.source not in spec.condition_sources:
        return set()
    if known.fault:
        return {known.fault}
    return {f for name, faults in _CODED.items() if re.search(name, condition) for f in faults}
