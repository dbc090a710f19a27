"""What nodeward runs on a node, and what it asks of a job, under a real kubelet."""

import shlex
import time
from datetime import datetime

from tests.rig import until
from tests.vm.rig import OWN, container

FAULT, GPU = "GPUPendingRetiredPages", "GPU-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
RESET = {"rule": {"runbook": "reset"}}
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"

NVIDIA_SMI = b"""#!/bin/sh
echo "$*" >> /run/nvidia-smi.log
case "$*" in
  *persistence_mode*) echo Enabled ;;
  *--gpu-reset) cp /lab/dcgm.prom /run/gpus/ ;;
esac
"""

# It uses nothing but what the manual tells a job's author.
CHECKPOINTS = """
import json, os, pathlib, ssl, time, urllib.request as http
account = pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
print("started", flush=True)
while not (request := pathlib.Path("/asked/request").read_text()):
    time.sleep(1)
pathlib.Path("/out/checkpoint").write_text(pathlib.Path("/asked/by").read_text())
url = "https://{KUBERNETES_SERVICE_HOST}/api/v1/namespaces/default/pods/{POD}"
done = {"metadata": {"annotations": {"nodeward.dev/checkpoint-done": request}}}
headers = {"Content-Type": "application/merge-patch+json"}
headers["Authorization"] = "Bearer " + (account / "token").read_text()
answer = http.Request(url.format(**os.environ), json.dumps(done).encode(), headers, method="PATCH")
http.urlopen(answer, context=ssl.create_default_context(cafile=account / "ca.crt"))
time.sleep(3600)
"""


async def install_nvidia_smi(vm):
    await vm.sh("install /dev/stdin /usr/bin/nvidia-smi; : > /run/nvidia-smi.log", NVIDIA_SMI)


async def test_the_collector_the_reset_and_the_test_run_and_their_logs_are_read(rig, vm):
    await install_nvidia_smi(vm)
    scripts = {
        # An emulated containerd is too slow for many short lines, and drops the rest at the exit.
        "collect": "printf '%0200d\\n' $(seq 100); echo last words of $(uname -s)",
        "burn": "echo burning; [ -e /var/tmp/repaired ] || exec no-such-burn",
    }
    for name, script in scripts.items():
        mounts = [{"name": "tmp", "mountPath": "/var/tmp"}]
        spec = {"containers": [container(script, volumeMounts=mounts)], "hostNetwork": True}
        spec["volumes"] = [{"name": "tmp", "hostPath": {"path": "/var/tmp"}}]
        template = {"metadata": {"name": name}, "template": {"spec": spec}}
        await rig.create(f"{OWN}/podtemplates", template)
    await rig.install(
        rbac={"diagnosticPods": True},
        collector={"podTemplate": "collect"},
        verify={"stableFor": "0s", "test": {"podTemplate": "burn"}},
        **RESET,
    )
    await rig.report(FAULT, UUID=GPU)

    (ticket,) = await rig.until(lambda: rig.panel.tickets(vm))
    assert "0100\n- last words of Linux" in ticket["body"]
    assert "(only the end is kept)" in ticket["body"]
    assert "no-such-burn: not found" in ticket["body"]
    calls = (await vm.sh("cat /run/nvidia-smi.log")).splitlines()
    assert calls[1:] == [f"-i {GPU} {what}" for what in ("-pm 0", "--gpu-reset", "-pm 1")]

    await vm.sh("touch /var/tmp/repaired")
    await rig.command("repaired", vm)
    await rig.closed(vm)
    await rig.healed(boots=0)


async def test_a_job_reads_its_checkpoint_request_from_a_volume_and_answers(rig, vm):
    await install_nvidia_smi(vm)
    meta = {"name": "checkpoints"}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]}
    await rig.create(f"{RBAC}/roles", {"metadata": meta, "rules": [rule]})
    account = {"kind": "ServiceAccount", "name": "default"}
    binding = {"metadata": meta, "roleRef": {"kind": "Role", **meta}, "subjects": [account]}
    await rig.create(f"{RBAC}/rolebindings", binding)
    field = "metadata.annotations['nodeward.dev/checkpoint-{}']"
    items = [
        {"path": key, "fieldRef": {"fieldPath": field.format(key)}} for key in ("request", "by")
    ]
    volumes = [
        {"name": "asked", "downwardAPI": {"items": items}},
        {"name": "out", "hostPath": {"path": "/var/tmp"}},
        {"name": "usr", "hostPath": {"path": "/usr"}},
    ]
    rbac = {"patchPods": True, "diagnosticPods": True}
    await rig.install(rbac=rbac, drain={"mode": "checkpoint", "checkpointWithin": "1h"}, **RESET)
    script = f"exec /usr/bin/python3 -c {shlex.quote(CHECKPOINTS)}"
    job = await rig.job(script, volumes=volumes, terminationGracePeriodSeconds=1)

    await rig.report(FAULT, UUID=GPU)
    await rig.healed(boots=0)
    await until(lambda: job not in rig.fleet.pods)
    deadline = datetime.fromisoformat(await vm.sh("cat /var/tmp/checkpoint"))
    assert 1800 < deadline.timestamp() - time.time() < 3600
