"""What is left on record: in Temporal, on the node, and in the audit log."""

import base64
import json
import logging
import re

import pytest
from temporalio.client import WorkflowUpdateFailedError

from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.schedulers.kubernetes import scheduler
from nodeward.adapters.temporal import search
from nodeward.adapters.temporal.connection import connect
from nodeward.model.links import Links
from nodeward.programs.process import free_port
from tests.builders import ECC, LOST, alert
from tests.rig import API_TOKEN, until
from tests.temporal_ui import open_workflow, send_update


async def test_every_step_is_on_record_and_no_secret_is(rig, slack, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    dead = f"127.0.0.1:{free_port()}"
    config = {
        "slack": slack.settings | slack.socket_settings,
        "tickets": {"webhook": {"url": f"http://{dead}/canary-1", "token": "canary-2"}},
        "prometheus": {"url": f"http://user:canary-3@{dead}"},
    }
    (machine,) = await rig.start(config=config, timeouts={"verify": "500ms"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "Prometheus is down")

    async def nothing(*_):
        return []

    monkeypatch.setattr(PrometheusMetrics, "_query", nothing)
    await rig.waits(machine, phase="awaiting-repair")
    await rig.until(
        lambda: slack.threads and "ticket could not be updated" in slack.threads[0].text
    )
    await rig.command("release", machine)
    await rig.released(machine)

    steps = ["cordoned", "drained", "reboot-requested", "booted", "escalated", "ticket-opened"]
    audit = rig.audit[: [line["action"] for line in rig.audit].index("released") + 1]
    done = [line["action"] for line in audit]
    assert done[:2] == ["fault-seen", steps[0]]
    assert done[-8:] == ["permitted", *steps[1:], "command", "released"]
    assert {(line["cluster"], line["node"]) for line in rig.audit} == {(rig.name, machine.name)}
    assert [line["by"] for line in audit[-3:]] == ["", "on-call", "on-call"]

    async def reasons():
        about = {"fieldSelector": f"involvedObject.name={machine.name}"}
        found = (await rig.api.call("GET", "/api/v1/events", query=about)).body["items"]
        return len(found) > len(steps) and {event["reason"].lower() for event in found}

    assert await until(reasons) == {step.replace("-", "") for step in [*steps, "released"]}

    client = await connect(rig.temporal.settings)
    query = (
        f"NodewardCluster = '{rig.name}' AND NodewardPool = 'gpu' AND NodewardPhase = 'closed' "
        f"AND NodewardNode = '{machine.name}' AND NodewardFault = '{LOST}'"
    )

    async def is_found():
        return (await client.count_workflows(query)).count

    await until(is_found)
    written = caplog.text + json.dumps(rig.audit)
    for handle in (await rig.workflow(), await rig.workflow(machine)):
        history = await handle.fetch_history()
        for event in history.events:
            if re.search(
                "^(workflow_execution_started|activity_task_scheduled|timer_started|marker_rec)",
                event.WhichOneof("attributes"),
            ):
                assert event.user_metadata.summary.data, event
            written += event.SerializeToString().decode(errors="replace")
    assert machine.boot_id in written
    tokens = [v for k, v in config["slack"].items() if k.endswith(("Token", "Secret"))]
    basic = base64.b64encode(b"user:canary-3").decode()
    for secret in ("canary", basic, API_TOKEN, rig.lab.webhook_token, *tokens):
        assert secret not in written


@pytest.mark.slow
async def test_the_temporal_uis_own_forms_approve_abort_and_retry(rig, browser):
    (machine,) = await rig.start(rule={"approve": ["reboot"]})
    machine.ignores_reboots = True
    await rig.fire(alert(LOST, machine))
    asked = (await rig.waits(machine, phase="awaiting-approval"))["approval"]["id"]
    handle = await rig.workflow(machine)
    for form, complaint in (
        ([], "Your name is missing"),
        ([7], "Your name is missing"),
        (["night shift"], 'Add "request"'),
        ([{"by": "night shift", "request": "older"}], "is no longer open"),
    ):
        with pytest.raises(WorkflowUpdateFailedError) as refusal:
            await handle.execute_update("approve", args=form)
        assert complaint in str(refusal.value.cause)

    form = {"by": "night shift", "request": asked, "reason": "idle"}
    approved = "night shift (Temporal UI) approved the reboot (reason: idle)."
    async with await browser.new_context() as context:
        link = Links(temporal_ui=rig.temporal.ui_url).workflow(rig.name, machine.name)
        page = await open_workflow(context, link)
        await send_update(page, "approve", form)
        await rig.until(lambda: machine.reboots)
        await page.goto(link)
        await page.get_by_text(approved).first.wait_for()
    assert approved in await rig.timeline(machine)

    assert "Aborted" in await handle.execute_update("abort", "night shift")
    await rig.waits(machine, phase="aborted")
    await rig.fleet.boot(machine)
    assert "tried again" in await handle.execute_update("retry", {"by": "day shift"})
    await rig.command("repaired", machine)
    await rig.released(machine)

    async def summaries(workflow):
        events = (await workflow.fetch_history()).events
        return " ".join(event.user_metadata.summary.data.decode() for event in events)

    marks = await summaries(handle)
    assert marks.count(approved) == marks.count("Aborted by night shift") == 1
    assert f"night shift (Temporal UI), on {machine.name}: abort" in await summaries(
        await rig.workflow()
    )


async def test_it_works_where_it_may_not_register_search_attributes(rig, monkeypatch, caplog):
    # A namespace has room for ten keywords.
    wanted = dict.fromkeys((f"Other{n}" for n in range(11)), search._TYPES["NodewardNode"])
    monkeypatch.setattr(search, "_TYPES", wanted)
    (machine,) = await rig.start()
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, phase="awaiting-repair")
    assert "cannot be searched" in caplog.text
    found = (await (await rig.workflow(machine)).describe()).typed_search_attributes
    assert not [pair for pair in found if pair.key.name.startswith("Nodeward")]


async def test_an_event_that_is_refused_stops_nothing(rig, monkeypatch, caplog):
    monkeypatch.setattr(scheduler, "EVENTS", "/api/v1/namespaces/absent/events")
    (machine,) = await rig.start()
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)
    assert caplog.text.count("Steps are not shown on the nodes") == 1


async def test_an_audit_line_that_cannot_be_written_goes_to_the_log(rig, caplog):
    (machine,) = await rig.start()
    (rig.folder / "audit.log").unlink()
    (rig.folder / "audit.log").mkdir()
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)
    assert re.search(r'The audit log cannot be written .*"action": "cordoned"', caplog.text)
