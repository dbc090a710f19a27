"""A GPU that was gone before anything counted it shows only beside nodes that are built alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from nodeward.faults.health import gpu_model, lacks
from nodeward.model.nodes import Gpus, Node

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# These distributions give every machine their own name as its instance type.
_NO_INSTANCE_TYPE = ("", "k3s", "rke2")
# Nodes that agree in their model, in their resources' names and in all of these are built alike.
_KIND_LABELS = (
    _INSTANCE_TYPE,
    "nvidia.com/gpu.machine",
    "nvidia.com/gpu.replicas",
    "nvidia.com/gpu.sharing-strategy",
    "nvidia.com/mig.config",
    "nvidia.com/mig.strategy",
    "amd.com/gpu.compute-memory-partition",
)
# Hardly a server is built with one card fewer than these. Many are built with 3, 4 or 6.
_FULL_SERVERS = (8, 10, 16)
_FEWEST_PEERS, _MAJORITY = 2, 0.8

Kind = tuple[str, ...]
# Of each resource, in the order of their names.
Counts = tuple[int, ...]


class Peers:
    """The nodes of each kind, by how many GPUs they have had."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._places: dict[str, tuple[Kind, Counts]] = {}
        self._kinds: defaultdict[Kind, dict[Counts, set[str]]] = defaultdict(dict)
        for node in nodes:
            self.put(node.name, node)

    def put(self, name: str, node: Node | None) -> set[str]:
        """Record a change. Returns the nodes for which `usual` may now answer otherwise."""
        old, new = self._places.pop(name, None), _place(node) if node else None
        if new:
            self._places[name] = new
        if old == new:
            return set()
        kinds = {place[0] for place in (old, new) if place}
        before = self._verdicts(kinds)
        if old:
            self._kinds[old[0]][old[1]].remove(name)
            self._kinds[old[0]] = {c: names for c, names in self._kinds[old[0]].items() if names}
        if new:
            self._kinds[new[0]].setdefault(new[1], set()).add(name)
        changed = self._verdicts(kinds).items() - before.items()
        return {other for (kind, counts), _ in changed for other in self._kinds[kind][counts]}

    def usual(self, node: Node) -> dict[str, int]:
        """What its peers have, if the node has one card fewer than nearly all of them."""
        place, gpus = self._places.get(node.name), node.whole_gpus
        # An even number of cards that offers less is only sliced or shared otherwise.
        if not place or (gpus.cards and gpus.cards % 2 == 0):
            return {}
        return dict(zip(sorted(gpus.resources), self._usual(*place), strict=False))

    def _verdicts(self, kinds: Iterable[Kind]) -> dict[tuple[Kind, Counts], Counts]:
        return {(k, counts): self._usual(k, counts) for k in kinds for counts in self._kinds[k]}

    def _usual(self, kind: Kind, counts: Counts) -> Counts:
        """Only nodes with as many cards, or with one more, have a say. Others are other servers."""
        nodes = self._kinds[kind]
        is_fixed = kind[0] not in _NO_INSTANCE_TYPE and counts == (3,)
        for cards in (4,) if is_fixed else _FULL_SERVERS:
            if any(count % (cards - 1) for count in counts):
                continue
            full = tuple(count // (cards - 1) * cards for count in counts)
            agreeing, like_it = len(nodes.get(full, ())), len(nodes[counts]) - 1
            if agreeing >= max(_FEWEST_PEERS, _MAJORITY * (agreeing + like_it)):
                return full
        return ()


def _place(node: Node) -> tuple[Kind, Counts] | None:
    gpus, model = node.whole_gpus, gpu_model(node.labels)
    is_named = model or node.labels.get(_INSTANCE_TYPE, "") not in _NO_INSTANCE_TYPE
    # Labels that promise more than the node has offered are evidence of their own.
    is_known = gpus.resources and gpus.offered in ({}, gpus.resources)
    if not (is_named and is_known and node.shape.settled):
        return None
    names = sorted(gpus.resources)
    kind = (*(node.labels.get(label, "") for label in _KIND_LABELS), model, *names)
    return kind, tuple(gpus.resources[name] for name in names)


def built_like(node: Node, other: Node) -> bool:
    """Whether it is another node of the same known kind, with as many GPUs."""
    place = _place(node)
    return place is not None and place == _place(other) and other.name != node.name


def fewer_than_peers(node: Node, usual: Mapping[str, int]) -> str:
    short = lacks(node.usable_gpus, usual)
    advice = "If it was built so, give it a pool with its own verify.gpus"
    return short and f"{short}, judging by the nodes of its kind. {advice}"


def by_its_peers(node: Node, recorded: Gpus, nodes: Iterable[Node]) -> Gpus:
    """The GPUs that a node should have, if it was first recorded after losing one."""
    others = (other for other in nodes if other.name != node.name)
    as_recorded = replace(node, whole_gpus=recorded)
    usual = Peers([as_recorded, *others]).usual(as_recorded)
    return replace(recorded, resources=usual) if usual else recorded
