"""The chart: rendered by helm, installed in the lab, and run under its own accounts."""

import asyncio
import json
import re
import sys
import tomllib

import pytest
import yaml

from nodeward.config.loading import load_config, load_policies
from tests import builders
from tests.builders import LOST, alert
from tests.deploy.pods import Pod
from tests.deploy.tools import CHART, IMAGE, ROOT, Tool, examples, of_kind, render
from tests.rig import API_TOKEN, until

NO_GPU = {"nvidia.com/gpu.present": "false", "pool": "cpu"}
MONITORING = ("serviceMonitor", "prometheusRule", "alertmanagerConfig", "dashboards")


class Release:
    def __init__(self, rig, helm):
        self._rig, self._helm, self.namespace = rig, helm, f"ops-{rig.name}"

    async def install(self, values):
        """Returns the notes. Its namespace admits only pods that meet the strictest standard."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        meta = {"name": self.namespace, "labels": labels}
        await self._rig.create("/api/v1/namespaces", {"metadata": meta})
        tokens = {"webhookToken": self._rig.lab.webhook_token, "apiToken": API_TOKEN}
        secret = {"metadata": {"name": "nodeward-tokens"}, "stringData": tokens}
        await self._rig.create(f"/api/v1/namespaces/{self.namespace}/secrets", secret)
        return await self.helm("install", "nodeward", CHART, "-f", "-", given=IMAGE | values)

    async def helm(self, *arguments, **more):
        return await self._helm(*arguments, "-n", self.namespace, **more)

    def pods(self, role=""):
        return [
            pod
            for name, pod in self._rig.fleet.pods.items()
            if name.startswith(f"{self.namespace}/nodeward-{role}")
        ]


@pytest.fixture
async def release(rig, programs, kubectl):
    admin = rig.lab.kubernetes.kubeconfig("admin")
    release = Release(rig, Tool(programs["helm"], rig.folder, KUBECONFIG=admin))
    yield release
    for process in rig.processes:
        process.kill()
    await release.helm("uninstall", "nodeward", "--ignore-not-found")
    # Its pods would otherwise land on the next test's nodes.
    await until(lambda: not release.pods())


@pytest.mark.slow
async def test_receivers_and_workers_heal_a_node_under_their_own_accounts(rig, release, kubectl):
    sick, cpu = await rig.add_machine(), await rig.add_machine(labels=NO_GPU)
    values = {
        "config": {
            "dryRun": False,
            "shippedRules": False,
            "temporal": {"address": rig.temporal.settings.address},
        },
        "secrets": {"history": {"temporary": True}},
        "cluster": {"name": rig.name, "reboot": {"pod": {"namespace": "nodeward"}}},
        "policies": [{"name": "gpu", "spec": builders.spec(rig.name)}],
    }
    assert "is LIVE" in await release.install(values)
    await until(lambda: sum("nodeName" in pod["spec"] for pod in release.pods()) == 4)
    assert {pod["spec"]["nodeName"] for pod in release.pods()} == {cpu.name}

    receiver, worker = (Pod(rig, release.pods(role)[0]) for role in ("receiver", "worker"))
    await asyncio.gather(receiver.start(), worker.start())
    check = Tool(sys.executable, worker.folder, **worker.environment)("-m", "nodeward", "check")
    findings, _, job = await asyncio.gather(
        check, receiver.until_probes_pass(), rig.pod(sick, "job")
    )
    assert "has the permissions it needs" in findings
    await worker.until_probes_pass()
    rig.url = receiver.url
    await rig.fire(alert(LOST, sick))
    await rig.released(sick)
    assert not job()
    assert "403" not in re.findall(r"answered (\d+)", worker.process.log.read_text())

    budgets = json.loads(await kubectl("get", "pdb", "-n", release.namespace, "-o", "json"))
    assert [budget["status"]["expectedPods"] for budget in budgets["items"]] == [2, 2]

    await release.helm("upgrade", "nodeward", CHART, "--reuse-values", "--set", "handover=true")
    await until(lambda: release.pods() and release.pods() == release.pods("handover"))
    (job,) = release.pods()
    assert job["spec"]["containers"][0]["args"] == ["handover"]
    leaving = Tool(sys.executable, worker.folder, **worker.environment)
    assert "No held node was found" in await leaving("-m", "nodeward", "handover")


async def test_by_default_it_is_one_pod_in_a_dry_run(rig, release, kubectl, programs):
    sick = await rig.add_machine()
    assert "This is a dry run" in await release.install({"dashboards": {"enabled": True}})
    (found,) = await until(release.pods)
    pod = Pod(rig, found)
    # As in the image: Temporal is on PATH, and there is nowhere to fetch it to.
    await pod.start(PATH=str(programs["temporal"].parent), NODEWARD_CACHE="/dev/null/cache")
    await pod.until_probes_pass()
    rig.url = pod.url
    await rig.fire(alert(LOST, sick, ago=600))

    async def listed():
        return (await kubectl("get", "healingtask")).split()[5:9]

    assert await until(listed) == [sick.name, sick.name, LOST, "dry-run"]
    assert not sick.cordons
    assert (pod.folder / "var/lib/nodeward/temporal/temporal.db").exists()


async def test_the_manuals_values_give_a_config_and_policies_that_load(helm, tmp_path, monkeypatch):
    given = examples("yaml values")
    assert given
    for objects in await asyncio.gather(*(render(helm, values) for values in given)):
        maps = of_kind(objects, "ConfigMap")
        for name, found in maps.items():
            (tmp_path / name).write_text(*found["data"].values())
        config = (tmp_path / "nodeward-config").read_text()
        for name in re.findall(r"\$\{(\w+)\}", config):
            monkeypatch.setenv(name, "postgresql://db/n" if name.endswith("URL") else "secret")
        assert load_config(tmp_path / "nodeward-config").clusters[0].kubernetes.namespace == "ops"
        assert "nodeward-policies" not in maps or load_policies([tmp_path / "nodeward-policies"])


async def test_any_key_passes_through_and_only_the_config_replaces_pods(helm):
    odd = {"tls": {"certFile": "a: b\n---\n{{ .Values }}"}, "laterKey": [1_000_000, False]}
    split = {"temporal": {"address": "temporal:7233"}, "history": {"url": "postgresql://db/n"}}
    other = [{"name": "1.10", "spec": builders.spec()}]
    rendered = await asyncio.gather(
        render(helm, {"config": split}),
        render(helm, {"config": split, "policies": other}),
        render(helm, {"config": split | odd, "secrets": {"files": ["tls"], "env": ["slack"]}}),
    )
    before, same, changed = (
        {name: found["spec"]["template"] for name, found in of_kind(o, "Deployment").items()}
        for o in rendered
    )
    assert before == same
    config = of_kind(rendered[2], "ConfigMap")["nodeward-config"]["data"]["nodeward.yaml"]
    assert yaml.safe_load(config).items() >= odd.items()
    for name, scheme in (("nodeward-receiver", "HTTPS"), ("nodeward-worker", "HTTP")):
        assert changed[name]["metadata"] != before[name]["metadata"]
        (container,) = changed[name]["spec"]["containers"]
        assert container["readinessProbe"]["httpGet"]["scheme"] == scheme
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["envFrom"] == [{"secretRef": {"name": "slack"}}]
        assert container["volumeMounts"][-1]["mountPath"] == "/etc/nodeward/secrets/tls"


@pytest.mark.parametrize("key", builders.BARE_LISTS)
async def test_a_policy_with_a_bare_list_is_refused(helm, key):
    bare = [{"name": "gpu", "spec": builders.spec(**builders.BARE_LISTS[key])}]
    assert f'"{key}" with no value' in await render(helm, {"policies": bare}, fails=True)


async def test_a_quota_admits_each_system_priority_class_where_it_is_used(helm):
    elsewhere = {"cluster": {"reboot": {"pod": {"namespace": "reboots"}}}}
    cases = [
        ({}, {"ops": ["system-node-critical"]}),
        ({"cluster": {"reboot": {"pod": {"priorityClassName": ""}}}}, {}),
        (
            {**elsewhere, "priorityClassName": "system-cluster-critical"},
            {"ops": ["system-cluster-critical"], "reboots": ["system-node-critical"]},
        ),
    ]
    rendered = await asyncio.gather(*(render(helm, values) for values, _ in cases))
    for (_, wanted), objects in zip(cases, rendered, strict=True):
        scopes = {
            one["metadata"]["namespace"]: one["spec"]["scopeSelector"]["matchExpressions"]
            for one in objects
            if one["kind"] == "ResourceQuota"
        }
        assert {namespace: scope["values"] for namespace, (scope,) in scopes.items()} == wanted


async def test_bad_values_are_refused_by_name(helm):
    cases = {
        "No image is published": {"image": {"repository": ""}},
        "dryrun": {"dryrun": False},
        "dryRun": {"config": {"dryRun": None}},
        "listen": {"config": {"listen": "127.0.0.1:8080"}},
        "replicas": {"worker": {"replicas": "two"}},
        "There is no policy": {"policies": []},
    }
    said = await asyncio.gather(*(render(helm, values, fails=True) for values in cases.values()))
    for words, complaint in zip(cases, said, strict=True):
        assert words in complaint


async def test_the_monitoring_objects_fit_the_service_and_the_starter_files(
    helm, promtool, tmp_path
):
    objects = await render(helm, {key: {"enabled": True} for key in MONITORING})
    (service,) = of_kind(objects, "Service").values()
    (port,) = service["spec"]["ports"]
    monitor = of_kind(objects, "ServiceMonitor")["nodeward"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert [endpoint["port"] for endpoint in monitor["endpoints"]] == [port["name"]]

    routing = of_kind(objects, "AlertmanagerConfig")["nodeward"]["spec"]
    (hook,) = routing["receivers"][0]["webhookConfigs"]
    assert hook["url"] == f"http://nodeward.ops.svc:{port['port']}/webhooks/alertmanager"
    starter = yaml.safe_load((ROOT / "nodeward/config/templates/alertmanager.yaml").read_text())
    usual, route = starter["route"]["routes"][0], routing["route"]
    assert ['{name}{matchType}"{value}"'.format(**m) for m in route["matchers"]] == usual[
        "matchers"
    ]
    assert (route["groupBy"], route["groupWait"]) == (usual["group_by"], usual["group_wait"])
    (heartbeat,), (as_usual,) = route["routes"], usual["routes"]
    assert ['{name}{matchType}"{value}"'.format(**m) for m in heartbeat["matchers"]] == as_usual[
        "matchers"
    ]
    assert heartbeat["repeatInterval"] == as_usual["repeat_interval"]

    rules = [found["spec"] for found in of_kind(objects, "PrometheusRule").values()]
    assert len(rules) == len(list(CHART.glob("files/rules/*")))
    for spec in rules:
        (tmp_path / "rules.json").write_text(json.dumps(spec))
        assert "SUCCESS" in await Tool(promtool, tmp_path)("check", "rules", "rules.json")
    shipped = {
        k: v for found in of_kind(objects, "ConfigMap").values() for k, v in found["data"].items()
    }
    for file in (ROOT / "deploy/dashboards").glob("*.json"):
        assert json.loads(shipped[file.name]) == json.loads(file.read_text())


async def test_helm_finds_no_fault_and_the_version_is_the_projects(helm):
    await helm("lint", "--strict", CHART, "-f", "-", given=IMAGE)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]
