"""Choosing a host is text alone: nothing here is looked up or contacted."""

import pytest

from nodeward.adapters.power.addresses import bmc_host, from_node, from_template
from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.config.power import Ipmi


@pytest.mark.parametrize(
    ("pattern", "claimed"),
    [
        ("192.0.2.0/25", "192.0.2.127"),
        ("192.0.2.7", "192.0.2.7"),
        ("2001:db8::/64", "2001:DB8::7"),
        ("{node}-bmc.example.com", "GPU-1-bmc.example.com"),
        ("{node}.*.example.com", "gpu-1.rack7.example.com"),
        ("bmc-*.example.com", "bmc-17.example.com"),
    ],
)
def test_an_address_that_matches_is_used(pattern, claimed):
    assert from_node(claimed, ["other.example.com", pattern], "gpu-1", "address") == claimed


@pytest.mark.parametrize(
    ("pattern", "claimed"),
    [
        ("192.0.2.0/25", "192.0.2.128"),
        ("192.0.2.0/25", "192.0.2.1.example.net"),
        ("192.0.2.0/25", "::ffff:192.0.2.1"),
        ("192.0.2.7", "192.0.2.70"),
        ("127.0.0.0/8", "localhost"),
        ("{node}-bmc.example.com", "gpu-2-bmc.example.com"),
        ("{node}-bmc.example.com", "gpu-1-bmc.example.com.example.net"),
        ("{node}-bmc.example.com", "x.gpu-1-bmc.example.com"),
        ("{node}-bmc.example.com", "gpu-1-bmcxexample.com"),
        ("*.example.com", "a.b.example.com"),
        ("*.example.com", "example.com"),
    ],
)
def test_an_address_must_match_in_full(pattern, claimed):
    with pytest.raises(NotSentError, match="not in allowedAddresses"):
        from_node(claimed, [pattern], "gpu-1", "address")


@pytest.mark.parametrize(
    "claimed",
    [
        "user:s3cret@a.example.com",
        "other/a.example.com",
        "other#a.example.com",
        "other\\a.example.com",
        "https://a.example.com",
        "a.example.com:8443",
        "a.example.com\n",
        "-a.example.com",
        "\N{KELVIN SIGN}.example.com",
        "192.0.2.010",
        "0xc0000201",
        "2001:db8::1%a.example.com",
    ],
)
def test_only_a_bare_host_is_considered(claimed):
    patterns = ["*.example.com", "192.0.2.0/24", "2001:db8::/64"]
    with pytest.raises(NotSentError, match="not a bare host") as raised:
        from_node(claimed, patterns, "gpu-1", "address")
    assert claimed not in str(raised.value)


@pytest.mark.parametrize("node", ["", "*", "-V", "a b", "a@b", "a/b", "a\n", "a..b", "17"])
def test_an_odd_node_name_makes_no_host(node):
    with pytest.raises(NotSentError):
        from_template("{node}", node)


def test_a_template_leaves_the_node_no_say():
    settings = Ipmi.model_validate({"address": "{node}.example.com", "user": "u", "password": "p"})
    asked = RebootRequest("gpu-1", "boot-1", 0, bmc="gpu-2.example.com")
    assert bmc_host(settings, asked) == "gpu-1.example.com"
