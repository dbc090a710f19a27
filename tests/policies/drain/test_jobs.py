"""Which jobs a drain waits for, and which it counts as broken."""

import pytest

from nodeward.model.incidents import Evidence
from nodeward.policies.drain.jobs import damage_of
from nodeward.policies.drain.pods import Pod, mode_of
from nodeward.policies.spec.policy import Spec
from tests.builders import HOT, LOST, PCIE, spec

TRAINER = Pod("ml", "trainer", "uid", gpus=8, created=1)


@pytest.mark.parametrize(
    ("faults", "mode"),
    [([PCIE], "finish"), ([PCIE, HOT], "checkpoint"), ([PCIE, LOST], "evict")],
)
def test_each_fault_has_its_own_rule_and_the_most_urgent_decides(faults, mode):
    rules = [
        {"namespaces": ["ml"], "faults": [PCIE], "mode": "finish"},
        {"namespaces": ["ml"], "faults": [HOT], "mode": "checkpoint"},
    ]
    plan = Spec.model_validate(spec(drain={"jobs": rules})).drain_for(faults)
    assert mode_of(TRAINER, plan)[0] == mode


def test_only_a_certain_death_of_a_gpu_that_the_job_must_have_held_breaks_it():
    silent, fallen = Evidence("a", LOST, 5, 5, 5), Evidence("b", LOST, 5, 5, 5, xid="79")
    assert not damage_of([], [silent], 8).has_broken([TRAINER])
    assert damage_of([silent], [], 8).has_broken([TRAINER])
    assert damage_of([], [fallen], 8).has_broken([TRAINER])
    assert not damage_of([fallen], [], 16).has_broken([TRAINER])
