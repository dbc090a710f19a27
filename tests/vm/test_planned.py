"""Planned work under a real kubelet: a rollout with an action, and a new node's burn-in."""

from nodeward.model.nodes import GPU
from tests.rig import PODS
from tests.vm.rig import OWN, container

UNTESTED = {"key": "nodeward.dev/untested", "effect": "NoSchedule"}


async def add_template(rig, name, script):
    mounts = [{"name": "tmp", "mountPath": "/var/tmp"}]
    spec = {"containers": [container(script, volumeMounts=mounts)], "hostNetwork": True}
    spec["volumes"] = [{"name": "tmp", "hostPath": {"path": "/var/tmp"}}]
    await rig.create(
        f"{OWN}/podtemplates", {"metadata": {"name": name}, "template": {"spec": spec}}
    )


async def test_a_rollout_drains_runs_its_action_once_and_reboots(rig, vm):
    script = "cat /proc/sys/kernel/random/boot_id >> /var/tmp/flashed; sync; echo flashed 1.2.3"
    await add_template(rig, "flash", script)
    steps = ["cordon", "drain", "flash", "reboot", "verify", "uncordon"]
    await rig.install(
        rbac={"diagnosticPods": True},
        config={"actions": {"flash": {"podTemplate": "flash"}}},
        runbooks=[{"name": "firmware", "steps": steps}],
    )
    job = await rig.job("echo started; sleep 3600", terminationGracePeriodSeconds=1)
    old_boot = await vm.sh("cat /proc/sys/kernel/random/boot_id")

    selector = "nvidia.com/gpu.present=true"
    await rig.cli("rollout", "start", "fw", "-l", selector, "--runbook", "firmware", "--yes")
    await rig.until(rig.is_cordoned)
    assert "flashed 1.2.3" in await rig.healed()
    assert await vm.sh("cat /var/tmp/flashed") == old_boot
    assert job not in rig.fleet.pods
    assert "1 of 1 done" in await rig.cli("rollout", "status", "fw")


async def test_a_new_node_is_burnt_in_before_it_takes_a_job(rig, vm):
    await add_template(rig, "burn", "echo burn >> /var/tmp/order; echo nodeward-figure tflops 640")
    check = {"name": "burn", "podTemplate": "burn", "newNodes": True}
    await rig.install(rbac={"diagnosticPods": True}, checks=[check])
    await rig.until(lambda: rig.has_limit(100))
    assert not await rig.is_cordoned()

    old = await rig.node(vm)
    await vm.sh("systemctl stop kubelet")
    await rig.kubectl("delete", "node", vm.name)
    job = container("echo job >> /var/tmp/order; echo started; sleep 3600")
    job |= {
        "resources": {"limits": {GPU: 1}},
        "volumeMounts": [{"name": "t", "mountPath": "/var/tmp"}],
    }
    volumes = [{"name": "t", "hostPath": {"path": "/var/tmp"}}]
    spec = {"containers": [job], "volumes": volumes, "hostNetwork": True}
    await rig.lab.kubernetes.create(PODS, {"metadata": {"name": "waiting"}, "spec": spec})
    new = {
        "metadata": {"name": vm.name, "labels": old["metadata"]["labels"]},
        "spec": {"taints": [UNTESTED]},
        "status": {"addresses": old["status"]["addresses"]},
    }
    await rig.lab.kubernetes.create("/api/v1/nodes", new)
    await rig.until(rig.is_cordoned)
    await vm.sh("systemctl start kubelet")

    await rig.healed(boots=0)
    await rig.until(lambda: rig.has_printed("waiting", "started"))
    assert (await vm.sh("cat /var/tmp/order")).split() == ["burn", "job"]
    assert "tflops: 640" in await rig.cli("show", vm.name)
