"""No request ends in a 500, and one that is refused changes nothing."""

from urllib.parse import quote

from hypothesis import strategies as st

from nodeward.model.incidents import Verb
from nodeward.server.routes import RULES
from tests.builders import LOST
from tests.fuzz.engine import assert_answered, assert_plain, the_engine
from tests.fuzz.mutations import damaged_json, garbled, odd_text
from tests.fuzz.running import fuzz
from tests.server.page.site import TOKEN

SELECTOR = "pool in (gpu, b),rack!=r9,!spare"
COMMAND = {"fault": LOST, "approval": "a1", "duration": "1h30m", "reason": "a fan", "check": "nccl"}
ROLLOUT = {"name": "lab/new", "selector": SELECTOR, "maxUnavailable": "50%", "maxPerHour": 2}
BODIES = {
    "/api/v1/commands": [
        {"verb": verb, **COMMAND, **nodes}
        for verb in Verb
        for nodes in ({"node": "lab/n0", "turn": 0}, {"selector": SELECTOR})
    ],
    "/api/v1/pause": [
        {"paused": p, "pool": "gpu", "stop": "", "reason": "a"} for p in (True, False)
    ],
    "/api/v1/rollouts/plan": [ROLLOUT | {"runbook": "", "maxFailed": 1}],
    "/api/v1/rollouts/start": [ROLLOUT | {"racks": [["n1"], ["n2"]], "reason": "a kernel"}],
    "/api/v1/rollouts/change": [{"name": "kernel", "verb": "pause", "id": "", "reason": "a"}],
    "/session": [{"token": TOKEN, "name": "on-call"}],
}
QUERY = {
    "selector": SELECTOR,
    "verb": "heal",
    "since": "2026-01-01T00:00:00Z",
    "until": "2026-02-01T00:00:00+01:00",
    "by": "fault",
    "worst": "10",
    "cluster": "lab",
    "pool": "gpu",
    "phase": "queued,draining",
    "fault": LOST,
    "search": "n0 gpu",
    "limit": "10",
    "offset": "0",
    "withNodes": "true",
}
FILTERED = ("/api/v1/status", "/api/v1/selection", "/api/v1/report")
NAMES = ("lab/n0", "kernel", "GPU-11111111-2222-3333-4444-55555555aaaa", "main.js")
READS = [route.split()[1] for route in RULES if route.startswith("GET /") and "readyz" not in route]
PAGE = {"X-Nodeward-Page": "1", "Sec-Fetch-Site": "same-origin", "Content-Type": "application/json"}
HEADERS = {
    "Authorization": f"Bearer {TOKEN}",
    "X-Nodeward-As": "on%20call",
    "Cookie": "nodeward-session=1900000000.on-call.0a1b",
    "Origin": "http://a",
    "If-None-Match": 'W/"0a1b", "2c"',
}
_BUSY_RECORDS = {}


def one_changed(values):
    """None is longer than the web server allows."""
    return st.one_of(
        (odd_text() | garbled(text)).map(lambda new, key=key: values | {key: new[:5000]})
        for key, text in values.items()
    )


def busy_engine():
    """Most requests change nothing, and so the next one can have the same fleet."""
    engine = the_engine()
    if engine.world.recorder.records != _BUSY_RECORDS:
        engine.reset().world.fire("n0")
        engine.world.roll(racks=[["n1"]])
        _BUSY_RECORDS.clear()
        _BUSY_RECORDS.update(engine.world.recorder.records)
    return engine


def test_every_route_that_takes_a_body_has_a_sample():
    posts = {
        route.split()[1] for route in RULES if route.startswith("POST") and "hook" not in route
    }
    assert posts == BODIES.keys()


async def test_every_query_parameter_has_a_sample_that_is_served():
    """A sample that is refused as it stands would hide whatever is done to the others."""
    http = busy_engine().http
    paths = (await http.get("/api/v1/openapi.json")).json()["paths"]
    asked = {
        (path, parameter["name"])
        for path, methods in paths.items()
        for parameter in methods.get("get", {}).get("parameters", [])
        if parameter["in"] == "query"
    }
    assert {name for _, name in asked} == QUERY.keys()
    assert {path for path, _ in asked} == {*FILTERED}
    for path in FILTERED:
        (await http.get(path, params=QUERY)).raise_for_status()


@fuzz(st.sampled_from(FILTERED), one_changed(QUERY), quick=10)
async def test_a_filter_is_applied_or_refused(path, query):
    reply = await busy_engine().http.get(path, params=query)
    assert_answered(reply)
    if reply.is_success:
        assert_plain(reply.json())


@fuzz(
    st.one_of(
        st.tuples(st.just(route), st.sampled_from(bodies).flatmap(damaged_json))
        for route, bodies in BODIES.items()
    ),
    quick=10,
)
async def test_a_command_is_refused_whole_or_can_be_shown(asked):
    (route, body), engine = asked, busy_engine()
    reply = await engine.http.post(route, content=body.encode(errors="surrogatepass"), headers=PAGE)
    engine.http.cookies.clear()
    assert_answered(reply)
    if engine.world.recorder.records != _BUSY_RECORDS:
        assert reply.is_success
        await engine.assert_shows("nodes/n0", "rollouts/kernel")


@fuzz(
    st.sampled_from(READS),
    st.sampled_from(NAMES).flatmap(lambda name: st.just(name) | garbled(name)),
    one_changed(QUERY),
    st.just({}) | one_changed(HEADERS),
    quick=10,
)
async def test_a_question_is_answered_or_refused(route, name, query, headers):
    path = route.partition("{")[0] + quote(name[:2000], safe="") * ("{" in route)
    sent = {key: value.encode() for key, value in headers.items()}
    reply = await busy_engine().http.get(path, params=query, headers=sent)
    if path != "/":
        assert_answered(reply)
    assert reply.status_code < 500
