"""A short chaos run, and what the seeds plan between them."""

import itertools

import pytest

from tests.adapters.history.postgres import find_postgres
from tests.chaos.plan import EFFECTS, FEWEST_FAULTS, MOMENTS, SPREAD, VICTIMS, Kill, Plan
from tests.chaos.run import Report, run_chaos
from tests.chaos.seeds import summary


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(not find_postgres(), reason="PostgreSQL is not installed")
async def test_a_short_run_breaks_no_promise(tmp_path):
    report = await run_chaos(tmp_path, FEWEST_FAULTS, seed=1)
    assert not any(report.offences.values()), report.offences
    assert report.disturbances["upgrade"]
    assert report.work["reboots"] >= 5


@pytest.mark.parametrize("first", [1, 2, 9])
def test_a_few_seeds_in_a_row_plan_every_kill(first):
    plans = [Plan(200, seed) for seed in range(first, first + SPREAD)]
    planned = {kill for plan in plans for one in plan.rounds for kill, _ in one.kills}
    assert planned >= {*itertools.starmap(Kill, itertools.product(VICTIMS, MOMENTS, EFFECTS))}


@pytest.mark.parametrize("faults", [FEWEST_FAULTS, 33, 200])
def test_a_plan_has_its_faults_and_every_role(faults):
    plan = Plan(faults, seed=1)
    assert len({fault.node for fault in plan.faults}) == faults
    assert {fault.role for fault in plan.faults} >= {"approve", "abort", "release", "hasty"}
    assert plan.rounds == Plan(faults, seed=1).rounds != Plan(faults, seed=2).rounds


@pytest.mark.parametrize(
    ("counts", "found", "passes"),
    [((0, 1), [], True), ((0, 0), [], False), ((1, 1), ["a"], False)],
)
def test_a_run_fails_for_an_offence_or_a_disturbance_that_no_seed_made(counts, found, passes):
    reports = [Report({"lost alerts": found}, {"upgrade": count}, {}, {}) for count in counts]
    lines, passed = summary(dict(enumerate(reports)))
    assert passed == passes
    assert any("NEVER" in line for line in lines) == (counts == (0, 0))
