"""Two engines work for one cluster, with different policy files."""

import json

import pytest

from tests import builders
from tests.builders import LOST, alert


@pytest.mark.slow
async def test_the_stricter_policy_holds_whichever_engine_decides(rig):
    first, second = await rig.start(2)
    strict = builders.spec(rig.name, budget={"maxHealNodesPerHour": 1})
    (rig.folder / "strict.yaml").write_text(json.dumps(builders.manifest("gpu", strict)))
    (rig.folder / "other.yaml").write_text(json.dumps(rig.config | {"policies": ["strict.yaml"]}))
    await rig.spawn("worker", "--config", "other.yaml")

    async def says_so():
        return any("different policies" in line for line in (await rig.status())["warnings"])

    await rig.until(says_so)
    await rig.fire(alert(LOST, first, ago=1), alert(LOST, second))
    await rig.released(first)
    await rig.waits(second, "maxHealNodesPerHour")
    assert not second.reboots
