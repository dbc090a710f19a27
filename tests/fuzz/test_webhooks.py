"""Whatever a sender posts is refused with its cause, or decided on, stored and shown."""

import json
from urllib.parse import urlencode

from hypothesis import strategies as st
from pydantic import SecretStr

from nodeward.adapters.chat.slack.clicks import read_callback
from nodeward.errors import BadRequestError
from tests.adapters.chat.test_slack_clicks import signed
from tests.builders import LOST
from tests.fuzz.engine import assert_answered, assert_plain, the_engine
from tests.fuzz.mutations import damaged_json, mutated, refilled, to_json
from tests.fuzz.running import fuzz
from tests.server.receiving import SENDER, WEBHOOK


def alert(**labels):
    return {
        "status": "firing",
        "labels": labels,
        "annotations": {"summary": "GPU 3 has fallen off the bus."},
        "startsAt": "2026-01-31T12:00:00.123456789Z",
    }


GPU = {"gpu": "3", "UUID": "GPU-11111111-2222-3333-4444-55555555aaaa", "serial_number": "1650"}
ALERTS = [
    alert(alertname=LOST, node="n1", cluster="lab", modelName="H100", pci_bus_id="0:cb:00", **GPU),
    alert(alertname="XidError", xid="79", Hostname="n1.example.com", instance="n1:9400", pod="a"),
    alert(alertname="Reset", fault="GPUNeedsReset", node="n1", recovery_action="reboot"),
    alert(alertname="NodewardHeartbeat", cluster="lab", rules="0a1b2c"),
]
FIRST, LAST = alert(alertname=LOST, node="n0"), alert(alertname=LOST, node="n2")
BODY = {"status": "firing", "alerts": ALERTS[:1], "groupKey": '{}:{a="b"}', "truncatedAlerts": 0}
CLICK = {
    "type": "block_actions",
    "user": {"id": "U0A", "username": "on-call"},
    "channel": {"id": "C0OPS"},
    "container": {"message_ts": "1.5", "thread_ts": "1.2"},
    "actions": [{"action_id": "deny", "value": '{"verb": "deny", "node": "lab/n0"}'}],
}


@fuzz(st.one_of(*map(mutated, ALERTS)), quick=10)
async def test_a_bad_alert_costs_no_good_one(bad):
    engine = the_engine().reset()
    body = to_json({"alerts": [FIRST, bad, LAST]})
    reply = await engine.http.post(WEBHOOK, content=body, headers=SENDER)
    if "nested too deeply" in reply.text:
        # Its end cannot be found, so nothing after it can be read.
        engine.world.wait(60)
        assert (reply.status_code, engine.world.held) == (400, ["n0"])
    else:
        assert reply.status_code == 200 and {"n0", "n2"} <= {*engine.world.held}, reply.text
    await engine.assert_shows("nodes/n1")


@fuzz(damaged_json(BODY), quick=10)
async def test_a_body_is_refused_or_followed_to_the_end(body):
    engine = the_engine().reset()
    content = body.encode(errors="surrogatepass")
    reply = await engine.http.post(WEBHOOK, content=content, headers=SENDER)
    assert_answered(reply)
    if reply.is_success:
        # The receiver's own reader accepts only what the standard one does.
        assert isinstance(json.loads(content, parse_int=float)["alerts"], list)
    engine.world.run()
    await engine.assert_shows("nodes/n1", "history/nodes/n1", "report?by=model")


@fuzz(refilled(CLICK).map(json.dumps) | damaged_json(CLICK))
def test_a_signed_click_is_refused_or_names_its_user(payload):
    body = urlencode({"payload": payload}, errors="surrogatepass").encode()
    try:
        clicks = read_callback(body, signed(body, "secret"), SecretStr("secret"))
    except BadRequestError as error:
        assert_plain(str(error))
        return
    for click in clicks:
        assert click.user and click.user_name
        assert_plain([click.action, click.user, click.user_name, click.channel, click.thread])
