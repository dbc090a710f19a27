"""What earlier versions stored still opens."""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.adapters.temporal.connection import CONVERTER
from nodeward.config.models import Kubernetes
from nodeward.model.incidents import Phase
from nodeward.worker import RUNNER, WORKFLOWS

RECORDED = sorted(Path(__file__).parent.glob("*/*.json.gz"))


async def replay(text):
    replayer = Replayer(workflows=WORKFLOWS, data_converter=CONVERTER, workflow_runner=RUNNER)
    return await replayer.replay_workflow(WorkflowHistory.from_json("recorded", text))


def read(file):
    return gzip.decompress(file.read_bytes()).decode()


@pytest.mark.parametrize("file", RECORDED, ids=lambda file: f"{file.parent.name}/{file.name}")
async def test_a_recorded_history_replays(file):
    assert (await replay(read(file))).replay_failure is None


def test_every_phase_of_a_remediation_is_recorded():
    before_any_workflow = {Phase.REPORTED, Phase.DRY_RUN, Phase.OBSERVING}
    wanted = {f"remediation-{phase}.json.gz" for phase in {*Phase} - before_any_workflow}
    assert wanted <= {file.name for file in RECORDED}


async def test_a_changed_step_would_be_noticed():
    closed = next(file for file in RECORDED if file.name == "remediation-closed.json.gz")
    with pytest.raises(NondeterminismError):
        await replay(read(closed).replace('{"name": "verify"}', '{"name": "other"}'))


def test_version_1_of_the_annotations_is_read():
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
    intent = {"incident": "1a2b", "attempt": 0, "rung": 1, "boot_id": "b", "at": 2.5, "version": 1}
    marks = {"nodeward.dev/hold": json.dumps(hold), "nodeward.dev/reboot": json.dumps(intent)}
    meta = {"name": "n", "uid": "u", "resourceVersion": "1", "annotations": marks}
    node = read_node({"metadata": meta}, Kubernetes(), None)
    assert asdict(node.hold).items() >= hold.items()
    assert asdict(node.reboot_intent).items() >= intent.items()
