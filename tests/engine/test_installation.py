"""`serve`, `worker`, `init` and `check`, as processes."""

import json
import re

import pytest

from nodeward.lab.monitoring import answers
from tests.builders import ECC, LOST, alert, manifest, spec
from tests.rig import run_cli, until


@pytest.mark.slow
async def test_the_embedded_temporal_keeps_incidents_and_budgets_across_a_kill(rig):
    broken, queued = await rig.start(
        2, config={"temporal": None}, budget={"maxHealNodesPerDay": 1}, process=True
    )
    ui = re.search(r"Temporal UI is at (http://127.0.0.1:\d+)", rig.processes[0].log.read_text())[1]
    assert await until(lambda: answers(ui))
    assert "in use" in await rig.cli("serve", status=1)
    await rig.fire(alert(ECC, broken))
    await rig.waits(broken, phase="awaiting-repair")

    rig.processes[0].kill()

    async def is_gone():
        return not await answers(ui)

    await until(is_gone)
    await rig.spawn()
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")
    await rig.command("repaired", broken)
    await rig.released(broken, reboots=0)


@pytest.mark.slow
async def test_a_receiver_alone_stores_alerts_for_a_worker_that_comes_later(rig):
    (machine,) = await rig.prepare()
    await rig.spawn("serve", "--no-worker")
    await rig.fire(alert(LOST, machine))
    assert not machine.cordons

    await rig.spawn("worker")
    await rig.released(machine)


async def test_a_kill_just_after_the_reboot_command_sends_no_second_one(rig):
    (machine,) = await rig.prepare(cluster={"reboot": {"command": rig.reboot_command}})
    engine = await rig.spawn()
    machine.ignores_reboots = True
    rig.fleet.on_reboot = lambda _: engine.kill()
    await rig.fire(alert(LOST, machine))
    await until(lambda: machine.reboots)
    rig.fleet.on_reboot = None

    await rig.spawn()
    await rig.waits(machine, "not sent again")
    await rig.fleet.boot(machine)
    await rig.released(machine)


@pytest.mark.usefixtures("alerting")
@pytest.mark.slow
async def test_check_passes_a_sound_installation(rig, alertmanager):
    services = rig.prometheus | {"alertmanager": {"url": alertmanager}, "shippedRules": True}
    await rig.prepare(config=services, cluster=rig.power_cycle)

    async def passes():
        code, output = await run_cli(rig.folder, "check", "--json")
        findings = json.loads(output)["findings"]
        return code == 0 and {finding["level"] for finding in findings} == {"ok"} and output

    # Prometheus must first scrape the new node.
    assert "selects 1 of 1 nodes" in await until(passes)
    unseen = await rig.add_machine(exporting=False)
    assert f"{unseen.name}: Prometheus has no fresh" in await rig.cli("check")


@pytest.mark.usefixtures("alerting", "alertmanager")
@pytest.mark.slow
async def test_check_shows_the_policy_in_force_and_what_going_live_would_do(rig):
    rules, config = (
        {"GPUTempError": {"approve": ["drain"]}},
        rig.prometheus | {"shippedRules": True},
    )
    hot, lost, _ = await rig.prepare(3, config=config, dryRun=True, rules=rules)
    hot.break_gpu("GPUTempError")
    lost.set_condition("GPUMissing", "True")
    await rig.fleet.report(lost)

    async def has_found_alertmanager():
        """After a reload, Prometheus has none for up to 5 s."""
        reply = await rig.http.get(f"{rig.lab.monitoring.prometheus_url}/api/v1/alertmanagers")
        return reply.json()["data"]["activeAlertmanagers"]

    await until(has_found_alertmanager)
    await until(lambda: rig.prometheus_has(f'ALERTS{{Hostname="{hot.name}"}}'))
    output = await rig.cli("check")
    for words in (
        "GPUDeviceLost: cordon after 0s; after 0s: drain, reboot, verify, uncordon; if that fails",
        "RDMALinkDown: only reported",
        "timeouts: {cordon: 5m, drain: 30m,",
        f"{hot.name} (GPUTempError): Dry run: it would cordon, ticket, drain (once approved),",
        f"{lost.name} (GPUDeviceLost): Dry run: it would cordon, drain, reboot,",
    ):
        assert words in output
    assert not (hot.cordons or lost.cordons)

    await rig.prepare(0, config={"shippedRules": True})
    assert re.search(r"GPUNvlinkError +heal +\[1\] +nothing", await rig.cli("check"))


async def test_check_names_what_to_fix(rig):
    nobody = {"kubernetes": {"kubeconfig": str(rig.lab.kubernetes.kubeconfig("nobody"))}}
    await rig.prepare(cluster=nobody, config={"prometheus": {"url": f"{rig.panel.url}/nothing"}})
    output = await rig.cli("check", status=1)
    assert "RBAC must allow create on pods/eviction" in output
    assert "RBAC must allow create on pods in namespace nodeward" in output
    assert "Prometheus refused" in output

    (machine,) = await rig.prepare(0, cluster={"reboot": {"pod": {"namespace": "nodeward"}}})
    rivals = "\n---\n".join(json.dumps(manifest(name, spec(rig.name))) for name in "ab")
    (rig.folder / "policy.yaml").write_text(rivals)
    assert f"b also selects {machine.name}" in await rig.cli("check", status=1)


async def test_init_writes_files_that_load_and_never_overwrites(tmp_path):
    assert (await run_cli(tmp_path, "init"))[0] == 0
    code, output = await run_cli(tmp_path, "check")
    assert "these policies are valid" in output
    assert (code, ".kube/config: no such kubeconfig" in output) == (1, True)

    (tmp_path / "policy.yaml").write_text("mine")
    code, output = await run_cli(tmp_path, "init")
    assert (code, "Nothing was written" in output) == (1, True)
    assert (tmp_path / "policy.yaml").read_text() == "mine"


async def test_a_wrong_policy_stops_start_up_with_no_traceback(rig):
    await rig.prepare(0, budget={"maxHealConcurency": 1})
    output = await rig.cli("serve", status=1)
    assert 'did you mean "maxHealConcurrency"' in output
    assert "Traceback" not in output


async def test_commands_say_when_no_engine_answers(rig):
    await rig.prepare(0)
    assert f"No engine answers at {rig.url}" in await rig.cli("status", status=5)
