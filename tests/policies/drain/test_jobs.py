"""Which jobs a drain waits for, and which it counts as broken."""

import pytest

from nodeward.model.incidents import Evidence
from nodeward.model.nodes import Node
from nodeward.policies.drain.jobs import Damage, DrainDeadlines, damage_of, gpus_at_stake, jobs_of
from nodeward.policies.drain.pods import Pod, is_hung, mode_of
from nodeward.policies.spec.drains import DrainPlan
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


def sweep(gang=""):
    """Four pods of one Job, of which the first has crashed since the fault began."""
    common = {"owner": "Job/sweep", "gang": gang, "gpus": 2, "created": 1}
    return [Pod("ml", f"p{n}", f"u{n}", crashed_at=0 if n else 6, **common) for n in range(4)]


@pytest.mark.parametrize("damage", [Damage(since=5), Damage(since=5, died_at=5, gpus=8)])
def test_a_failed_pod_breaks_its_gang_but_not_its_independent_siblings(damage):
    finish = DrainDeadlines(DrainPlan(mode="finish"), damage, began=10, as_of=10)
    assert finish.spares(sweep(), 10).keys() == {"u1", "u2", "u3"}
    assert not finish.spares(sweep("Gang/llm"), 10)

    evict = DrainDeadlines(damage=damage)
    listed = [(job.name, job.broken) for job in jobs_of(sweep(), evict)]
    assert listed == [("ml/Job/sweep", False), ("ml/p0", True)]
    assert gpus_at_stake(jobs_of(sweep(), evict)) == 6
    assert gpus_at_stake(jobs_of(sweep("Gang/llm"), evict)) == 0


def test_a_gang_that_has_replaced_its_failed_pod_is_not_broken():
    successor = Pod("ml", "new", "new", gang="Gang/llm", gpus=2, created=7)
    assert not Damage(since=5).has_broken([*sweep("Gang/llm"), successor])


@pytest.mark.parametrize(
    ("now", "node", "hung"),
    [
        (399, {}, False),
        (401, {}, True),
        (401, {"ready": False}, False),
        # Its kubelet has only just heard of the eviction.
        (401, {"ready_since": 390}, False),
        (421, {"ready_since": 390}, True),
        # Its clock is ahead.
        (401, {"ready_since": 3000}, True),
    ],
)
def test_a_pod_is_hung_only_well_past_a_grace_period_that_it_really_had(now, node, hung):
    evicted = Pod("ml", "p", "u", terminating=True, grace=30, grace_ends=100)
    assert is_hung(evicted, Node("n", "u", **node), 300, now) is hung
    assert not is_hung(Pod("ml", "p", "u", terminating=True), Node("n", "u", **node), 300, now)
