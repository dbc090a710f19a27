"""The clusters that this engine serves, and finding a node or a pool among them."""

import re
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from nodeward.adapters.history.service import History
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import BadRequestError, NotFoundError, ServiceError
from nodeward.model.links import Links
from nodeward.model.nodes import Node
from nodeward.model.wording import did_you_mean, listing, one_line
from nodeward.policies.drain.pods import Pod
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.selectors import parse_selector

Found = TypeVar("Found")

_LARGE, _KEPT_FOR = 1000, 30.0
# No label selector has a colon.
_IN_CLUSTER = re.compile(r"([\w.-]+):(.*)")


@dataclass(frozen=True)
class Cluster:
    name: str
    inventory: Inventory
    workflows: Workflows
    links: Links = field(default_factory=Links)
    node_names: Sequence[str] = ("*",)
    history: History | None = None
    pods: Callable[[str], Awaitable[Sequence[Pod]]] | None = None
    rack_label: str | None = None
    # Set for a caller whose role is narrowed to pools, with the policies that define the pools.
    only_pools: frozenset[str] | None = None
    specs: Mapping[str, Spec] = field(default_factory=dict)
    _surveys: dict[object, tuple[float, Any]] = field(default_factory=dict, compare=False)

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Those within the caller's reach. The inventory has all."""
        if self.only_pools is None:
            return self.inventory.nodes
        return {name: node for name, node in self.inventory.nodes.items() if self.has_node(name)}

    def survey(self, topic: str, look: Callable[[Collection[Node]], Found]) -> Found:
        """For what seldom changes and takes a look at every node. A large cluster's is kept."""
        if len(self.inventory.nodes) < _LARGE or not self.is_loaded:
            return look(self.nodes.values())
        key = topic, self.only_pools
        if key not in self._surveys or time.monotonic() > self._surveys[key][0] + _KEPT_FOR:
            self._surveys[key] = time.monotonic(), look(self.nodes.values())
        found: Found = self._surveys[key][1]
        return found

    def has_pool(self, name: str) -> bool:
        return self.only_pools is None or name in self.only_pools

    def has_node(self, name: str) -> bool:
        """Whether it is within the caller's reach. It is not if another pool selects it too."""
        if self.only_pools is None:
            return True
        if not (node := self.inventory.nodes.get(name)):
            return False
        pools = {p for p, spec in self.specs.items() if spec.node_selector.matches(node.labels)}
        return bool(pools) and pools <= self.only_pools

    @property
    def is_loaded(self) -> bool:
        return self.inventory.loaded.is_set()

    def require_nodes(self) -> None:
        self.inventory.require_nodes(self.name)


def require_started(clusters: Sequence[Cluster]) -> list[Cluster]:
    """The clusters that can be served. One that has failed to answer holds up no other."""
    loaded = [cluster for cluster in clusters if cluster.is_loaded]
    for cluster in clusters:
        if not (loaded and cluster.inventory.trouble):
            cluster.require_nodes()
    return loaded


def may_have(
    clusters: Mapping[str, Inventory], patterns: Mapping[str, Sequence[str]], names: Sequence[str]
) -> list[str]:
    """The clusters in which to look for a node that goes by these names.

    Clusters often share names such as gpu-01, so a node that is found in one may be the healthy
    namesake of a node in a cluster that cannot be listed. Only its `nodeNames` rule that out.
    """
    loaded = {name: nodes for name, nodes in clusters.items() if nodes.loaded.is_set()}
    found = [node for nodes in loaded.values() if (node := nodes.names.find(names)[0])]
    for name, nodes in clusters.items():
        if not found:
            nodes.require_nodes(name)
        elif name not in loaded and _could_be(patterns.get(name, ["*"]), [*found, *names]):
            raise ServiceError(
                f"The node list of {name} is not loaded, and it too may have a node called "
                f"{found[0]}. Name the cluster, or set nodeNames for {name}."
            )
    return list(loaded)


def _could_be(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Monitoring adds a port, and adds or drops a domain, so either side may lack those."""

    def forms(name: str) -> set[str]:
        host = name.lower().partition(":")[0]
        return {host, host.partition(".")[0]}

    return any(
        fnmatchcase(name, pattern)
        for name in set().union(*map(forms, names))
        for pattern in set().union(*map(forms, patterns))
    )


def narrow(clusters: Sequence[Cluster], name: str) -> tuple[Sequence[Cluster], str]:
    """Split `cluster/name`. A bare name may be in any cluster."""
    prefix, slash, rest = name.partition("/")
    if not slash:
        return clusters, name
    if chosen := [cluster for cluster in clusters if cluster.name == prefix]:
        return chosen, rest
    hint = did_you_mean(prefix, (cluster.name for cluster in clusters))
    raise NotFoundError(f'There is no cluster "{one_line(prefix)}"{hint}.')


def find_node(clusters: Sequence[Cluster], name: str) -> tuple[Cluster, str]:
    """People must give a node's exact name: a guess could reboot its neighbour."""
    clusters, node = narrow(clusters, name)
    may_have(
        {c.name: c.inventory for c in clusters}, {c.name: c.node_names for c in clusters}, [node]
    )
    found = [c for c in clusters if node in c.inventory.nodes and c.has_node(node)]
    if len(found) > 1:
        raise BadRequestError(
            f"Ambiguous name. Use one of: {listing([f'{c.name}/{node}' for c in found])}."
        )
    if not found:
        hint = did_you_mean(node[:253], (n for cluster in clusters for n in cluster.nodes))
        raise NotFoundError(f'There is no node "{one_line(node)}"{hint}.')
    return found[0], node


def find_nodes(
    clusters: Sequence[Cluster], names: Sequence[str]
) -> list[tuple[Cluster, list[str]]]:
    chosen: dict[str, tuple[Cluster, list[str]]] = {}
    for cluster, node in (find_node(clusters, name) for name in names):
        chosen.setdefault(cluster.name, (cluster, []))[1].append(node)
    return [(cluster, sorted({*nodes})) for cluster, nodes in chosen.values()]


def select_nodes(
    clusters: Sequence[Cluster], text: str, *, in_all: bool = True
) -> list[tuple[Cluster, list[str]]]:
    """`cluster:` may come first. Without `in_all`, a cluster that is not loaded is passed over."""
    labels = text
    if named := _IN_CLUSTER.fullmatch(text):
        clusters, labels = narrow(clusters, f"{named[1]}/")[0], named[2]
    selector, selected = parse_selector(labels), []
    for cluster in (one for one in clusters if one.is_loaded):
        nodes = cluster.nodes.values()
        if names := sorted(node.name for node in nodes if selector.matches(node.labels)):
            selected.append((cluster, names))
    if in_all or not selected:
        _require_all(clusters, labels)
    if not selected:
        raise NotFoundError(
            f'No node has labels that match "{one_line(text)}". To name nodes, write '
            '"kubernetes.io/hostname in (a,b)".'
        )
    return selected


def _require_all(clusters: Sequence[Cluster], labels: str) -> None:
    try:
        for cluster in clusters:
            cluster.require_nodes()
    except ServiceError as error:
        if not (up := next((cluster.name for cluster in clusters if cluster.is_loaded), "")):
            raise
        hint = f"To select in one cluster, put its name first: {up}:{one_line(labels)}"
        raise ServiceError(f"{str(error).rstrip('.')}. {hint}") from None
