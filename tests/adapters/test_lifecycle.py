"""Which nodes that are not Ready may be faulty, from their Node objects."""

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.config.models import Kubernetes
from nodeward.policies.matching.node_faults import outage_of

CREATED, LATER = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"


def node(status, at=LATER, taint="", before=None, **more):
    meta = {"name": "n", "uid": "u", "resourceVersion": "1", "creationTimestamp": CREATED}
    ready = {"type": "Ready", "status": status, "lastTransitionTime": at, **more}
    spec = {"taints": [{"key": taint or "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}
    raw = {"metadata": meta, "spec": spec, "status": {"conditions": [ready]}}
    return read_node(raw, Kubernetes(), before)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (node("Unknown", message="Kubelet stopped"), "Ready is Unknown: Kubelet stopped"),
        (node("False", at=CREATED, before=node("True", at=CREATED)), "Ready is False"),
        (node("True"), ""),
        (node("False", at=CREATED), ""),
        (node("Unknown", before=node("False", at=CREATED)), ""),
        (node("Unknown", reason="NodeStatusNeverUpdated"), ""),
        (node("Unknown", taint="ToBeDeletedByClusterAutoscaler"), ""),
        (node("Unknown", taint="karpenter.sh/disrupted"), ""),
        (node("Unknown", taint="node.cloudprovider.kubernetes.io/shutdown"), ""),
    ],
)
def test_a_node_that_joins_or_is_scaled_away_has_no_outage(found, said):
    assert outage_of(found) == said


def test_the_kubelet_announces_a_shutdown():
    assert node("False", message="node is shutting down").shutting_down
    assert not node("False", message="PLEG is not healthy").shutting_down


@pytest.mark.parametrize(
    "taint",
    [
        "cloud.google.com/maintenance-window-started",
        "remediator.kubernetes.azure.com/unschedulable",
    ],
)
def test_a_node_that_its_cloud_works_on_has_no_outage(taint):
    assert outage_of(node("Unknown", taint=taint)) == ""


def test_a_node_carries_its_clouds_notice():
    assert node("True", taint="aws-node-termination-handler/scheduled-maintenance").notice
