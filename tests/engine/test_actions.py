"""A site's own actions, through the whole engine."""

import pytest

from tests.builders import LOST, alert
from tests.engine.kubelet import kubelet_of
from tests.engine.test_task_pods import add_template, task_pods_left

pytestmark = pytest.mark.slow


def policy(*middle):
    steps = ["cordon", "drain", *middle, "verify", "uncordon"]
    return {"runbooks": [{"name": "own", "steps": steps}], "rules": {LOST: {"runbook": "own"}}}


async def test_a_command_and_a_pod_run_around_the_reboot(rig):
    actions = {
        "flash": {"command": ["echo", "flashed {node} for {fault}"]},
        "tune": {"podTemplate": "tune", "args": ["{node}"]},
    }
    async with kubelet_of(rig) as kubelet:
        kubelet.program = lambda machine, pod: (0, f"tuned after {len(machine.reboots)} reboot")
        await add_template(rig, "tune")
        machine = await rig.add_machine(kubelet_port=kubelet.port)
        await rig.start(0, config={"actions": actions}, **policy("flash", "reboot", "tune"))
        assert (await rig.cli("check")).count("The action could run") == 2
        await rig.fire(alert(LOST, machine))
        await rig.released(machine)
    flash, tune = (line["text"] for line in rig.audit if line["action"] == "action-run")
    assert f"flashed {machine.name} for {LOST}" in flash
    assert "tuned after 1 reboot" in tune
    assert len(kubelet.ran("action")) == 1 and not task_pods_left(rig)


async def test_a_killed_engine_neither_repeats_the_action_nor_reboots(rig):
    script = "echo >>runs; for _ in `seq 300`; do [ -e go ] && break; sleep 0.1; done"
    config = {"actions": {"flash": {"command": ["sh", "-c", script]}}}
    (machine,) = await rig.start(config=config, process=True, **policy("flash", "reboot"))
    runs = rig.folder / "runs"
    await rig.fire(alert(LOST, machine))
    await rig.until(runs.exists)
    rig.processes[0].kill()
    await rig.spawn()
    await rig.waits(machine, "may be half done", phase="needs-person")
    assert (runs.read_text(), machine.reboots) == ("\n", [])

    (rig.folder / "go").touch()
    await rig.command("retry", machine)
    await rig.released(machine)
    assert runs.read_text() == "\n\n"
