"""The simulated fleet: which node has which fault, and what ends it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.faults.catalog import CATALOGUE, NOT_READY
from nodeward.faults.hosts import HOST_FAULTS
from nodeward.model.fields import HOUR
from nodeward.model.nodes import GPU, Gpus, Hold, Node, NodeCondition
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.clock import Clock
from nodeward.rehearsal.traces.trace import Fault

# Every simulated node has this label, and the rehearsed policy selects by it.
IN_POOL = {"nodeward.dev/rehearsal": "true"}
# The coordinator forgets a fault that it only reports unless its alert is repeated within a day.
_REPEAT_EVERY = 12 * HOUR
# Neither a GPU reset nor a restart of the device plugin cures these.
_BEYOND_THE_GPUS = frozenset({NOT_READY, *(fault.name for fault in HOST_FAULTS)})


class Machines:
    def __init__(
        self, clock: Clock, assumed: Assumptions, spec: Spec, send: Callable[[Alert], None]
    ) -> None:
        self._clock, self._assumed, self._spec, self._send = clock, assumed, spec, send
        self.inventory = Inventory()
        self.faults: defaultdict[str, dict[str, Fault]] = defaultdict(dict)
        # What each fault's luck is drawn from, and that of each node's latest fault.
        self._lots: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        self._draws: Counter[tuple[str, str]] = Counter()
        self._numbers = itertools.count(1)

    def build(self, faults: Sequence[Fault]) -> None:
        """Create the nodes, and schedule their faults."""
        named = list(dict.fromkeys(fault.node for fault in faults))
        spare = (f"healthy/{number}" for number in range(self._assumed.nodes - len(named)))
        names, cards = [*named, *spare], self._assumed.gpus_per_node
        groups = {label: self._groups(names, label, faults) for label in self._spec.topology_labels}
        gpus = Gpus({GPU: cards}, cards)
        for name in names:
            labels = IN_POOL | {label: group_of[name] for label, group_of in groups.items()}
            node = Node(name, name, labels=labels, boot_id="boot-0", whole_gpus=gpus)
            self.inventory.put(name, replace(node, usable_gpus=gpus.resources))
        alike: Counter[str] = Counter()
        for fault in faults:
            # No name has a part in it, so the luck does not depend on how a trace spells them.
            alike[kind := f"{fault.type} {fault.start:.3f}"] += 1
            self._lots[fault.key] = f"{kind} {alike[kind]}"
            self._clock.at(fault.start, lambda fault=fault: self._begin(fault))  # type: ignore[misc]

    def node(self, name: str) -> Node:
        return self.inventory.nodes[name]

    def change(self, name: str, **changes: Any) -> None:
        self.inventory.put(name, replace(self.node(name), **changes))

    def has(self, name: str, types: Iterable[str]) -> list[str]:
        return sorted({fault.type for fault in self.faults[name].values()} & {*types})

    def time_for(self, name: str, what: str, median: float) -> float:
        """How long something takes. The random draw depends on the node's latest fault."""
        about = (self._latest[name], what)
        self._draws[about] += 1
        return self._assumed.time(median, *about, self._draws[about])

    def happens(self, name: str, what: str, chance: float) -> bool:
        return self._assumed.luck(self._latest[name], what) < chance

    def hold(self, cordon: Cordon) -> Cordoned:
        node = self.node(cordon.node)
        hold = Hold(cordon.incident, cordon.faults, self._clock.now, node.boot_id, node.whole_gpus)
        if cordon.again:
            hold = replace(cordon.again, faults=cordon.faults)
        self.change(node.name, cordoned=True, hold=hold)
        return Cordoned(node.name, hold, was_open=not node.cordoned, mark_only=cordon.mark_only)

    def treat(self, name: str, cures: float, but: Collection[str] = _BEYOND_THE_GPUS) -> None:
        """All remedies share one random draw, so a stronger one fixes all that a weaker does."""
        for fault in list(self.faults[name].values()):
            broken = fault.type in CATALOGUE and CATALOGUE[fault.type].runbook.fatal
            if (
                not broken
                and fault.type not in but
                and self._assumed.luck(self._lots[fault.key], "cure") < cures
            ):
                self._end(fault)

    def boot(self, name: str, cures: float) -> None:
        self.treat(name, cures, but=())
        self.change(name, boot_id=f"boot-{next(self._numbers)}")
        self._set_ready(name)

    def repair(self, name: str) -> None:
        for fault in list(self.faults[name].values()):
            self._end(fault)

    def swap(self, name: str) -> None:
        self.repair(name)
        self.change(name, uid=f"new-{next(self._numbers)}", ready=True, cordoned=False, hold=None)

    def is_down(self, name: str) -> bool:
        return bool(self.has(name, [NOT_READY]))

    def _set_ready(self, name: str) -> None:
        down = self.is_down(name)
        self.change(name, ready=not down, conditions=(NodeCondition("Ready", "Unknown"),) * down)

    def _begin(self, fault: Fault) -> None:
        self.faults[fault.node][fault.key] = fault
        self._latest[fault.node] = self._lots[fault.key]
        acted_on = self._spec.condition(fault.type).acts
        # In the trace somebody repaired a long fault. Here it lasts until a remedy ends it.
        # An Xid's alert ends by itself, and says nothing of the GPU.
        brief = fault.lasted < self._assumed.passes_within and not fault.xid
        if fault.end is not None and (brief or not acted_on):
            self._clock.at(fault.end, lambda: self._end(fault))
        if fault.type == NOT_READY:
            # No alert tells of this, and the engine holds back when several nodes go together.
            self._set_ready(fault.node)
        else:
            self._fire(fault, again=not acted_on)

    def _fire(self, fault: Fault, *, again: bool) -> None:
        if fault.key in self.faults[fault.node]:
            self._send(fault.alert())
            if again:
                self._clock.after(_REPEAT_EVERY, lambda: self._fire(fault, again=True))

    def _end(self, fault: Fault) -> None:
        if not self.faults[fault.node].pop(fault.key, None):
            return
        if fault.type == NOT_READY:
            self._set_ready(fault.node)
        else:
            self._send(replace(fault.alert(), firing=False))

    def _groups(self, names: list[str], label: str, faults: Sequence[Fault]) -> dict[str, str]:
        """Each node's rack. Nodes that the trace puts in none fill its racks up, and then more."""
        group_of = {f.node: f.labels[label].casefold() for f in faults if f.labels.get(label)}
        size, taken = self._assumed.rack_size, Counter(group_of.values())
        groups = itertools.chain(sorted(taken), (f"#{number}" for number in itertools.count(1)))
        places = (group for group in groups for _ in range(size - taken[group]))
        lots = {name: self._assumed.luck(number, "rack") for number, name in enumerate(names)}
        rest = sorted((name for name in names if name not in group_of), key=lots.__getitem__)
        return group_of | dict(zip(rest, places, strict=False))
