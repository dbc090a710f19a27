"""Which pods hold one faulty GPU. Each `Reason` that is returned is a doubt: drain the node."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.catalog import ALLOCATABLE_LOW
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.samples import Series
from nodeward.model.cards import Card
from nodeward.model.incidents import Evidence
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.model.wording import one_line
from nodeward.policies.drain.pods import Pod

# Before Ampere, a reset takes in every NVLink peer, and needs the other GPUs idle.
_AMPERE = 8
_BEFORE_AMPERE = re.compile(r"\b(Tesla|Quadro|TITAN|G?[PV]100S?|T4G?)\b", re.IGNORECASE)
# These share memory with their CPU, and NVIDIA's table of resets does not cover them.
_WITH_GRACE = re.compile(r"\bG[HB]\d00\b")
# Prometheus renames the exporter's labels where its target has the same ones.
_POD_LABELS = ("exported_pod", "pod_name", "pod")
_NAMESPACE_LABELS = ("exported_namespace", "pod_namespace", "namespace")


@dataclass(frozen=True, slots=True)
class Usage:
    """A node's cards, and by each pod's UID, the UUIDs of those that it is known to hold."""

    cards: Sequence[Card]
    held: Mapping[str, Collection[str]]


@dataclass(frozen=True, slots=True)
class OneGpu:
    card: Card
    # By UID: the pods that must leave, each with its count of GPUs, and the other pods with GPUs.
    leaving: dict[str, int]
    elsewhere: list[str]

    def pods_to_evict(self, pods: Iterable[Pod]) -> list[Pod]:
        # The size of a claim is known here, so it need not be estimated.
        return [
            replace(pod, gpus=self.leaving[pod.uid], claims_devices=False)
            if pod.claims_devices
            else pod
            for pod in pods
            if pod.uid in self.leaving
        ]

    def may_be_held_by(self, pod: Pod) -> bool:
        """A pod that has come since the others were placed may hold it too."""
        return pod.uid in self.leaving or (_has_devices(pod) and pod.uid not in self.elsewhere)


def gpus_named(evidence: Sequence[Evidence], scoped: Collection[str]) -> list[str] | Reason:
    """The names of the faulty GPU. `scoped` has the fault types with `scope: gpu`."""
    # The device plugin withdraws a faulty GPU, which is no second fault.
    evidence = [one for one in evidence if one.fault != ALLOCATABLE_LOW]
    if others := sorted({one.fault for one in evidence} - {*scoped}):
        return Reason("FaultOfTheNode", faults=others)
    if any(one.needs_reboot for one in evidence):
        return Reason("DriverAsksForReboot")
    if any(one.fault == DEVICE_LOST for one in evidence):
        return Reason("GpuIsLost")
    if unnamed := sorted({one.fault for one in evidence if not one.gpu}):
        return Reason("NoGpuNamed", faults=unnamed)
    return sorted({one.gpu for one in evidence})


def doubt_about(node: Node) -> Reason | None:
    if has_amd_gpus(node):
        return Reason("OnlyNvidiaResets")
    labels, gpus = node.labels, node.whole_gpus
    product = labels.get("nvidia.com/gpu.product", "")
    if (
        "-MIG-" in product
        or product.endswith("-SHARED")
        or labels.get("nvidia.com/gpu.sharing-strategy", "none") != "none"
        or any("/mig-" in name or name.endswith(".shared") for name in gpus.resources)
        # HAMi offers each card several times, and sets no label.
        or 0 < gpus.cards < max(gpus.resources.values(), default=0)
    ):
        return Reason("GpusAreShared")
    major = labels.get("nvidia.com/gpu.compute.major", "")
    if major.isdecimal() and int(major) < _AMPERE:
        return Reason("GpuNotResetAlone", model=product or "This model")
    return None


def find_card(names: Sequence[str], cards: Sequence[Card]) -> Card | Reason:
    found = set()
    for name in names:
        if not (matching := {card for card in cards if card.is_named(name)}):
            return Reason("GpuNotFound", gpu=name)
        found |= matching
    if len(found) != 1:
        return Reason("SeveralGpus", gpus=sorted(card.uuid for card in found))
    (card,) = found
    if _BEFORE_AMPERE.search(card.model) or _WITH_GRACE.search(card.model):
        return Reason("GpuNotResetAlone", model=card.model)
    return card


def place(names: Sequence[str], usage: Usage, pods: Sequence[Pod]) -> OneGpu | Reason:
    if isinstance(card := find_card(names, usage.cards), Reason):
        return card
    jobs, held = [pod for pod in pods if pod.must_leave], usage.held
    unplaced = [
        pod
        for pod in jobs
        if _has_devices(pod) and (pod.uid not in held or len(held[pod.uid]) < pod.gpus)
    ]
    # One that is shutting down anyway is only waited for.
    if running := [str(pod) for pod in unplaced if not pod.terminating]:
        return Reason("PodsNotPlaced", pods=running)
    on_it = [pod for pod in jobs if card.uuid in held.get(pod.uid, ())]
    gangs, uids = {pod.job for pod in on_it if pod.gang}, {pod.uid for pod in on_it + unplaced}
    leaving = {
        pod.uid: pod.gpus or len(held.get(pod.uid, ()))
        for pod in jobs
        if pod.uid in uids or (pod.gang and pod.job in gangs)
    }
    return OneGpu(card, leaving, [p.uid for p in jobs if _has_devices(p) and p.uid not in leaving])


def usage_by_exporter(series: Sequence[Series], pods: Sequence[Pod]) -> Usage | Reason:
    """From the pod labels of each GPU's latest sample."""
    latest: defaultdict[str, float] = defaultdict(float)
    for one in series:
        latest[one.gpu] = max(latest[one.gpu], one.samples[-1][0])
    by_name = {(pod.namespace, pod.name): pod for pod in pods if pod.must_leave}
    # A claim is for another kind of device here, such as a network card.
    held: dict[str, set[str]] = {pod.uid: set() for pod in pods if _only_claims(pod)}
    cards = {}
    for one in (one for one in series if one.samples[-1][0] == latest[one.gpu]):
        labels = one.labels
        address, index, model = (
            one_line(labels.get(key, ""), 64) for key in ("pci_bus_id", "gpu", "modelName")
        )
        if labels.get("GPU_I_ID") or labels.get("vgpu"):
            return Reason("GpusAreShared")
        cards[one.gpu] = Card(one.gpu, address, index, model)
        pod = by_name.get((_first(labels, _NAMESPACE_LABELS), _first(labels, _POD_LABELS)))
        # An older sample is of an earlier pod of that name. Kubernetes keeps whole seconds.
        if pod and pod.created + 1 <= latest[one.gpu]:
            held.setdefault(pod.uid, set()).add(one.gpu)
    return Usage([*cards.values()], held)


def _first(labels: Mapping[str, str], keys: Sequence[str]) -> str:
    return next(filter(None, map(labels.get, keys)), "")


def _only_claims(pod: Pod) -> bool:
    return pod.claims_devices and not (pod.gpus or pod.immovable)


def _has_devices(pod: Pod) -> bool:
    # Nothing is known of a pod whose record cannot be read.
    return bool(pod.gpus or pod.claims_devices or pod.immovable)
