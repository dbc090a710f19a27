"""The pod and command drivers. Every command here only writes a file."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.adapters.power.command import CommandRebooter
from nodeward.adapters.power.pod import PodRebooter
from nodeward.config.models import RebootPod
from nodeward.errors import ServiceError

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@pytest.mark.skipif(not BOOT_ID.exists(), reason="the guard reads Linux's boot ID")
@pytest.mark.parametrize(
    ("same_boot", "lifetime", "runs"), [(True, 600, True), (False, 600, False), (True, -5, False)]
)
def test_the_pods_guard_ends_only_the_named_boot_and_only_in_time(
    tmp_path, same_boot, lifetime, runs
):
    marker = tmp_path / "would have rebooted"
    boot_id = BOOT_ID.read_text().strip() if same_boot else "an-earlier-boot"
    driver = PodRebooter(None, RebootPod(command=["touch", str(marker)]))
    pod = driver.manifest(RebootRequest("gpu-1", boot_id, time.time() + lifetime))["spec"]
    (container,) = pod["containers"]
    assert container["command"][-2:] == ["touch", str(marker)]

    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    subprocess.run(container["command"], env={**environment, "PATH": "/usr/bin:/bin"}, check=False)
    assert marker.exists() is runs
    assert pod["restartPolicy"] == "Never"


async def test_the_pod_is_made_once_for_one_request(rig):
    machine = await rig.add_machine(
        f"{rig.name}.{'long-' * 12}x.example.com"[:63].rstrip(".-"), up=False
    )
    driver = PodRebooter(rig.api, RebootPod())
    request = RebootRequest(machine.name, machine.boot_id, time.time() + 60)

    async def uids():
        listed = await rig.api.call("GET", "/api/v1/namespaces/nodeward/pods")
        return [
            p["metadata"]["uid"]
            for p in listed.body["items"]
            if p["spec"]["nodeName"] == machine.name
        ]

    await driver.send(request)
    first = await uids()
    await driver.send(request)
    assert await uids() == first
    assert "has not started" in await driver.trouble(request)

    await driver.send(RebootRequest(machine.name, "a-later-boot", request.expires))
    assert len({*first, *await uids()}) == 2
    await driver.withdraw(machine.name)
    assert await uids() == []


async def test_a_missing_namespace_is_found_by_check_and_is_certainly_no_reboot(rig):
    driver = PodRebooter(rig.api, RebootPod(namespace="absent"))
    assert '"absent" not found' in (await driver.check())[0]
    with pytest.raises(NotSentError):
        await driver.send(RebootRequest("gpu-1", "boot", 0))


def python(tmp_path, script, timeout=30):
    return CommandRebooter(
        [sys.executable, "-c", script, "{cluster}:{node}"], "lab", tmp_path, timeout
    )


async def test_a_nodes_name_stays_one_argument(tmp_path):
    name = "a b; $(touch injected) {cluster}"
    driver = python(tmp_path, "import sys; open('argv', 'w').write(repr(sys.argv[1:]))")
    await driver.send(RebootRequest(name, "boot", 0))
    assert (tmp_path / "argv").read_text() == repr([f"lab:{name}"])


@pytest.mark.parametrize(
    ("script", "timeout", "complaint"),
    [
        ("exit('no route')", 30, "status 1: no route"),
        ("import time; time.sleep(60)", 0.2, "stopped"),
    ],
)
async def test_a_command_that_fails_may_still_have_rebooted(tmp_path, script, timeout, complaint):
    with pytest.raises(ServiceError, match=complaint) as raised:
        await python(tmp_path, script, timeout).send(RebootRequest("gpu-1", "boot", 0))
    assert not isinstance(raised.value, NotSentError)
