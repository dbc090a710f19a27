"""What the engine may expect of every driver that reaches a machine over the network."""

import logging

import pytest

from . import rigs
from .conftest import CLOUDS
from .rigs import HOST, NODE, PASSWORD, WRONG_PASSWORD, not_sent

BY_ADDRESS = ["sshd", "sushy", "ipmi_sim"]
by_address = pytest.mark.parametrize("rig", BY_ADDRESS, indirect=True)


@pytest.fixture(params=BY_ADDRESS + CLOUDS)
def rig(request):
    return request.getfixturevalue(request.param)


async def test_one_request_is_one_reboot_and_nothing_else_reboots(rig):
    driver = rig.driver()
    assert not driver.repeatable
    assert await driver.check() == []
    assert rig.asked() == []

    await driver.send(rig.request())
    assert await driver.trouble(rig.request()) == ""
    await driver.withdraw(NODE)
    assert len(rig.asked()) == 1


@by_address
async def test_an_address_outside_the_pattern_is_not_used(rig):
    said = await not_sent(rig.driver(allowedAddresses="{node}.example.com"))
    assert f"{HOST}, is not in allowedAddresses (gpu-1.example.com)" in said
    assert rig.asked() == []


@by_address
async def test_a_node_that_gives_no_address_is_left_alone(rig):
    assert "the node gives no" in await not_sent(rig.driver(), rigs.request(address=""))
    assert rig.asked() == []


async def test_a_node_name_cannot_become_an_option(rig):
    assert "name" in await not_sent(rig.driver(), rig.request(node="-V"))
    assert rig.asked() == []


async def test_wrong_credentials_send_nothing_and_are_not_shown(rig, caplog):
    caplog.set_level(logging.DEBUG)
    said = await not_sent(rig.driver(**rig.wrong_credentials()), rig.request())
    assert "password" in said or "Permission denied" in said
    assert rig.asked() == []
    assert PASSWORD not in said + caplog.text
    assert WRONG_PASSWORD not in said + caplog.text
