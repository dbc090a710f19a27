"""The chart grants what permissions.py asks for, and no more."""

import asyncio
from collections import defaultdict

from nodeward.adapters.power.deletion import Deleter
from nodeward.adapters.schedulers.kubernetes import permissions
from nodeward.adapters.schedulers.kubernetes.api import Reply
from tests.deploy.tools import render

EVERYWHERE, OWN = "", "ops"
SPLIT = {
    "config": {"temporal": {"address": "temporal:7233"}, "history": {"url": "postgresql://db/n"}}
}
BARE = {"reboot": {"command": ["reboot-node", "{node}"]}, "kubernetes": {"healingTasks": False}}
OWNERS = {"vision": {"namespaces": ["vision"], "webhook": {"url": "https://example.com"}}}
ALWAYS = {
    "worker": {
        "ENGINE_NEEDS": EVERYWHERE,
        "OWNER_NEEDS": EVERYWHERE,
        "SWITCH_NEEDS": OWN,
        "EVENT_NEEDS": "default",
    },
    "receiver": {"RECEIVER_NEEDS": EVERYWHERE, "SWITCH_NEEDS": OWN},
}


def kubernetes(**keys):
    return {"cluster": {**BARE, "kubernetes": BARE["kubernetes"] | keys}}


# The values that switch a feature on, and what each account then needs besides, and where.
FEATURES = [
    ({}, {}),
    ({"cluster": {**BARE, "reboot": "pod"}}, {"worker": {"REBOOT_POD_NEEDS": OWN}}),
    ({"config": SPLIT["config"] | {"jobOwners": OWNERS}}, {"worker": {"NOTIFY_NEEDS": EVERYWHERE}}),
    ({"rbac": {"deletePods": True}}, {"worker": {"FORCE_NEEDS": EVERYWHERE}}),
    ({"rbac": {"patchPods": True}}, {"worker": {"CHECKPOINT_NEEDS": EVERYWHERE}}),
    ({"rbac": {"diagnosticPods": True}}, {"worker": {"TASK_POD_NEEDS": OWN}}),
    ({"rbac": {"dra": True}}, {account: {"DRA_NEEDS": EVERYWHERE} for account in ALWAYS}),
    (
        {"rbac": {"dra": True, "diagnosticPods": True}},
        {
            "worker": dict.fromkeys(("DRA_NEEDS", "CLAIM_NEEDS", "DEVICE_TAINT_NEEDS"), EVERYWHERE)
            | {"TASK_POD_NEEDS": OWN},
            "receiver": {"DRA_NEEDS": EVERYWHERE},
        },
    ),
    ({"rbac": {"volcano": True}}, {"worker": {"VOLCANO_NEEDS": EVERYWHERE}}),
    ({"rbac": {"kueue": True}}, {"worker": {"KUEUE_NEEDS": EVERYWHERE}}),
    (kubernetes(healingTasks=True), {"worker": {"TASK_NEEDS": EVERYWHERE}}),
    (
        kubernetes(nodeHealers=True),
        {
            "worker": {"HEALER_NEEDS": EVERYWHERE, "HEALER_STATUS_NEEDS": EVERYWHERE},
            "receiver": {"HEALER_NEEDS": EVERYWHERE},
        },
    ),
]


def needed(needs):
    return {
        (namespace, need.group, need.resource, verb)
        for name, namespace in needs.items()
        for need in getattr(permissions, name)
        for verb in need.verbs
    }


async def granted(helm, values):
    objects = await render(helm, {**SPLIT, "cluster": BARE, **values}, OWN)
    by_name = {
        (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): o for o in objects
    }
    rights = defaultdict(set)
    for (kind, namespace, _), binding in by_name.items():
        if kind.endswith("RoleBinding"):
            role, (account,) = binding["roleRef"], binding["subjects"]
            assert ("ServiceAccount", account["namespace"], account["name"]) in by_name
            rights[account["name"].removeprefix("nodeward-")] |= {
                (namespace or EVERYWHERE, group, resource, verb)
                for rule in by_name[role["kind"], namespace, role["name"]]["rules"]
                for group in rule["apiGroups"]
                for resource in rule["resources"]
                for verb in rule["verbs"]
            }
    return rights


def test_every_need_has_its_switch_in_the_chart():
    accounts = (ALWAYS, *(more for _, more in FEATURES))
    covered = {name for each in accounts for needs in each.values() for name in needs}
    assert covered == {name for name in vars(permissions) if name.endswith("_NEEDS")}


async def test_each_feature_brings_its_own_rights_and_no_others(helm):
    found = await asyncio.gather(*(granted(helm, values) for values, _ in FEATURES))
    for (values, more), rights in zip(FEATURES, found, strict=True):
        wanted = {name: needed(ALWAYS[name]) | needed(more.get(name, {})) for name in ALWAYS}
        assert rights == wanted, values


async def test_replacing_a_node_brings_what_its_driver_checks_for(helm):
    class Reviews(set):
        async def call(self, _method, _path, review):
            asked = review["spec"]["resourceAttributes"]
            self.add((asked["namespace"], asked["group"], asked["resource"], asked["verb"]))
            return Reply(201, {"status": {"allowed": True}})

    for kind in ("Node", "NodeClaim"):
        await Deleter(asked := Reviews(), kind).check()
        rights = await granted(helm, {"cluster": {**BARE, "replace": {"delete": kind}}})
        assert rights["worker"] - needed(ALWAYS["worker"]) == asked != set()
