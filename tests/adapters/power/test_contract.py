"""What the engine may expect of every driver that reaches a machine over the network."""

import logging

import pytest

from . import rigs
from .rigs import HOST, NODE, PASSWORD, WRONG_PASSWORD, not_sent


@pytest.fixture(params=["sshd", "sushy", "ipmi_sim"])
def rig(request):
    return request.getfixturevalue(request.param)


async def test_one_request_is_one_reboot_and_nothing_else_reboots(rig):
    driver = rig.driver()
    assert not driver.repeatable
    assert await driver.check() == []
    assert rig.asked() == []

    await driver.send(rigs.request())
    assert await driver.trouble(rigs.request()) == ""
    await driver.withdraw(NODE)
    assert len(rig.asked()) == 1


async def test_an_address_outside_the_pattern_is_not_used(rig):
    said = await not_sent(rig.driver(allowedAddresses="{node}.example.com"))
    assert f"{HOST}, is not in allowedAddresses (gpu-1.example.com)" in said
    assert rig.asked() == []


async def test_a_node_that_gives_no_address_is_left_alone(rig):
    assert "the node gives no" in await not_sent(rig.driver(), rigs.request(address=""))
    assert rig.asked() == []


async def test_a_node_name_cannot_become_an_option(rig):
    assert "node name" in await not_sent(rig.driver(), rigs.request(node="-V"))
    assert rig.asked() == []


async def test_wrong_credentials_send_nothing_and_are_not_shown(rig, caplog):
    caplog.set_level(logging.DEBUG)
    said = await not_sent(rig.driver(**rig.wrong_credentials()))
    assert "password" in said or "Permission denied" in said
    assert rig.asked() == []
    assert PASSWORD not in said + caplog.text
    assert WRONG_PASSWORD not in said + caplog.text
