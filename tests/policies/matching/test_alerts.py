"""Selectors, node names and fault names."""

import pytest

from nodeward.errors import BadRequestError
from nodeward.model.nodes import Node
from nodeward.policies.matching.alerts import Exporter, NodeNames, fault_of
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.selectors import parse_selector
from tests.builders import LOST, spec

LABELS = {"pool": "gpu", "example.com/rack": "r1"}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("pool=gpu", True),
        ("pool==gpu, example.com/rack=r2", False),
        ("pool!=gpu", False),
        ("zone!=a", True),
        ("pool in (cpu, gpu),!spare", True),
        ("pool notin (cpu,gpu)", False),
        ("zone in (a)", False),
        ("example.com/rack", True),
        ("!pool", False),
    ],
)
def test_selectors_mean_what_they_mean_to_kubectl(text, matches):
    assert parse_selector(text).matches(LABELS) is matches


@pytest.mark.parametrize("text", ["", "pool=gpu,", "=gpu", "!pool=gpu", "pool in ()", "a b"])
def test_a_broken_selector_selects_nothing(text):
    with pytest.raises(BadRequestError, match="not a label selector"):
        parse_selector(text)


NAMES = NodeNames(
    [
        Node("gpu-1", "u", addresses=("10.0.0.1", "fd00::1")),
        Node("10.0.0.2", "u"),
        Node("gpu-3.east.example.com", "u"),
        Node("gpu-4.east.example.com", "u"),
        Node("gpu-4.west.example.com", "u"),
        Node("gpu-5", "u", addresses=("localhost", "127.0.0.1")),
    ],
    [Exporter("gpu-metrics-b2c", "10.8.0.1", "gpu-1")],
)


@pytest.mark.parametrize(
    ("candidates", "node"),
    [
        (["gpu-1"], "gpu-1"),
        (["dcgm-exporter-x7k", "GPU-1.example.com."], "gpu-1"),
        (["10.0.0.1:9400"], "gpu-1"),
        (["[fd00::1]:9400"], "gpu-1"),
        (["gpu-3"], "gpu-3.east.example.com"),
        (["gpu-3.west.example.com"], ""),
        (["gpu-4", "gpu-1"], ""),
        (["10.0.0.9", "10", "gpu-10"], ""),
        ([], ""),
        # An unknown node is not looked for by its address.
        (["stg-77", "10.0.0.1:9400"], ""),
        (["10.0.0.9", "gpu-1"], ""),
        (["dcgm-test-7", "10.0.0.1:9400"], ""),
        (["stg-77", "pod/gpu-metrics-b2c"], ""),
        # Two nodes.
        (["gpu-1", "gpu-3"], ""),
        (["gpu-3", "unknown", "10.0.0.1:9400"], ""),
        (["gpu-3", "gpu-metrics-b2c"], ""),
        (["gpu-1", "gpu-4"], ""),
        (["gpu-4.east.example.com", "gpu-4"], "gpu-4.east.example.com"),
        (["gpu-1", "its-own-hostname", "10.9.9.9:8080", "pod/trainer"], "gpu-1"),
        # These name no node.
        (["localhost", "10.0.0.1:9400"], "gpu-1"),
        (["gpu-1", "127.0.0.1:9400"], "gpu-1"),
        (["3f4e5d6c7b8a", "10.0.0.1:9400"], "gpu-1"),
        (["gone-x7k", "10.0.0.1:9400", "pod/gone-x7k"], "gpu-1"),
        (["gpu-metrics-b2c", "10.8.0.1:9400"], "gpu-1"),
        (["10.9.9.9:9400", "pod/gpu-metrics-b2c"], "gpu-1"),
    ],
)
def test_a_node_is_found_by_its_names_and_never_guessed(candidates, node):
    found, reason = NAMES.find(candidates)
    assert (found, bool(reason)) == (node, not node)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        ({"alertname": "GPUDeviceLost", "fault": "GPUTempError"}, "GPUTempError"),
        ({"alertname": "GPUDeviceLost"}, "GPUDeviceLost"),
        ({"alertname": "GPUXIDWarningError", "xid": "119"}, "GPUXIDWarningError"),
        ({"alertname": "GPUXIDWarningError", "err_code": "13"}, ""),
        ({"alertname": "Watchdog"}, ""),
        ({}, ""),
    ],
)
def test_an_alerts_fault(labels, fault):
    assert fault_of(labels)[0] == fault


@pytest.mark.parametrize(
    ("matcher", "fault"),
    [({"alertname": "GPUUnresponsive"}, LOST), ({"remediation": "nodeward"}, "GPUUnresponsive")],
)
def test_only_a_matcher_for_its_name_gives_a_newer_types_alert_another_type(matcher, fault):
    policy = Spec.model_validate(spec(rules={LOST: {"matchers": [{"matchLabels": matcher}]}}))
    labels = {"alertname": "GPUUnresponsive", "remediation": "nodeward"}
    assert fault_of(labels, [policy]) == (fault, "")
