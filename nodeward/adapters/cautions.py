"""What `check` and `status` both say of a cluster's config and nodes, while it applies."""

from collections.abc import Collection

from nodeward.adapters.power.addresses import is_named
from nodeward.adapters.power.identity import MACHINE_ID, MachineIds
from nodeward.config.kubeconfig import contexts_of
from nodeward.config.models import Cluster, Config
from nodeward.faults.amd import counts_amd, is_uncounted_amd
from nodeward.faults.conditions import has_older_detector
from nodeward.model.nodes import Node
from nodeward.model.wording import listing


def cautions(cluster: Cluster, nodes: Collection[Node]) -> list[str]:
    return [
        *_unpinned_context(cluster),
        *_unconfirmed_bmcs(cluster, nodes),
        *_unreadable(nodes),
        *_older_detector(nodes),
        *_uncounted_amd(cluster, nodes),
    ]


def nobody_is_told(config: Config) -> list[str]:
    message = (
        "Nobody will be told when a node needs a person, because no tracker, chat or pager is "
        "set. Add tickets, slack or paging to the config."
    )
    return [] if config.tickets.drivers or config.slack or config.paging else [message]


def slack_has_no_admin(config: Config) -> list[str]:
    message = (
        "Nobody can resume all pools from Slack, because its approvers are operators. Use "
        "`nodeward resume --all`, or list who may in slack.admins."
    )
    return [message] if config.slack and config.slack.admins is None else []


def _uncounted_amd(cluster: Cluster, nodes: Collection[Node]) -> list[str]:
    if not (settings := cluster.kubernetes) or counts_amd(settings.gpu_resources):
        return []
    empty = (node for node in nodes if not node.whole_gpus.resources)
    names = sorted(n.name for n in empty if is_uncounted_amd(n.labels, settings.gpu_resources))
    message = (
        f"AMD's GPUs on {listing(names)} are not counted, so those nodes cannot be verified. "
        f"Add amd.com/gpu to the gpuResources of {cluster.name}."
    )
    return [message] if names else []


def _older_detector(nodes: Collection[Node]) -> list[str]:
    names = sorted(node.name for node in nodes if has_older_detector(node.conditions))
    message = (
        f"The GPU problem detector on {listing(names)} is from an older release, and reports a "
        "fault after a single sample. Apply deploy/node-problem-detector again."
    )
    return [message] if names else []


def _unreadable(nodes: Collection[Node]) -> list[str]:
    found = sorted((node.name, node.busy) for node in nodes if node.unreadable)
    if not found:
        return []
    names, (first, why) = listing([name for name, _ in found]), found[0]
    return [f"No fault is handled on {names}. On {first}, {why}"]


def _unpinned_context(cluster: Cluster) -> list[str]:
    settings = cluster.kubernetes
    if not (settings and settings.kubeconfig) or settings.context:
        return []
    names, _ = contexts_of(settings.kubeconfig)
    message = (
        f"The kubeconfig of {cluster.name} has several contexts ({listing(names)}), so after "
        "`kubectl config use-context` nodeward could start on another cluster. "
        "Set kubernetes.context."
    )
    return [message] if len(names) > 1 else []


def _unconfirmed_bmcs(cluster: Cluster, nodes: Collection[Node]) -> list[str]:
    section = cluster.power_cycle
    if not (section and (bmc := section.redfish or section.ipmi)) or bmc.address:
        return []
    ids = MachineIds(nodes)
    lacking = [node for node in nodes if node.machine.bmc and not ids.of(node)]
    names = sorted(node.name for node in lacking if not is_named(bmc, node.name, node.machine.bmc))
    message = (
        f"These nodes of {cluster.name} get no power cycle, because they have no UUID of their own "
        f"to compare with their BMC's: {listing(names)}. Put each BMC's UUID or serial number in "
        f"the label {MACHINE_ID}, or use {{node}} in the BMC's address."
    )
    return [message] if names else []
