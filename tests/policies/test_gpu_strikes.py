"""A GPU that fails again in another node, on both state machines together."""

from dataclasses import replace

import pytest

from nodeward.faults.bundle import Card, DiagnosticBundle
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from nodeward.model.suspects import Strike, gpu_id
from nodeward.policies.coordinator.finished import recent_records
from nodeward.policies.machine import ActivityEnded
from tests.builders import ECC, LOST, NVLINK
from tests.policies.coordinator.world import START
from tests.policies.site import Site

UUID, OTHER = (f"GPU-{digit * 8}-1b1b-2c2c-3d3d-4e4e4e4e4e4e" for digit in "ab")
SERIAL = "1652922014738"


class WithDatabase(Site):
    def __init__(self, **policy):
        self.stored, self.cards, self.late, self.is_slow = [], [], [], False
        super().__init__(**policy)

    def _run(self, activity, asked):
        return self.stored if activity == "findGpuStrikes" else super()._run(activity, asked)

    def _decide(self):
        if self.is_slow:
            ended = [e for e in self.events if isinstance(e, ActivityEnded)]
            self.late += [e for e in ended if e.activity.name == "findGpuStrikes"]
            self.events = [e for e in self.events if e not in self.late]
        super()._decide()

    def _act(self, name, activity, asked):
        if activity == "collectEvidence":
            return DiagnosticBundle(self.now, driver="595.1", cards=self.cards)
        return super()._act(name, activity, asked)

    def fails(self, node, gpu=UUID, **more):
        self.wait(1)
        self.fire(node, gpu=gpu, **more)
        self.run()

    def strikes(self):
        return [s.node for one in recent_records(self.state).records for s in one.strikes()]


def elsewhere(*ids):
    return [Strike([*map(gpu_id, ids)], "far", "f1", START - 9, [LOST], ["79"])]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "3",
            "12",
            "nvidia3",
            "GPU-3",
            "00000000:03:00.0",
            "0000:cb:00",
            "N/A",
            "host/",
            "0" * 13,
        ),
        *("GPU-00000000-0000-0000-0000-000000000000", f"MIG-{UUID[4:]}", "Not Supported"),
    ],
)
def test_a_position_or_a_placeholder_is_no_identity(name):
    assert gpu_id(name) == ""


def test_an_identity_has_one_spelling():
    assert {gpu_id(one) for one in (UUID, UUID.upper(), f" {UUID[4:]}")} == {UUID[4:]}
    assert gpu_id(f"amd-1/{SERIAL}") == gpu_id(f"amd-2/{SERIAL}") == SERIAL


def test_a_gpu_that_fails_again_in_another_node_gets_a_ticket_and_no_reboot():
    site = WithDatabase(setup={"remedies": [Step.REBOOT, Step.REPLACE]})
    site.fails("n0")
    site.fails("n0")
    site.fails("n1", UUID.upper())
    site.fails("n2", OTHER)
    assert (site.count(Step.REBOOT), site.ticketed) == ({"n0": 2, "n2": 1}, {"n1"})
    assert site.view("n1").phase is Phase.AWAITING_REPAIR
    assert f"also failed in lab/n0 ({LOST}" in site.waiting_for("n1")

    site.ask(Verb.HEAL, "n1", fault=LOST)
    site.run()
    assert site.count(Step.REBOOT)["n1"] == 1


def test_a_gpu_is_followed_while_its_first_node_still_awaits_repair():
    site = WithDatabase()
    site.fails("n0", fault=ECC)
    site.fails("n1")
    assert (site.count(Step.REBOOT), site.ticketed) == ({}, {"n0", "n1"})


def test_the_readings_give_a_uuid_and_a_serial_to_an_alert_that_has_only_an_address():
    site = WithDatabase()
    site.cards = [Card(UUID, "3", "0000:cb:00", "H100", SERIAL), Card(OTHER, "4")]
    site.fails("n0", "0000:cb:00", xid="79")
    (record,) = recent_records(site.state).records
    assert (record.gpus, record.driver, record.suspects[0].xids) == ([UUID], "595.1", ["79"])
    site.fails("n1", "5", serial=SERIAL)
    assert site.ticketed == {"n1"}


def test_the_same_index_in_two_nodes_is_two_gpus():
    site = WithDatabase()
    site.fails("n0", "3")
    site.fails("n1", "3")
    assert site.count(Step.REBOOT) == {"n0": 1, "n1": 1}


@pytest.mark.parametrize("answers", [True, False])
def test_a_slow_database_delays_no_cordon_and_one_that_fails_changes_no_repair(answers):
    site = WithDatabase()
    site.stored, site.is_slow = elsewhere(UUID), True
    site.tell = lambda *events: (site.events.extend(events), [site._decide() for _ in range(4)])
    site.fire("n0", gpu=UUID)
    assert (site.held, site.assignment) == (["n0"], {})

    del site.tell
    site.is_slow, (ended,) = False, site.late
    site.tell(ended if answers else replace(ended, result=None, error="timed out"))
    site.run()
    expected = ({}, {"n0"}) if answers else ({"n0": 1}, set())
    assert (site.count(Step.REBOOT), site.ticketed) == expected


def all_its_gpus(site):
    site.send(*(site.alert("n0", gpu=gpu) for gpu in (UUID, OTHER)))


def a_storm(site):
    site.fire("n0", gpu=UUID)
    site.fire("n1", "n5", "n6")


def planned_work(site):
    site.roll(racks=[["n0"]])
    site.run(until=lambda: site.doing("n0") == "awaitBoot")
    site.fire("n0", gpu=UUID, ago=1)


def a_fault_of_the_host(site):
    site.send(site.alert("n0", gpu=UUID), site.alert("n0", "NodeKernelFault"))


def a_fault_of_the_driver(site):
    site.fire("n0", fault="GPUUnresponsive", gpu=UUID)


@pytest.mark.parametrize(
    "cause", [all_its_gpus, a_storm, planned_work, a_fault_of_the_host, a_fault_of_the_driver]
)
def test_this_is_no_strike_against_a_gpu(cause):
    acted_on = [{"type": fault, "durationTime": "0s"} for fault in (LOST, "GPUUnresponsive")]
    site = WithDatabase(unhealthyConditions=acted_on)
    cause(site)
    site.run()
    assert (site.count(Step.REBOOT)["n0"], site.strikes()) == (1, [])


def test_a_fault_that_passes_before_any_remedy_is_no_strike():
    site = WithDatabase(budget={"maxHealNodesPerHour": 0})
    site.resolve(*site.fire("n0", gpu=UUID))
    site.run()
    assert (site.count("release"), site.strikes()) == ({"n0": 1}, [])


def test_a_person_who_asks_for_a_heal_is_obeyed_whatever_the_gpus_past():
    site = WithDatabase()
    site.stored = elsewhere(UUID)
    site.pause()
    site.fire("n0", gpu=UUID)
    site.ask(Verb.HEAL, "n0", fault=LOST)
    site.pause(False)
    site.run()
    assert (site.count(Step.REBOOT), site.ticketed) == ({"n0": 1}, set())


def test_a_fault_of_the_whole_node_is_rebooted_whatever_one_gpus_past():
    site = WithDatabase()
    site.stored = elsewhere(UUID)
    all_its_gpus(site)
    site.run()
    assert (site.count(Step.REBOOT), site.ticketed) == ({"n0": 1}, set())


def test_a_gpu_that_breaks_its_neighbours_links_takes_the_strike_alone():
    site = WithDatabase()
    site.send(site.alert("n0", gpu=UUID), *(site.alert("n0", NVLINK, gpu=g) for g in (UUID, OTHER)))
    site.run()
    (record,) = recent_records(site.state).records
    assert [strike.ids for strike in record.strikes()] == [[gpu_id(UUID)]]
