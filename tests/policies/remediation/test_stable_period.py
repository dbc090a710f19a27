"""The verify activity, with a stand-in for its scheduler."""

import time
from types import SimpleNamespace

import pytest
from temporalio.testing import ActivityEnvironment

from nodeward.activities import verify
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.model.incidents import Repair
from nodeward.model.nodes import GPU, Gpus, Node
from nodeward.policies.remediation.activities import Result, Target, VerifyInput


@pytest.mark.parametrize("jump", [3600, -3600])
async def test_a_jump_in_the_time_of_day_does_not_change_the_stable_period(monkeypatch, jump):
    began = time.monotonic()

    def time_of_day():
        return time.time() + jump * (time.monotonic() > began + 0.1)

    async def inspect(_):
        return None

    monkeypatch.setattr(verify, "time", SimpleNamespace(time=time_of_day, monotonic=time.monotonic))
    scheduler = SimpleNamespace(inventory=Inventory(), inspect=inspect)
    scheduler.inventory.put("n", Node("n", "uid", boot_id="boot", usable_gpus={GPU: 8}))
    target = Target("n", "uid", "incident", "boot", time.time() + 5, 0)
    asked = VerifyInput(target, Gpus({GPU: 8}), [], [], Repair(0, []), 0.7, [], {})
    step = verify.VerifyActivities(scheduler, None, None, None).verify
    assert (await ActivityEnvironment().run(step, asked)).result is Result.DONE
    assert time.monotonic() >= began + 0.7
