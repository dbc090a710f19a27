"""`check --node` finds what would stop a remedy, and sends nothing that changes the machine."""

import asyncio
from dataclasses import replace

import pytest

from nodeward.adapters.registry import Adapters
from nodeward.app.node_check import check_in_cluster
from nodeward.config.models import Cluster
from nodeward.model.runbooks import Step

from .bmcs import SESSIONS, Bmc, serving
from .rigs import NODE, about_to_cycle


async def check(driver, *, twin=False, **machine):
    scheduler = about_to_cycle()
    scheduler.change(machine=replace(scheduler.node.machine, **machine))
    if twin:
        scheduler.inventory.put("gpu-2", replace(scheduler.node, name="gpu-2"))
    scheduler.follow, before = asyncio.Event().wait, scheduler.node
    scheduler.inventory.loaded.set()
    adapters = Adapters("lab", scheduler, None, {Step.POWER_CYCLE: driver}, None, None, {})
    cluster = Cluster.model_validate({"name": "lab", "kubernetes": {}})
    (finding,) = await check_in_cluster(cluster, adapters, NODE, None)
    assert scheduler.node == before
    return f"{finding.level}: {finding.message}"


@pytest.fixture(params=["sushy", "ipmi_sim"])
def emulator(request):
    return request.getfixturevalue(request.param)


async def test_a_bmc_is_only_read(emulator):
    other = "9f8e7d6c-5b4a-4392-8170-6f5e4d3c2b1a"
    for on in (True, False):
        emulator.set_power(on=on)
        said = await check(emulator.driver())
        assert said.startswith("ok") and "the node's own machine" in said
    said = await check(emulator.driver(**emulator.wrong_credentials()))
    assert said.startswith("error") and "password" in said
    assert "is the BMC of machine" in await check(emulator.driver(), system_uuid=other)
    assert "error: gpu-2 gives the same" in await check(emulator.driver(), twin=True)
    assert emulator.asked() == []


async def test_a_login_and_a_logout_are_the_only_writes_to_redfish(certificate):
    async with serving(Bmc, certificate) as bmc:
        bmc.takes_basic = False
        assert "DGX is on, and a power cycle is ForceOff, then On" in await check(bmc.driver())
    writes = [one for one in bmc.seen if one[0] != "GET"]
    assert writes == [("POST", SESSIONS), ("DELETE", f"{SESSIONS}/token1")]


async def test_ssh_runs_nothing_since_a_forced_command_might_reboot(sshd):
    assert (await check(sshd.driver())).startswith("ok")
    assert sshd.asked() == []


async def test_a_wrong_key_or_host_key_is_found(sshd, tmp_path):
    assert "Permission denied" in await check(sshd.driver(**sshd.wrong_credentials()))
    (tmp_path / "known").write_text(f"{NODE} {sshd.other_key}")
    assert "Host key verification failed" in await check(sshd.driver(knownHosts=tmp_path / "known"))
    assert sshd.asked() == []
