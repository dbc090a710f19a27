import asyncio
import os
import socket

import pytest

from .rigs import HOST, PASSWORD, held_port, in_doubt, left_off, not_sent, request


@pytest.fixture
def wrap_ipmitool(ipmi_sim, tmp_path, monkeypatch):
    """Puts some lines of shell in front of the real ipmitool."""

    def wrap(lines):
        wrapper = tmp_path / "bin/ipmitool"
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\n{lines}\nexec {ipmi_sim.ipmitool} "$@"\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")

    return wrap


async def test_a_running_machine_goes_off_and_on(ipmi_sim):
    async def is_back():
        return len(ipmi_sim.asked()) > 1

    # The simulator powers on again only once the machine reads as off.
    ipmi_sim.then('echo "$3" > power')
    await ipmi_sim.driver(address="{node}", allowedAddresses=None).send(request(HOST, ""))
    await ipmi_sim.process.until_ready(is_back, within=20)
    assert ipmi_sim.asked() == ["set power 0", "set power 1"]


async def test_a_machine_that_is_off_is_powered_on_only_when_asked(ipmi_sim):
    ipmi_sim.set_power(on=False)
    retry = await left_off(ipmi_sim.driver())
    assert ipmi_sim.asked() == []
    await ipmi_sim.driver().send(retry)
    assert ipmi_sim.asked() == ["set power 1"]


async def test_the_configured_password_is_used_and_is_no_argument(
    ipmi_sim, wrap_ipmitool, monkeypatch
):
    monkeypatch.setenv("IPMITOOL_PASSWORD", "left over")
    wrap_ipmitool('echo "$*" >> arguments')
    await ipmi_sim.driver().send(request())
    arguments = (ipmi_sim.folder / "arguments").read_text()
    assert "chassis power cycle" in arguments
    assert PASSWORD not in arguments


async def test_a_cipher_suite_that_the_bmc_lacks_is_not_swapped(ipmi_sim):
    assert "cipherSuite" in await not_sent(ipmi_sim.driver(cipherSuite=17))
    assert ipmi_sim.asked() == []


async def test_a_silent_bmc_is_not_sent(ipmi_sim):
    with held_port(socket.SOCK_DGRAM) as port:
        assert "power state" in await not_sent(ipmi_sim.driver(timeout=0.5, port=port), passes=True)


class LossyLink(asyncio.DatagramProtocol):
    """Passes packets to the BMC, and loses its answers from the moment that it has acted."""

    def __init__(self, rig):
        self.rig, self.client = rig, None

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        bmc = (HOST, self.rig.port)
        if sender != bmc:
            self.client = sender
            self.transport.sendto(data, bmc)
        elif not self.rig.asked():
            self.transport.sendto(data, self.client)


async def test_a_lost_answer_does_not_cycle_the_machine_twice(ipmi_sim):
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: LossyLink(ipmi_sim), local_addr=(HOST, 0)
    )
    try:
        await in_doubt(ipmi_sim.driver(timeout=8, port=transport.get_extra_info("sockname")[1]))
    finally:
        transport.close()
    assert ipmi_sim.asked().count("set power 0") == 1


async def test_an_unspecified_error_may_have_cycled(ipmi_sim):
    ipmi_sim.then("exit 1")
    assert "Unspecified error" in await in_doubt(ipmi_sim.driver())


@pytest.mark.parametrize(
    ("why", "passes"),
    [
        ("Command not supported in present state", False),
        ("Cannot execute command, command disabled", False),
        ("Parameter out of range", False),
        ("Node busy", True),
    ],
)
async def test_a_plain_refusal_is_not_sent(ipmi_sim, wrap_ipmitool, why, passes):
    # The simulator never refuses a cycle.
    said = f"Set Chassis Power Control to Cycle failed: {why}"
    wrap_ipmitool(f'case "$*" in *cycle) echo "{said}" >&2; exit 1;; esac')
    assert said in await not_sent(ipmi_sim.driver(), passes=passes)


async def test_without_ipmitool_nothing_is_sent(ipmi_sim, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "ipmitool is not on PATH" in (await ipmi_sim.driver().check())[0]
    assert "cannot be run" in await not_sent(ipmi_sim.driver())
