"""Against a stand-in BMC, for the replies that sushy-emulator cannot give."""

import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from nodeward.adapters.power.redfish import RedfishRebooter
from nodeward.config.power import Redfish

from .bmcs import serving
from .rigs import HOST, PASSWORD, SERIAL, SYSTEM_UUID, about_to_cycle, in_doubt, not_sent, request

ROOT, SYSTEMS, SYSTEM = "/redfish/v1/", "/redfish/v1/Systems", "/redfish/v1/Systems/1"
RESET, TASK = "/redfish/v1/Systems/1/Actions/Reset", "/redfish/v1/TaskMonitors/7"


def reply(status, body=None, **headers):
    async def answer(_):
        return web.json_response(body, status=status, headers=headers)

    return answer


def system(**action):
    actions = {"#ComputerSystem.Reset": {"target": RESET} | action}
    return reply(200, {"UUID": SYSTEM_UUID, "SerialNumber": SERIAL, "Actions": actions})


async def hang_up(asked):
    asked.transport.abort()
    return web.Response()


async def never_answer(_):
    await asyncio.Event().wait()


class StandIn:
    def __init__(self, port, certificate):
        self.port, self.certificate, self.seen = port, certificate, []
        self.url = f"https://{HOST}:{port}"
        # Each path gives its replies in turn, and then repeats the last.
        self.replies = {
            ROOT: [reply(200, {"Systems": {"@odata.id": SYSTEMS}})],
            SYSTEMS: [reply(200, {"Members": [{"@odata.id": SYSTEM}]})],
            SYSTEM: [system()],
            RESET: [reply(200)],
        }

    async def answer(self, asked):
        self.seen.append(asked.path)
        replies = self.replies[asked.path]
        return await (replies.pop(0) if len(replies) > 1 else replies[0])(asked)

    def driver(self, timeout=20):
        keys = {"allowedAddresses": HOST, "port": self.port, "caFile": self.certificate}
        keys |= {"user": "nodeward", "password": PASSWORD, "resetType": "ForceRestart"}
        return RedfishRebooter(Redfish.model_validate(keys), timeout, about_to_cycle())


@pytest.fixture
async def bmc(certificate):
    async with serving(StandIn, certificate) as stand_in:
        yield stand_in


@pytest.fixture
async def other(certificate):
    async with serving(StandIn, certificate) as stand_in:
        yield stand_in


@pytest.mark.parametrize(
    "where",
    [
        "https://{host}:{other}",
        "//{host}:{other}",
        "https://localhost:{port}",
        "http://{host}:{port}",
        "https://user@{host}:{port}",
    ],
)
@pytest.mark.parametrize("how", ["link", "redirect", "target"])
async def test_a_reply_cannot_lead_the_password_elsewhere(bmc, other, where, how):
    url = where.format(host=HOST, port=bmc.port, other=other.port) + "/elsewhere"
    bmc.replies |= {
        "link": {ROOT: [reply(200, {"Systems": {"@odata.id": url}})]},
        "redirect": {SYSTEMS: [reply(307, Location=url)]},
        "target": {SYSTEM: [system(target=url)]},
    }[how]
    assert "points to another server" in await not_sent(bmc.driver())
    assert "/elsewhere" not in bmc.seen + other.seen


@pytest.mark.parametrize("status", [202, 307])
async def test_the_answer_to_a_reset_cannot_lead_the_password_elsewhere(bmc, other, status):
    bmc.replies[RESET] = [reply(status, Location=other.url + RESET)]
    await in_doubt(bmc.driver())
    assert other.seen == []
    assert bmc.seen.count(RESET) == 1


async def test_a_whole_url_on_the_same_bmc_is_followed(bmc):
    bmc.replies[SYSTEM] = [system(target=bmc.url + RESET)]
    await bmc.driver().send(request())
    assert bmc.seen.count(RESET) == 1


@pytest.mark.parametrize(
    ("path", "answer", "complaint"),
    [
        (ROOT, reply(200, "a login page"), "not a Redfish reply"),
        (ROOT, reply(200, {"Systems": 7}), "names no list of systems"),
        (ROOT, reply(200, {"padding": "x" * 2**20}), "more than 1 MiB"),
        (ROOT, reply(308, Location=ROOT), "too many times"),
        (ROOT, reply(308, Location="https://[odd"), HOST),
        (SYSTEMS, reply(200, {"Members": []}), "names no system"),
        (
            SYSTEMS,
            reply(200, {"Members": [{"@odata.id": SYSTEM}], "Members@odata.nextLink": "/more"}),
            "several systems",
        ),
        (SYSTEM, reply(200, {"UUID": SYSTEM_UUID}), "names no reset action"),
        (SYSTEM, reply(403), "answered 403"),
    ],
)
async def test_any_failure_before_the_reset_is_not_sent(bmc, path, answer, complaint):
    bmc.replies[path] = [answer]
    assert complaint in await not_sent(bmc.driver())
    assert RESET not in bmc.seen


@pytest.mark.parametrize(
    ("path", "answer"),
    [(SYSTEM, reply(503)), (SYSTEM, reply(429)), (SYSTEM, hang_up), (RESET, reply(429))],
)
async def test_a_bmc_that_is_busy_may_be_asked_again(bmc, path, answer):
    bmc.replies[path] = [answer]
    await not_sent(bmc.driver(), passes=True)


async def test_a_serial_number_confirms_the_machine(bmc):
    assert SERIAL in await not_sent(bmc.driver(), replace(request(), machine_id="SN-OTHER"))
    await bmc.driver().send(replace(request(), machine_id=SERIAL))
    assert bmc.seen.count(RESET) == 1


async def test_a_timeout_before_the_reset_is_not_sent(bmc):
    bmc.replies[SYSTEM] = [never_answer]
    await not_sent(bmc.driver(timeout=0.3), passes=True)
    assert RESET not in bmc.seen


async def test_a_bmc_that_goes_away_just_before_the_reset_is_not_sent(bmc):
    async def last_answer(asked):
        await bmc.site.stop()
        return await system()(asked)

    bmc.replies[SYSTEM] = [last_answer]
    assert "no connection" in await not_sent(bmc.driver(), passes=True)


async def test_reset_types_are_also_read_from_action_info(bmc):
    parameter = {"Name": "ResetType", "AllowableValues": ["On", "PowerCycle"]}
    bmc.replies[SYSTEM] = [system(**{"@Redfish.ActionInfo": "/info"})]
    bmc.replies["/info"] = [reply(200, {"Parameters": [parameter]})]
    assert "It offers: On, PowerCycle" in await not_sent(bmc.driver())
    assert RESET not in bmc.seen


async def test_a_refusal_is_quoted_on_one_line_without_the_password(bmc):
    async def refuse(asked):
        text = f"Busy.\n\x1b{PASSWORD} {asked.headers['Authorization']}"
        return await reply(400, {"error": {"@Message.ExtendedInfo": [{"Message": text}]}})(asked)

    bmc.replies[RESET] = [refuse]
    assert (await not_sent(bmc.driver())).endswith("400 to ForceRestart: Busy. *** Basic ***")
    assert bmc.seen.count(RESET) == 1


@pytest.mark.parametrize(
    ("answer", "timeout"),
    [(reply(500), 20), (reply(308, Location=RESET), 20), (hang_up, 20), (never_answer, 3)],
)
async def test_an_unconfirmed_reset_may_have_been_sent_and_is_not_repeated(bmc, answer, timeout):
    bmc.replies[RESET] = [answer]
    await in_doubt(bmc.driver(timeout))
    assert bmc.seen.count(RESET) == 1


@pytest.mark.parametrize("last", [reply(200), reply(200, {"TaskState": "Completed"}), reply(404)])
async def test_a_task_is_followed_to_its_end(bmc, last):
    soon = {"Retry-After": "0"}
    bmc.replies[RESET] = [reply(202, Location=TASK)]
    bmc.replies[TASK] = [reply(202, **soon), reply(200, {"TaskState": "Running"}, **soon), last]
    await bmc.driver().send(request())
    assert bmc.seen[-4:] == [RESET, TASK, TASK, TASK]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, {"TaskState": "Exception", "Messages": [{"Message": "No power."}]}),
        (400, {"error": {"message": "No power."}}),
    ],
)
async def test_a_task_that_fails_was_still_sent(bmc, status, body):
    bmc.replies[RESET] = [reply(202, Location=TASK)]
    bmc.replies[TASK] = [reply(status, body)]
    assert "failed: No power." in await in_doubt(bmc.driver())
