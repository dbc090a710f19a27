"""A BMC must prove to be the node's own before it cuts any power."""

from dataclasses import replace
from uuid import UUID

import pytest

from nodeward.adapters.cautions import cautions
from nodeward.adapters.power.base import NotSentError
from nodeward.adapters.power.identity import MACHINE_ID, confirm, request_for
from nodeward.adapters.schedulers.kubernetes.objects import BMC, read_node
from nodeward.config.models import Cluster, Kubernetes

from .rigs import HOST, NODE, SERIAL, SYSTEM_UUID, not_sent, request

OTHER = "9f8e7d6c-5b4a-4392-8170-6f5e4d3c2b1a"
SWAPPED = str(UUID(bytes=UUID(SYSTEM_UUID).bytes_le))
REVERSED = str(UUID(bytes=UUID(SYSTEM_UUID).bytes[::-1]))


def node(name, uuid, label=None):
    meta = {"name": name, "uid": name, "resourceVersion": "1", "annotations": {BMC: HOST}}
    meta["labels"] = {MACHINE_ID: label} if label else {}
    raw = {"metadata": meta, "status": {"nodeInfo": {"systemUUID": uuid}}}
    return read_node(raw, Kubernetes(), None)


@pytest.mark.parametrize("bmc", ["sushy", "ipmi_sim"])
@pytest.mark.parametrize("named", [False, True])
class TestAgainstEmulators:
    @pytest.fixture
    def rig(self, request, bmc):
        return request.getfixturevalue(bmc)

    async def test_only_the_nodes_own_machine_is_cycled(self, rig, named):
        driver = rig.driver(address="{node}", allowedAddresses=None) if named else rig.driver()
        asked = request(HOST if named else NODE)
        said = await not_sent(driver, replace(asked, machine_id=OTHER))
        assert f"is the BMC of machine {SYSTEM_UUID}, but the node is {OTHER}" in said
        if not named:
            assert "no UUID of its own" in await not_sent(driver, replace(asked, machine_id=""))
        assert rig.asked() == []

        await driver.send(replace(asked, machine_id="" if named else SWAPPED.upper()))
        assert len(rig.asked()) == 1


async def test_ipmi_confirms_a_serial_number(ipmi_sim):
    driver = ipmi_sim.driver()
    assert SERIAL in await not_sent(driver, replace(request(), machine_id="SN-OTHER"))
    assert ipmi_sim.asked() == []
    await driver.send(replace(request(), machine_id=SERIAL))
    assert len(ipmi_sim.asked()) == 1


@pytest.mark.parametrize("reported", [SYSTEM_UUID, SWAPPED, REVERSED, SYSTEM_UUID.upper()])
def test_a_uuid_matches_in_each_byte_order(reported):
    confirm(request(), HOST, [None, reported, "a serial number"], named=False)


@pytest.mark.parametrize("reported", [None, 7, "", str(UUID(int=0))])
def test_a_bmc_that_gives_no_id_passes_only_under_the_nodes_name(reported):
    confirm(request(), HOST, [reported], named=True)
    with pytest.raises(NotSentError, match="gives no ID"):
        confirm(request(), HOST, [reported], named=False)


@pytest.mark.parametrize(
    "uuid",
    [
        "",
        "Not Specified",
        str(UUID(int=0)),
        str(UUID(int=2**128 - 1)),
        "03000200-0400-0500-0006-000700080009",
        "00020003-0004-0005-0006-000700080009",
    ],
)
def test_a_placeholder_is_no_id(uuid):
    assert request_for(node("a", uuid), "boot", 0, []).machine_id == ""


@pytest.mark.parametrize("copied", [SYSTEM_UUID, SWAPPED, REVERSED])
@pytest.mark.parametrize("label", [None, SERIAL, SYSTEM_UUID])
def test_a_node_cannot_use_its_neighbours_uuid(copied, label):
    liar, neighbour = node("liar", copied), node("neighbour", SYSTEM_UUID, label)
    assert request_for(liar, "boot", 0, [liar, neighbour]).machine_id == ""
    assert request_for(neighbour, "boot", 0, [liar, neighbour]).machine_id == (label or "")


def test_a_node_cannot_pass_a_serial_number_off_as_its_uuid():
    assert request_for(node("liar", SERIAL), "boot", 0, []).machine_id == ""


def test_the_caution_names_the_nodes_that_cannot_be_confirmed_and_can_be_cleared():
    def said(nodes, **keys):
        redfish = {"user": "u", "password": "p", **keys}
        keys = {"name": "lab", "kubernetes": {}, "powerCycle": {"redfish": redfish}}
        return cautions(Cluster.model_validate(keys), nodes)

    sound, blank = node("sound", SYSTEM_UUID), node("blank", "")
    (caution,) = said([sound, blank], allowedAddresses=HOST)
    assert ": blank." in caution
    assert said([sound, node("blank", "", SERIAL)], allowedAddresses=HOST) == []
    assert said([blank], address="{node}-bmc") == []
