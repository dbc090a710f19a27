"""Verification and the second reading, for a server's other parts and for a policy's own types."""

import time
from dataclasses import replace

import pytest

from nodeward.activities.readings import ReadingActivities, read_host
from nodeward.errors import BadRequestError
from nodeward.faults.expressions import metrics_in, with_windows_of
from nodeward.faults.readings import Readings
from nodeward.faults.samples import Series
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.incidents import Question
from nodeward.model.runbooks import HEAL, Step
from nodeward.policies.remediation.activities import Result
from nodeward.policies.remediation.proof import checked, failed_check
from nodeward.policies.spec.unhealthy import Condition, expressions_of
from tests.alert_rules.promtool import expand
from tests.alert_rules.test_host_rules import (
    DISK,
    DOWN,
    FAN,
    FLAPS,
    G100,
    G400,
    MEMORY,
    READ_ONLY,
    SLOW,
    VOLUME,
    disk,
    downs,
    edac,
    hwmon,
    mount,
    of,
    port,
    raid,
    rate,
)
from tests.faults.test_readings import BOOT, COOL, NOW
from tests.policies.remediation.test_verification import asked, node
from tests.policies.remediation.workflow import Workflow, seen

# The minutes of each story.
RAISED, REPAIRED, LAST = 12, 30, 35


class Store:
    """A Prometheus that has one node's series, with a value for each minute up to now."""

    def __init__(self, *series, result=False, waited=0):
        self._start, self._waited = time.time() - LAST * MINUTE - 1, waited
        self._series, self._result, self.exprs = series, result, []

    def at(self, minute):
        return self._start + minute * MINUTE - (self._waited if minute < 20 else 0)

    async def host_series(self, _, metrics, start, end, where):
        found = []
        for metric, labels, values in self._series:
            minutes = enumerate(expand(values).split()[: LAST + 1])
            samples = [(self.at(m), float(v)) for m, v in minutes if v not in ("stale", "_")]
            samples = [sample for sample in samples if start < sample[0] <= end]
            if samples and metric in metrics:
                found.append(Series(metric, "", samples, {k: str(v) for k, v in labels.items()}))
        return found

    async def has_result(self, _, expr, at):
        self.exprs.append(expr)
        return self._result

    async def read(self, fault, expr=""):
        since = self.at(REPAIRED) + 1
        return await read_host(self, "n", {fault: self.at(RAISED)}, since, {fault: expr})


def saved(memory, series, value=1):
    return f"nodeward:{memory}", series[1], f"{value} -"


def active(device=0):
    return saved("rdma_port:active", port(4, device))


def total(values, best=2):
    name = "nodeward:node_rdma:active_ports"
    return of(name, values), of(f"{name}:saved", f"{best} -")


def outcome(failed):
    return "passed" if not failed else "unknown" if failed.unknown else "failed"


WRITABLE, FULL_RATE = saved("filesystem:writable", mount(0)), saved("rdma_port:rate", rate(0), G400)
LOOP, ROOT = {"device": "/dev/loop0"}, mount(0, "/", device="/dev/vda")
IMAGES = mount(1, "/images", device="/dev/sdb")
NO_ERRORS = saved("memory:uncorrectable_errors", edac(0), 0)
TURNING = saved("fan:turning", hwmon("fan_rpm", 0))
ERRORS = " ".join(str(minute * 500) for minute in range(LAST + 1))
SYMBOLS = "symbol_error_total"
UNTIL_REPAIRED = " ".join(ERRORS.split()[: REPAIRED + 1])

CASES = {
    "the port is back": (DOWN, "passed", active(), port("4*10 1*20 4"), port(1, 1)),
    "it is still down": (DOWN, "failed", active(), port("4*10 1")),
    "it waits for its subnet manager": (DOWN, "unknown", active(), port("4*10 1*20 2")),
    "one good sample": (DOWN, "unknown", active(), port("4*10 1*20 _*5 4")),
    "its exporter is silent": (DOWN, "unknown", active(), port("4*10 1*20 4 4 -")),
    "its device is gone": (DOWN, "failed", active(), active(1), port("4*10 -"), port(4, 1)),
    "a pod may have it": (
        *(DOWN, "unknown", active(), active(1), port("4*10 -"), port(4, 1)),
        ("nodeward:rdma_port:lent", port(4)[1], "-*10 1"),
    ),
    "it has another name": (
        *(DOWN, "passed", active(), active(1), *total("2*10 1*20 2")),
        *(port("4*10 1*20 -"), port(4, 1), port("-*30 4", 2)),
    ),
    "the fleet has no such exporter": (DOWN, "passed"),
    "flaps before the repair": (FLAPS, "passed", active(), downs(UNTIL_REPAIRED)),
    "no flaps, since it is down": (FLAPS, "unknown", active(), downs(7), port("4*30 1")),
    "flaps after it": (FLAPS, "failed", active(), downs(ERRORS)),
    "errors before the repair": (SLOW, "passed", active(), port(UNTIL_REPAIRED, 0, SYMBOLS)),
    "errors after it": (SLOW, "failed", active(), port(ERRORS, 0, SYMBOLS)),
    "errors on a port that is not watched": (SLOW, "passed", port(ERRORS, 0, SYMBOLS)),
    "the link is fast again": (SLOW, "passed", active(), FULL_RATE, rate(f"{G100}*30 {G400}")),
    "it is still slow": (SLOW, "failed", active(), FULL_RATE, rate(G100)),
    "writable again": (READ_ONLY, "passed", WRITABLE, mount("0*10 1*20 0"), IMAGES),
    "a pod's volume is read-only, at the kubelet's path and at its driver's": (
        *(READ_ONLY, "passed", WRITABLE, mount("0*10 1*20 0")),
        *(mount("0*10 1", at, device="/dev/sdb") for at in (VOLUME, "/srv/y")),
    ),
    "read-only under another device's name": (
        *(READ_ONLY, "failed", WRITABLE),
        *(mount("0*10 1*20 -"), mount("-*30 1", device="/dev/sdb")),
    ),
    "not mounted again": (READ_ONLY, "unknown", WRITABLE, mount("0*10 1*20 -"), ROOT),
    "a loop mount has ended": (
        *(READ_ONLY, "passed", saved("filesystem:writable", mount(0, **LOOP))),
        *(mount("0*10 1*20 -", **LOOP), ROOT),
    ),
    "a new disk": (DISK, "passed", disk("critical_warning", "0*10 4*20 0")),
    "the old disk": (DISK, "failed", disk("critical_warning", "0*10 4")),
    "no disk in its place": (
        *(DISK, "unknown", disk("critical_warning", "0*10 4*20 -")),
        of("smartctl_device_critical_warning", 0, device="nvme1"),
    ),
    "a boot has dropped the failed member": (
        *(DISK, "failed", saved("raid:complete", raid(2)[0])),
        *raid("2*10 1", "0*10 1*20 0"),
    ),
    "the array is being rebuilt": (
        *(DISK, "passed", saved("raid:complete", raid(2)[0])),
        *raid("2*10 1", "0*10 1*20 0", recovering="0*30 1"),
    ),
    "new memory": (MEMORY, "passed", NO_ERRORS, edac("0*10 1*20 0")),
    "the same memory": (MEMORY, "failed", NO_ERRORS, edac("0*10 1")),
    "an impossible count": (MEMORY, "unknown", NO_ERRORS, edac("0*10 1*20 4294967295")),
    "the fan stands": (FAN, "failed", TURNING, hwmon("fan_rpm", "900*10 0")),
    "an empty header": (FAN, "passed", hwmon("fan_rpm", 0)),
}  # fmt: skip


@pytest.mark.parametrize("title", CASES)
async def test_verification(title):
    fault, expected, *series = CASES[title]
    assert outcome((await Store(*series).read(fault)).failed_check([fault])) == expected


async def test_a_part_is_checked_though_the_rules_forgot_it_while_the_node_waited():
    host = await Store(active(), port("4*10 1"), waited=5 * DAY).read(DOWN)
    assert host.shows(DOWN) == "port 1 of mlx5_0 was active, and is down"


async def test_a_fault_from_a_condition_does_not_wait_for_an_exporter_that_never_showed_it():
    host = await Store(WRITABLE, mount("0*30 -")).read(READ_ONLY)
    assert outcome(host.failed_check([READ_ONLY], seen_otherwise=[READ_ONLY])) == "passed"
    assert outcome(host.failed_check([READ_ONLY])) == "unknown"


async def test_it_says_which_readings_were_checked():
    host = await Store(WRITABLE, mount("0*10 1*20 0")).read(READ_ONLY)
    said = checked(asked(READ_ONLY), node(), Readings([COOL], BOOT, NOW), host)
    assert said.endswith(f"GPU. Fresh readings of node_filesystem_readonly show {READ_ONLY} gone.")


@pytest.mark.parametrize(
    ("state", "expected"), [(1, "unknown"), (2, "unknown"), ("-", "unknown"), (4, "passed")]
)
async def test_a_port_must_be_back_after_another_faults_reboot(state, expected):
    host = await Store(active(), port(f"4*30 {state}")).read(DOWN)
    given = asked(policy={"unhealthyConditions": [{"type": DOWN}]})
    assert outcome(failed_check(given, node(), Readings([COOL], BOOT, NOW), host)) == expected


@pytest.mark.parametrize(
    ("values", "result"),
    [
        ("0*10 1*20 0", Result.DONE),
        ("0*10 1", Result.FAILED),
        ("0*10 1*9 -", Result.FAILED),
        (0, Result.FAILED),
    ],
)
async def test_a_second_reading_clears_only_a_fault_that_it_saw_come_and_go(values, result):
    store = Store(WRITABLE, mount(values))
    question = Question("key", "n", READ_ONLY, store.at(RAISED))
    assert (await ReadingActivities(store).read_again([question])).result is result


@pytest.mark.parametrize(("fault", "tickets"), [(FLAPS, 0), (DOWN, 1)])
def test_an_alert_that_counts_over_a_window_gets_that_long_to_resolve(fault, tickets):
    firing = replace(seen(fault), latched=False)
    flow = Workflow(due=[firing], runbooks={fault: HEAL}, remedies=[Step.REBOOT])
    flow.end("readAgain", Result.FAILED)
    flow.reach("awaitBoot").end("awaitBoot", Result.BOOTED, boot_id="b2")
    flow.wait(flow.assignment.timeouts.verify + 20 * MINUTE)
    assert len(flow.tickets) == tickets


@pytest.mark.parametrize(
    ("expr", "values", "result", "expected"),
    [
        ("leak > 0", "0*10 1*20 0", False, "passed"),
        ("leak > 0", "0*10 1", True, "failed"),
        ("leak > 0", "0*10 1*20 -", False, "unknown"),
        ("leek > 0", 0, False, "unknown"),
        ("leak > 0 unless in_service", 0, False, "passed"),
        ("leak > leak offset 1h", 1, True, "unknown"),
        ("increase(leak[1h]) > 100", 1, True, "unknown"),
        ("increase(leak[1h]) > 100", 1, False, "passed"),
        ("increase(leak[2m]) > 100", 1, True, "failed"),
    ],
)
async def test_a_policys_own_type(expr, values, result, expected):
    host = await Store(of("leak", values), result=result).read("Leak", expr)
    assert outcome(host.failed_check(["Leak"])) == expected


async def test_its_windows_begin_at_the_repair():
    store = Store(of("leak", 0))
    await store.read("Leak", "increase(leak[1h]) > 0")
    await store.read("Leak", "increase(leak[1h]) > 100")
    assert store.exprs == ["increase(leak[300s]) > 0", "increase(leak[1h]) > 100"]
    expr = 'max_over_time(rate(a{b="[9h]"}[1m])[1h30m:10m]) > {__name__="c"} # [9h]'
    assert with_windows_of(expr, 90) == expr.replace("1h30m:10m", "90s:")
    assert with_windows_of("rate(a[3600])", 90) == "rate(a[90s])"
    assert metrics_in(expr) == ["a", "c"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expr": "rate(leak) > 0"}, "not valid PromQL .expected type matrix"),
        ({"expr": "leak >"}, "not valid PromQL"),
        ({"expr": 'leak{a="1" or a="2"}'}, "not valid PromQL"),
        ({"expr": "(" * 400 + "leak" + ")" * 400}, "over 60 parentheses"),
        ({"expr": "leak[5m]"}, "a series for each faulty node"),
        ({"expr": "vector(1)"}, "must name a metric"),
        ({"type": DOWN}, "is built in"),
        ({"runbook": None}, "expr and a runbook"),
    ],
)
def test_a_wrong_definition_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        Condition.model_validate({"type": "Leak", "runbook": "heal", "expr": "leak"} | changes)


@pytest.mark.parametrize(("before_the_last", "is_proof"), [(60.001, False), (110, True)])
async def test_an_increase_is_not_ruled_out_by_a_window_with_one_reading(before_the_last, is_proof):
    store, exprs = Store(of("leak", 0)), {"Leak": "increase(leak[1h]) > 0"}
    since = store.at(LAST) - before_the_last
    host = await read_host(store, "n", {"Leak": store.at(RAISED)}, since, exprs)
    assert (host.failed_check(["Leak"]) is None) is is_proof


def test_two_policies_must_agree_on_a_types_expr():
    one, other = (Condition(type="Leak", runbook="heal", expr=expr) for expr in ("a", "b"))
    assert expressions_of([one, one]) == {"Leak": "a"}
    with pytest.raises(BadRequestError, match="different expr"):
        expressions_of([one, other])
