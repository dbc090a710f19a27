"""A cloud's remedy reaches the node's own instance once, and costs nothing that was not allowed."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from nodeward.adapters.power import power_cuts
from nodeward.adapters.power.base import NodeSilentError
from nodeward.adapters.power.clouds import driver as cloud_driver
from nodeward.adapters.power.power_cuts import CutsPower, cut_at, keep_restoring
from nodeward.adapters.registry import build
from nodeward.config.drivers import POWER_DRIVERS
from nodeward.config.power import Azure, Ec2, Ec2Stop, Gce
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.nodes import Gpus, Machine
from nodeward.model.runbooks import Step

from .clouds import ANY_LOSS, AzureVm
from .conftest import CLOUDS, slow
from .rigs import NODE, in_doubt, left_off, not_sent
from .test_power_cuts import until

CYCLE, REPLACE = Step.POWER_CYCLE, Step.REPLACE
those_that_stop = pytest.mark.parametrize("cloud", ["ec2", slow("gce")], indirect=True)


@pytest.fixture(params=CLOUDS)
def cloud(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(cloud_driver, "_LOOK_EVERY", 0.002)
    for name in ("_LOOK_EVERY", "_LEAVE_FOR", "_RETRY_AFTER"):
        monkeypatch.setattr(power_cuts, name, 0.002)


@asynccontextmanager
async def next_worker(cloud):
    driver = cloud.driver(CYCLE)
    task = asyncio.create_task(keep_restoring(driver, cloud.cluster.inventory))
    try:
        yield driver
    finally:
        task.cancel()


async def looked_again(cloud):
    reads = cloud.reads
    await until(lambda: cloud.reads > reads + 1)


async def is_back(cloud):
    await until(lambda: not cut_at(cloud.cluster.node))
    return cloud.state == "running"


async def test_a_provider_id_that_is_malformed_or_another_clouds_is_not_used(cloud):
    driver, own = cloud.driver(), cloud.provider_id
    assert "gives no spec.providerID" in await not_sent(driver, cloud.request(provider_id=""))
    parent = own.rpartition("/")[0]
    for bad in ("kind://docker/a/b", f"{own}/stop", f"{own}?a", f"{own}\n", f"{parent}/.."):
        assert "providerID" in await not_sent(driver, cloud.request(provider_id=bad))
    assert cloud.reads == 0


@pytest.mark.parametrize(
    ("cloud", "ours", "theirs"),
    [slow("gce", "acme", "other"), slow("azure_vm", "1111", "9999")],
    indirect=["cloud"],
)
async def test_another_project_or_subscription_is_not_touched(cloud, ours, theirs):
    asked = cloud.request(provider_id=cloud.provider_id.replace(ours, theirs))
    assert ", not in " in await not_sent(cloud.driver(), asked)
    assert cloud.asked() == []


async def test_an_instance_that_is_not_the_nodes_is_left_alone(cloud):
    driver = cloud.driver()
    assert f"machine-id={cloud.id}" in await not_sent(driver, cloud.request(node="gpu-10"))
    assert "same provider" in await not_sent(driver, cloud.request(twins={"provider_id": "gpu-2"}))
    assert cloud.asked() == []

    await driver.send(cloud.request(node="gpu-10", machine_id=cloud.id))
    await driver.send(cloud.request(node=f"{NODE}.example.com"))
    assert cloud.asked() == ["reboot", "reboot"]


async def test_the_sdk_repeats_no_request(cloud):
    driver = cloud.driver()
    cloud.failures = {"reboot": [503, 0, 429, 403], "read": [503]}
    await not_sent(driver, cloud.request(), passes=True)
    assert cloud.asked() == []
    await in_doubt(driver, cloud.request())
    await in_doubt(driver, cloud.request())
    await not_sent(driver, cloud.request(), passes=True)
    await not_sent(driver, cloud.request())
    assert len(cloud.asked()) == 4


@pytest.mark.parametrize(
    ("cloud", "status", "code"),
    [("ec2", 503, "RequestLimitExceeded"), slow("gce", 403, "rateLimitExceeded")],
    indirect=["cloud"],
)
async def test_a_rate_limit_passes_whatever_its_status(cloud, status, code):
    cloud.failures["reboot"], cloud.error_code = [status], code
    await not_sent(cloud.driver(), cloud.request(), passes=True)


async def test_only_a_running_instance_is_rebooted(cloud):
    driver = cloud.driver()
    for cloud.state, passes in (("stopping", True), ("gone", False)):
        await not_sent(driver, cloud.request(), passes=passes)
    cloud.state = "stopped"
    with pytest.raises(NodeSilentError):
        await driver.send(cloud.request())
    assert cloud.asked() == []


@those_that_stop
@pytest.mark.parametrize("answer", [None, 0], ids=["answered", "link dropped"])
async def test_another_worker_starts_what_one_has_stopped(cloud, answer):
    cloud.failures["stop"] = [answer]
    sending = cloud.driver(CYCLE).send(cloud.request())
    await asyncio.gather(sending, return_exceptions=True)
    # At first, the cloud still shows it as running.
    cloud.state = "running"
    async with next_worker(cloud) as driver:
        for cloud.state in ("running", "stopping"):
            await looked_again(cloud)
        assert cloud.asked() == ["stop"]
        assert "is stopping" in await driver.trouble(cloud.request())
        cloud.state = "stopped"
        assert await is_back(cloud)
    assert cloud.asked() == ["stop", "start"]


@those_that_stop
async def test_a_start_is_tried_until_the_instance_runs(cloud, monkeypatch):
    monkeypatch.setattr(cloud_driver, "_START_SHOWS_WITHIN", 0)
    await cloud.driver(CYCLE).send(cloud.request())
    cloud.state, cloud.has_capacity, cloud.failures["start"] = "stopped", False, [500, 403]
    async with next_worker(cloud) as driver, asyncio.timeout(10):
        while "no capacity" not in await driver.trouble(cloud.request()):
            await asyncio.sleep(0)
        cloud.has_capacity = True
        assert await is_back(cloud)
    assert cloud.asked().count("stop") == 1


async def test_an_instance_is_started_though_its_node_is_deleted_while_it_stops(ec2):
    await ec2.driver(CYCLE).send(ec2.request())
    async with next_worker(ec2):
        await looked_again(ec2)
        ec2.cluster.inventory.put(NODE, None)
        ec2.state = "stopped"
        await until(lambda: ec2.state == "running")


async def test_a_note_that_a_refused_rung_hid_for_a_moment_is_still_followed(ec2):
    await ec2.driver(CYCLE).send(ec2.request())
    ec2.state, read = "stopped", ec2.cluster.read

    async def read_the_next_rungs_intent(name):
        ec2.cluster.read = read
        return replace(ec2.cluster.node, reboot_intent=None)

    ec2.cluster.read = read_the_next_rungs_intent
    async with next_worker(ec2):
        assert await is_back(ec2)


@pytest.mark.parametrize("state", ["running", "gone"])
async def test_the_note_ends_if_the_stop_never_came_or_the_instance_is_gone(ec2, state):
    intent = replace(ec2.cluster.node.reboot_intent, cut_at=time.time() - 300)
    ec2.cluster.change(reboot_intent=intent)
    ec2.state = state
    assert not await ec2.driver(CYCLE).restore_power(ec2.cluster.node)
    assert (cut_at(ec2.cluster.node), ec2.asked()) == (0, [])


async def test_no_stop_without_a_note_and_no_note_without_a_stop(ec2):
    driver = ec2.driver(CYCLE)
    ec2.cluster.failures["intent"], ec2.failures["stop"] = [ServiceError("down")], [400]
    assert "cannot be recorded" in await not_sent(driver, ec2.request(), passes=True)
    assert ec2.asked() == []
    await not_sent(driver, ec2.request())
    ec2.state = "stopped"
    assert not await driver.restore_power(ec2.cluster.node)
    assert ec2.asked() == ["stop"]


async def test_a_power_cycle_starts_a_stopped_instance_only_when_asked(cloud):
    cloud.state, cloud.local_disks = "stopped", True
    driver = cloud.driver(CYCLE)
    retry = await left_off(driver, cloud.request())
    assert not await driver.restore_power(cloud.cluster.node)
    assert cloud.asked() == []
    await driver.send(retry)
    assert await driver.restore_power(cloud.cluster.node)
    assert cloud.asked() == ["start"]


@those_that_stop
async def test_a_stop_gives_up_data_or_capacity_only_where_that_is_allowed(cloud):
    cloud.local_disks, cloud.reserved = True, False
    for allowed, lacking in zip(ANY_LOSS, reversed(ANY_LOSS), strict=True):
        said = await not_sent(cloud.driver(CYCLE, **{allowed: True}), cloud.request())
        assert lacking in said and allowed not in said
    assert cloud.asked() == []
    await cloud.driver(CYCLE, **ANY_LOSS).send(cloud.request())
    assert cloud.asked() == ["stop"]


@those_that_stop
async def test_what_would_not_come_back_is_not_stopped(cloud):
    driver = cloud.driver(CYCLE, **ANY_LOSS)
    assert "Karpenter would delete" in await not_sent(driver, cloud.request(claim="claim"))
    cloud.group = "gpus"
    assert "group gpus would delete" in await not_sent(driver, cloud.request())
    cloud.group, cloud.forbidden = None, {"start"}
    assert "start" in await not_sent(driver, cloud.request())
    assert (cut_at(cloud.cluster.node), cloud.asked()) == (0, [])


async def test_a_group_that_replaces_no_unhealthy_instance_allows_a_stop(ec2):
    ec2.group, ec2.suspended = "gpus", ["ReplaceUnhealthy"]
    await ec2.driver(CYCLE).send(ec2.request())
    assert ec2.asked() == ["stop"]


@pytest.mark.parametrize("cloud", [slow("azure_vm"), slow("azure_scale_set")], indirect=True)
async def test_azure_cycles_a_machine_in_one_request(cloud):
    assert "allowLocalDataLoss" in await not_sent(cloud.driver(CYCLE), cloud.request())
    await cloud.driver(CYCLE, allowLocalDataLoss=True).send(cloud.request())
    assert (cut_at(cloud.cluster.node), cloud.asked()) == (0, ["redeploy"])


@pytest.mark.parametrize(
    ("cloud", "scope"),
    [
        ("ec2", ""),
        slow("gce", "zones/us-central1-a"),
        slow("gce", "regions/us-central1"),
        slow("azure_scale_set", ""),
    ],
    indirect=["cloud"],
)
async def test_a_replacement_keeps_the_groups_size(cloud, scope):
    cloud.group, cloud.scope, cloud.desired, cloud.state = "gpus", scope, 2, "stopping"
    await cloud.driver(REPLACE).send(cloud.request())
    assert (cloud.asked(), cloud.desired) == (["replace"], 2)


@pytest.mark.parametrize(
    ("cloud", "given", "why"),
    [
        ("ec2", {"group": None}, "in no Auto Scaling group"),
        ("ec2", {"lifecycle": "Standby"}, "not in service"),
        ("ec2", {"suspended": ["Launch"]}, "Launch process suspended"),
        ("ec2", {"desired": 1}, "desired capacity without this instance"),
        slow("gce", {"group": None}, "in no managed instance group"),
        slow("gce", {"is_member": False}, "in no managed instance group"),
        slow("gce", {"model": "FLEX_START"}, "granted only once"),
        slow("azure_vm", {}, "in no uniform scale set"),
    ],
    indirect=["cloud"],
)
async def test_what_nothing_would_replace_is_not_deleted(cloud, given, why):
    vars(cloud).update({"group": "gpus"} | given)
    assert why in await not_sent(cloud.driver(REPLACE), cloud.request())
    assert cloud.asked() == []


async def test_a_check_finds_what_would_stop_a_remedy_and_changes_nothing(cloud):
    driver = cloud.driver(CYCLE)
    cloud.local_disks = True
    assert await driver.check() == []
    assert "Permission denied" in (await cloud.driver(**cloud.wrong_credentials()).check())[0]
    cloud.cluster.change(whole_gpus=Gpus({"nvidia.com/gpu": 8}))
    assert "allowLocalDataLoss" in (await driver.check())[0]
    assert "which is running" in await cloud.driver(CYCLE, **ANY_LOSS).probe(cloud.request())
    cloud.cluster.change(machine=Machine())
    assert "no node has a spec.providerID" in (await driver.check())[0]
    assert (cut_at(cloud.cluster.node), cloud.asked()) == (0, [])


@pytest.mark.slow
async def test_each_entry_point_builds_its_driver_and_looks_for_no_credentials_yet(ec2):
    given = {
        "ec2": Ec2Stop.model_validate({"region": "us-east-1"} | ANY_LOSS),
        "gce": Gce(project="acme"),
        "azure": Azure(subscription=AzureVm.subscription),
    }
    for name, settings in given.items():
        driver = await build(POWER_DRIVERS, {name: settings}, step=CYCLE, timeout=1, scheduler=None)
        assert isinstance(driver, CutsPower)


async def test_a_missing_sdk_is_named_with_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "nodeward.adapters.power.clouds.ec2", raising=False)
    monkeypatch.setitem(sys.modules, "boto3", None)
    named = {"ec2": Ec2(region="us-east-1")}
    with pytest.raises(ConfigError, match=r"needs the extra nodeward\[aws\]"):
        await build(POWER_DRIVERS, named, step=CYCLE, timeout=1, scheduler=None)


async def test_a_stopped_instance_is_replaced_only_when_asked(ec2):
    ec2.group, ec2.state = "gpus", "stopped"
    retry = await left_off(ec2.driver(REPLACE), ec2.request())
    assert ec2.asked() == []
    await ec2.driver(REPLACE).send(retry)
    assert ec2.asked() == ["replace"]
