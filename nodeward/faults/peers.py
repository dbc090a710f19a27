"""A GPU that was gone before anything counted it: the node has one fewer than a full server."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from nodeward.faults import amd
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
    "cloud.google.com/gke-gpu-partition-size",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
)
# Hardly a server is built with one card fewer than these. Many are built with 3, 4 or 6.
_FULL_SERVERS = (8, 10, 16)
_FEWEST_PEERS, _MAJORITY = 2, 0.8
# Seven cards are so rare that one or two such nodes need no majority against them.
_SEVEN = 7

Kind = tuple[str, ...]
# Of each resource, in the order of their names.
Counts = tuple[int, ...]


class Peers:
    """The nodes of each kind, by how many GPUs they have had."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._places: dict[str, tuple[Kind, Counts]] = {}
        self._kinds: defaultdict[Kind, dict[Counts, set[str]]] = defaultdict(dict)
        for node in nodes:
            if place := _place(node):
                self._places[node.name] = place
                self._kinds[place[0]].setdefault(place[1], set()).add(node.name)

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
        if not place or _is_even(gpus):
            return {}
        usual = self._usual(*place, has_seven=_has_seven_cards(gpus))
        return dict(zip(sorted(gpus.resources), usual, strict=False))

    def _verdicts(self, kinds: Iterable[Kind]) -> dict[tuple[Kind, Counts], tuple[Counts, ...]]:
        return {
            (kind, counts): tuple(self._usual(kind, counts, has_seven=has) for has in (False, True))
            for kind in kinds
            for counts in self._kinds[kind]
        }

    def _usual(self, kind: Kind, counts: Counts, *, has_seven: bool) -> Counts:
        """Only nodes with as many cards, or with one more, have a say. Others are other servers."""
        nodes, like_it = self._kinds[kind], len(self._kinds[kind][counts]) - 1
        # With no count of its cards, seven may be the slices or the shares of one.
        offers_seven = counts == (_SEVEN,)
        if like_it <= 1 and (has_seven or (offers_seven and _is_named(kind))):
            full = tuple(count // _SEVEN * (_SEVEN + 1) for count in counts)
            return full if len(nodes.get(full, ())) >= max(like_it, not has_seven) else ()
        if not (offers_seven or _is_named(kind)):
            return ()
        is_fixed = kind[0] not in _NO_INSTANCE_TYPE and counts == (3,)
        for cards in (4,) if is_fixed else _FULL_SERVERS:
            if any(count % (cards - 1) for count in counts):
                continue
            full = tuple(count // (cards - 1) * cards for count in counts)
            agreeing = len(nodes.get(full, ()))
            if agreeing >= max(_FEWEST_PEERS, _MAJORITY * (agreeing + like_it)):
                return full
        return ()


def _is_even(gpus: Gpus) -> bool:
    """An even number of cards that offers less is only sliced or shared otherwise."""
    return bool(gpus.cards) and gpus.cards % 2 == 0


def _has_seven_cards(gpus: Gpus) -> bool:
    counts = gpus.resources.values()
    # AMD's partitions come in even numbers, or in threes.
    is_counted = gpus.cards == _SEVEN or gpus.resources == {amd.RESOURCE: _SEVEN}
    return is_counted and all(count % _SEVEN == 0 for count in counts)


def _is_named(kind: Kind) -> bool:
    """Whether its instance type or its model is known."""
    return kind[0] not in _NO_INSTANCE_TYPE or bool(kind[len(_KIND_LABELS)])


def _place(node: Node) -> tuple[Kind, Counts] | None:
    gpus, model = node.whole_gpus, gpu_model(node.labels)
    # Labels that promise more than the node has offered are evidence of their own.
    is_known = gpus.resources and gpus.offered in ({}, gpus.resources)
    if not (is_known and node.shape.settled):
        return None
    names = sorted(gpus.resources)
    kind = (*(node.labels.get(label, "") for label in _KIND_LABELS), model, *names)
    # A batch scheduler records no offers. Its count is what somebody has configured.
    if not (gpus.offered or _is_named(kind)):
        return None
    return kind, tuple(gpus.resources[name] for name in names)


def built_like(node: Node, other: Node) -> bool:
    """Whether it is another node of the same known kind, with as many GPUs."""
    place = _place(node)
    is_named = place is not None and _is_named(place[0])
    return is_named and place == _place(other) and other.name != node.name


def fewer_than_peers(node: Node, usual: Mapping[str, int]) -> str:
    short = lacks(node.usable_gpus, usual)
    advice = "If that is correct for this node, give it a pool with its own verify.gpus"
    return short and f"{short}, compared with a full server of its kind. {advice}"


def by_its_peers(node: Node, recorded: Gpus, nodes: Iterable[Node]) -> Gpus:
    """The GPUs that a node should have, if it was first recorded after losing one."""
    if _is_even(recorded):
        return recorded
    others = (other for other in nodes if other.name != node.name)
    as_recorded = replace(node, whole_gpus=recorded)
    usual = Peers([as_recorded, *others]).usual(as_recorded)
    return replace(recorded, resources=usual) if usual else recorded
