"""Actions in the config, and their names in a policy."""

import json

import pytest

from nodeward.config.loading import load_config, policies_of
from nodeward.errors import ConfigError
from tests import builders

ACTIONS = {
    "flashFirmware": {"command": ["flash", "{node}"], "timeout": "30m"},
    "tell": {"command": ["tell"], "disturbsJobs": False},
}


def load(folder, steps="cordon verify uncordon", actions=ACTIONS, ladder=None, **policy):
    runbook = {"name": "own", "steps": steps.split(), "ladder": ladder}
    spec = {"nodeSelector": {"matchLabels": {"a": "b"}}, "runbooks": [runbook], **policy}
    (folder / "policy.yaml").write_text(json.dumps(builders.manifest("gpu", spec)))
    clusters = [{"name": "lab", "kubernetes": {}}]
    config = {"clusters": clusters, "policies": "policy.yaml", "actions": actions}
    (folder / "nodeward.yaml").write_text(json.dumps(config))
    return policies_of(load_config(folder / "nodeward.yaml"))["gpu"]


def test_an_action_stands_in_a_runbook_on_a_ladder_and_in_approve(tmp_path):
    asks = [{"type": builders.LOST, "runbook": "own", "approve": ["flashFirmware"]}]
    steps, ladder = "cordon tell drain reboot verify uncordon", ["flashFirmware", "powerCycle"]
    spec = load(tmp_path, steps, ladder=ladder, unhealthyConditions=asks)
    runbook = spec.runbook(builders.LOST)
    assert (runbook.actions, runbook.rungs) == (["tell"], ladder)
    assert spec.condition(builders.LOST).needs_approval == {"flashFirmware"}


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"steps": "cordon drain flashFirmwar verify uncordon"}, 'mean "flashFirmware"'),
        ({"ladder": ["flashFirmwar"]}, 'mean "flashFirmware"'),
        ({"unhealthyConditions": [{"type": builders.LOST, "approve": ["tel"]}]}, 'mean "tell"'),
        ({"steps": "cordon flashFirmware drain verify uncordon"}, "needs a drain before it"),
        ({"steps": "tell cordon verify uncordon"}, "must come after cordon"),
        ({"steps": "cordon verify uncordon tell"}, "before verify"),
        ({"steps": "cordon tell verify uncordon", "ladder": ["tell"]}, "only once"),
        ({"ladder": ["ticket", "tell"]}, "cannot follow"),
        ({"runbooks": [{"name": "own", "steps": [{"command": ["id"]}]}]}, "steps"),
    ],
)
def test_a_policy_is_refused(tmp_path, policy, complaint):
    with pytest.raises(ConfigError, match=f"policy.yaml.*{complaint}"):
        load(tmp_path, **policy)


@pytest.mark.parametrize(
    ("actions", "complaint"),
    [
        ({"reboot": {"command": ["x"]}}, "built-in step"),
        ({"a b": {"command": ["x"]}}, "cannot name an action"),
        ({"a": {}}, "exactly one of"),
        ({"a": {"command": ["x"], "podTemplate": "x"}}, "exactly one of"),
        ({"a": {"command": ["x", "{nod}"]}}, 'mean "node"'),
        ({"a": {"command": ["{fault}"]}}, "is the program"),
        ({"a": {"command": ["x"], "reboots": True, "disturbsJobs": False}}, "disturbs its jobs"),
        ({"a": {"ssh": {"user": "u", "identityFile": "k", "knownHosts": "h"}}}, "is required"),
    ],
)
def test_a_config_is_refused(tmp_path, actions, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(tmp_path, actions=actions)
