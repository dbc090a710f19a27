"""What format 1 wrote on the nodes is still read."""

import json
from dataclasses import asdict

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.config.models import Kubernetes


@pytest.mark.parametrize("attempt", [0, 1798561730492], ids=["first", "retried"])
def test_version_1_of_the_annotations_is_read(attempt):
    hold = {
        "incident": "1a2b",
        "faults": ["GPUDeviceLost"],
        "since": 1.5,
        "boot_id": "b",
        "gpus": {"resources": {"nvidia.com/gpu": 8}, "cards": 8, "rdma": {"rdma/ib": 8}},
        "foreign_cordon": True,
        "restore": {"karpenter.sh/do-not-disrupt": None},
        "version": 1,
    }
    intent = {
        "incident": "1a2b",
        "attempt": attempt,
        "rung": 1,
        "boot_id": "b",
        "at": 2.5,
        "version": 1,
    }
    marks = {"nodeward.dev/hold": json.dumps(hold), "nodeward.dev/reboot": json.dumps(intent)}
    meta = {"name": "n", "uid": "u", "resourceVersion": "1", "annotations": marks}
    node = read_node({"metadata": meta}, Kubernetes(), None)
    assert asdict(node.hold.gpus).items() >= hold.pop("gpus").items()
    assert asdict(node.hold).items() >= hold.items()
    assert asdict(node.reboot_intent).items() >= intent.items()
