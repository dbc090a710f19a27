"""The image, as the chart's pod."""

import json
import shlex

import yaml

from nodeward.lab.vm.disk import MARKER, run
from nodeward.lab.vm.machine import PATIENCE
from nodeward.programs.conda import find_programs
from tests.builders import LOST, alert
from tests.deploy.tools import of_kind, render
from tests.rig import until
from tests.vm.image import REPOSITORY, TAG, built_image

TOKENS = {"webhookToken": "webhook-token-for-tests", "apiToken": "api-token-for-tests"}
VOLUME = {
    "capacity": {"storage": "10Gi"},
    "accessModes": ["ReadWriteOnce"],
    "local": {"path": "/var/lib/volume"},
    "nodeAffinity": {
        "required": {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
            ]
        }
    },
}
VALUES = {
    "image": {"repository": REPOSITORY, "tag": TAG},
    # The one node has GPUs.
    "affinity": None,
    # This UID has no name in the image.
    "podSecurityContext": {"runAsUser": 54321},
    "secrets": {"files": ["ssh"]},
    "single": {"resources": {"limits": {"memory": "2Gi"}}},
}
SSH = f"""
import asyncio, pathlib
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.config.power import SshLogin
folder = pathlib.Path("/etc/nodeward/secrets/ssh")
login = SshLogin(user="root", identityFile=folder / "key", knownHosts=folder / "known_hosts")
ended = asyncio.run(SshClient(login, folder).run("10.0.2.15", ["ls", "{MARKER}"], 300))
print(ended.status, ended.output.strip())
"""


async def test_the_image_is_under_600_mb():
    assert (await built_image()).stat().st_size < 600e6


async def test_the_charts_pod_gets_ready_takes_an_alert_and_runs_ssh(rig, vm):
    archive = await built_image()
    await vm.sh("mkdir /var/lib/volume; ctr -n k8s.io images import -", archive.read_bytes())
    host_key = (vm.disk / "known_hosts").read_text().partition(" ")[2]
    ssh = {"key": (vm.disk / "key").read_text(), "known_hosts": f"10.0.2.15 {host_key}"}
    for name, data in (("nodeward-tokens", TOKENS), ("ssh", ssh)):
        secret = {"metadata": {"name": name}, "stringData": data}
        await rig.create("/api/v1/namespaces/nodeward/secrets", secret)
    await rig.create("/api/v1/persistentvolumes", {"metadata": {"name": "data"}, "spec": VOLUME})

    objects = await render(rig.helm, VALUES, "nodeward")
    # Without the chart's dataDir, the image must find its own place beside a read-only config.
    files = of_kind(objects, "ConfigMap")["nodeward-config"]["data"]
    config = yaml.safe_load(files["nodeward.yaml"])
    files["nodeward.yaml"] = json.dumps(config | {"embeddedTemporal": {}})
    if vm.is_emulated:
        (main,) = of_kind(objects, "Deployment")["nodeward-single"]["spec"]["template"]["spec"][
            "containers"
        ]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            main[probe] |= {"timeoutSeconds": 60, "periodSeconds": 10}
    await rig.kubectl(
        "apply", "-f", "-", given={"apiVersion": "v1", "kind": "List", "items": objects}
    )

    def ready():
        statuses = (pod["status"] for pod in rig.own_pods("nodeward-single"))
        return [s for s in statuses if any(c["ready"] for c in s.get("containerStatuses", []))]

    async def log():
        return await rig.kubectl("-n", "nodeward", "logs", "deploy/nodeward-single")

    (status,) = await until(ready, 2 * PATIENCE, explain=log)

    async def ask(path, token, *options):
        wget = ["busybox", "wget", "-qO-", f"--header=Authorization: Bearer {TOKENS[token]}"]
        url = f"http://{status['podIP']}:8080/{path}"
        return json.loads(await vm.sh(shlex.join([*wget, *options, url])))

    async def incidents():
        return (await ask("api/v1/status", "apiToken"))["incidents"]

    posted = f"--post-data={json.dumps({'alerts': [alert(LOST, vm)]})}"
    as_json = "--header=Content-Type: application/json"
    assert (await ask("webhooks/alertmanager", "webhookToken", posted, as_json))["stored"] == 1
    (incident,) = await until(incidents, PATIENCE, explain=log)
    assert (incident["node"], incident["faults"]) == (vm.name, [LOST])
    assert "temporal.db" in await vm.sh("ls /var/lib/volume/temporal")

    # rig.kubectl gives up after a minute, which an emulated Python may need to start.
    kubectl = (await find_programs(["kubectl"], print))["kubectl"]
    login = (f"--kubeconfig={vm.lab.kubernetes.kubeconfig('admin')}", f"--cache-dir={rig.folder}")
    python = ("-n", "nodeward", "exec", "deploy/nodeward-single", "--", "python", "-c")
    assert await run(kubectl, *login, *python, SSH) == f"0 {MARKER}\n"
