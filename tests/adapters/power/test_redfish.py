"""Against sushy-emulator. The replies that it cannot give are in test_redfish_replies.py."""

import pytest

from .rigs import HOST, NODE, held_port, left_off, make_certificate, not_sent, request


@pytest.mark.slow
async def test_by_default_the_power_is_cut_and_restored(sushy):
    await sushy.driver(timeout=60, resetType=None).send(request())
    assert (len(sushy.asked()), sushy.power()) == (2, "On")


@pytest.mark.parametrize("configured", ["ForceRestart", "GracefulRestart"])
async def test_the_configured_reset_type_is_sent(sushy, configured):
    driver = sushy.driver(address="{node}", allowedAddresses=None, resetType=configured)
    await driver.send(request(HOST, ""))
    assert sushy.pending() == configured


async def test_a_reset_type_that_is_not_offered_is_not_swapped(sushy):
    said = await not_sent(sushy.driver(resetType="PowerCycle"))
    assert "does not offer the reset type PowerCycle" in said
    assert "ForceRestart" in said
    assert sushy.asked() == []


async def test_a_machine_that_is_off_is_powered_on_only_when_asked(sushy):
    sushy.set_power(on=False)
    retry = await left_off(sushy.driver())
    assert sushy.asked() == []
    await sushy.driver().send(retry)
    assert sushy.pending() == "On"


async def test_among_several_systems_only_a_named_one_is_reset(chassis):
    assert "several systems" in await not_sent(chassis.driver())
    assert "answered 404" in await not_sent(chassis.driver(system="gpu-7"))
    assert chassis.asked() == []

    # The emulator redirects from a system's name to its ID.
    await chassis.driver(system="{node}").send(request())
    assert chassis.asked() == [chassis.ids[NODE]]


async def test_a_certificate_is_verified_unless_the_config_says_not_to(sushy, tmp_path):
    other, _ = make_certificate(tmp_path, "other")
    for ca_file in (None, other):
        assert "CERTIFICATE_VERIFY_FAILED" in await not_sent(sushy.driver(caFile=ca_file))
    assert sushy.asked() == []

    await sushy.driver(caFile=None, insecureSkipVerify=True).send(request())
    assert sushy.pending() == "ForceRestart"


async def test_a_certificate_must_be_for_the_address(sushy):
    driver = sushy.driver(allowedAddresses="localhost")
    assert "mismatch" in await not_sent(driver, request(address="localhost"))


async def test_a_proxy_in_the_environment_is_not_used(sushy, monkeypatch):
    with held_port() as port:
        monkeypatch.setenv("https_proxy", f"http://{HOST}:{port}")
        monkeypatch.setenv("no_proxy", "")
        await sushy.driver().send(request())
    assert sushy.pending() == "ForceRestart"


@pytest.mark.parametrize("listen", [False, True])
async def test_a_bmc_that_takes_no_connection_is_not_sent(sushy, listen):
    with held_port(listen=listen) as port:
        assert HOST in await not_sent(sushy.driver(timeout=0.6, port=port), passes=True)


async def test_check_finds_a_ca_file_that_cannot_be_used(sushy, tmp_path):
    driver = sushy.driver(caFile=tmp_path / "ca.pem")
    assert "No such file" in (await driver.check())[0]
    (tmp_path / "ca.pem").write_text("not a certificate")
    assert "no PEM certificate" in (await driver.check())[0]
    assert "caFile" in await not_sent(driver)
