"""The replies of a running engine to good and bad requests."""

from contextlib import suppress

import httpx

from nodeward.programs.process import free_port
from tests.builders import LOST, alert, resolved
from tests.rig import until


async def test_bad_webhooks_get_their_status_and_touch_nothing(rig):
    (machine,) = await rig.start()

    replies = {
        401: [await rig.post(alert(LOST, machine), token="wrong")],
        400: [
            await rig.post(content=body)
            for body in (b"", b"{not json", b"[" * 100_000, b"\xff\xfe", b"[]", b'{"alerts": [7]}')
        ],
    }
    for status, got in replies.items():
        assert [reply.status_code for reply in got] == [status] * len(got)

    async def shown():
        return len((status := await rig.status())["warnings"]) == 2 and status

    status = await until(shown)
    assert sorted(warning[:30] for warning in status["warnings"]) == [
        "A webhook was refused with 400",
        "A webhook was refused with 401",
    ]
    assert not status["incidents"]


async def test_one_bad_alert_does_not_spoil_the_batch(rig):
    (machine,) = await rig.start()
    strays = [alert("Watchdog"), alert(LOST, node="nowhere"), {**alert(LOST), "startsAt": "soon"}]
    receipt = await rig.fire(*strays, alert(LOST, Hostname=f"{machine.name.upper()}.example.com"))

    assert (receipt["stored"], receipt["unmatched"], len(receipt["unreadable"])) == (1, 2, 1)
    await rig.released(machine)
    assert len((await rig.status())["unmatched"]) == 3
    assert (
        'nodeward_alerts_total{outcome="stored"} 1.0'
        in (await rig.http.get(f"{rig.url}/metrics")).text
    )


async def test_an_alert_that_cannot_be_stored_gets_503(rig):
    (machine,) = await rig.prepare(config={"temporal": {"address": f"127.0.0.1:{free_port()}"}})
    await rig.spawn("serve", wait=False)

    async def refused():
        with suppress(httpx.TransportError):
            reply = await rig.post(alert(LOST, machine))
            return "Temporal" in reply.text and reply

    reply = await until(refused)
    assert reply.status_code == 503
    assert reply.elapsed.total_seconds() < 10
    assert (await rig.http.get(f"{rig.url}/healthz")).status_code == 200
    assert (await rig.http.get(f"{rig.url}/readyz")).status_code == 503


async def test_the_api_needs_its_own_token_and_records_a_personal_one(rig):
    (machine,) = await rig.start(config={"personalTokens": {"day-shift": "personal-token"}})
    heal = {"verb": "heal", "node": machine.name, "fault": LOST}

    async def post(token, body):
        headers = {"Authorization": f"Bearer {token}", "X-Nodeward-As": "somebody-else"}
        return await rig.http.post(f"{rig.url}/api/v1/commands", json=body, headers=headers)

    assert (await post(rig.lab.webhook_token, heal)).status_code == 401
    assert (await rig.http.get(f"{rig.url}/api/v1/status")).status_code == 401
    typo = await post("personal-token", {**heal, "fault": "GPUDeviceLos"})
    assert (typo.status_code, f'did you mean "{LOST}"' in typo.json()["detail"]) == (400, True)
    assert (await post("personal-token", {**heal, "node": "nowhere"})).status_code == 404

    assert (await post("personal-token", heal)).status_code == 200
    await rig.released(machine)
    assert "day-shift asked" in await rig.timeline(machine)
    assert "/api/v1/commands" in (await rig.call("GET", "openapi.json")).json()["paths"]


async def test_with_no_tokens_a_web_page_cannot_call(rig):
    await rig.start(0, config={"webhookToken": None, "apiToken": None})
    url, body = f"{rig.url}/webhooks/alertmanager", {"alerts": []}
    assert (await rig.http.post(url, json=body)).status_code == 200
    for header in ({"Origin": "https://example.com"}, {"Host": "rebound.example.com"}):
        assert (await rig.http.post(url, json=body, headers=header)).status_code == 403
        assert (await rig.http.get(f"{rig.url}/api/v1/status", headers=header)).status_code == 403


async def test_with_two_clusters_an_alert_must_be_unambiguous(rig):
    (machine,) = await rig.prepare(rule={"enableHealing": False})
    (first,) = rig.config["clusters"]
    await rig.start(
        0,
        config={"clusters": [first, {**first, "name": f"{rig.name}b"}]},
        rule={"enableHealing": False},
    )

    await rig.fire(alert(LOST, machine), alert(LOST, machine, cluster="elsewhere"))
    assert not (await rig.status())["incidents"]
    await rig.fire(alert(LOST, machine, cluster=f"{rig.name}b"))
    assert (await rig.waits(machine, phase="reported"))["cluster"] == f"{rig.name}b"
    assert (
        "Ambiguous name. Use one of"
        in (await rig.call("GET", f"nodes/{machine.name}")).json()["detail"]
    )


async def test_a_flapping_alert_resolves_under_its_latest_start(rig):
    (machine,) = await rig.start(rule={"durationTime": "1h"})
    await rig.fire(alert(LOST, machine, ago=60))
    await rig.waits(machine, "durationTime")
    await rig.fire(resolved(alert(LOST, machine, ago=90)))
    assert await rig.incident(machine)
    await rig.fire(resolved(alert(LOST, machine)))
    await rig.closed(machine)
