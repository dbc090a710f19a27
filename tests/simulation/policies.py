"""The policies that worlds choose from. They are few, since each is slow to read."""

from functools import cache
from random import Random

from nodeward.policies.spec.policy import Spec
from tests.simulation import log
from tests.simulation.log import DEAD, HOT, LINK, LOST, PAGES, XID, Rules

_APPROVALS = ("cordon", "drain", "forceDrain", "reboot", "powerCycle", "uncordon", "flash")
RUNBOOKS = {
    "firmware": ["cordon", "drain", "flash", "reboot", "verify", "uncordon"],
    "patch": ["cordon", "drain", "flash", "verify", "uncordon"],
}


def _rules(random):
    is_tight = random.random() < 0.4
    return Rules(
        name=random.choice(["gpu", "gpu", "renamed"]),
        slots=random.randint(1, 3) if is_tight else 8,
        rack_slots=random.choice([1, 2, 8]),
        per_hour=random.choice([3, 10, 100]) if is_tight else 1000,
        per_day=random.choice([12, 1000]) if is_tight else 1000,
        cooling=random.choice([0, 0, 300]),
        most_out=random.randint(2, 6) if is_tight else 16,
        most_faulted=random.choice([8, 14, 100]),
        duration=random.choice([0, *[50] * 9]),
        cordons_at_once=random.random() < 0.1,
        acts_on=(PAGES, LINK, LOST, XID, HOT, *[DEAD] * (random.random() < 0.5)),
        approve=tuple(step for step in _APPROVALS if random.random() < 0.12),
        forces=random.random() < 0.3,
        lets_jobs_finish=random.random() < 0.15,
        dry_run=random.random() < 0.05,
    )


MENU = [_rules(Random(number)) for number in range(64)]


@cache
def spec_of(rules):
    early = {"cordonAfter": "0s"} if rules.cordons_at_once else {}
    conditions = [
        {"type": fault, "durationTime": f"{log.DEAD_FOR}s"}
        if fault == DEAD
        else {"type": fault, "durationTime": f"{rules.duration}s", **early}
        for fault in rules.acts_on
    ]
    return Spec.model_validate(
        {
            "nodeSelector": {"matchLabels": {"pool": "gpu"}},
            "dryRun": rules.dry_run,
            "unhealthyConditions": conditions,
            "runbooks": [{"name": name, "steps": steps} for name, steps in RUNBOOKS.items()],
            "nodeHealingPolicy": {
                "maxHealConcurrency": rules.slots,
                "maxHealNodesPerHour": rules.per_hour,
                "maxHealNodesPerDay": rules.per_day,
                "minNodeCoolingMinutes": rules.cooling / 60,
                "maxUnavailable": str(rules.most_out),
                "topology": [{"label": "rack", "maxHealConcurrency": rules.rack_slots}],
            },
            "breaker": {"maxFaulted": str(rules.most_faulted), "within": f"{log.BREAKER_WITHIN}s"},
            "approve": rules.approve,
            "plannedWork": {"approve": rules.approve},
            "repeatOffender": {"incidents": 4},
            "drain": {
                "whenBlocked": "force" if rules.forces else "ticket",
                "mode": "finish" if rules.lets_jobs_finish else "evict",
                "finishWithin": "2m",
            },
            "verify": {"stableFor": f"{log.STABLE_FOR}s"},
            "timeouts": {
                "drain": f"{log.DRAIN_FOR}s",
                "deadKubelet": "20s",
                "reboot": "90s",
                "verify": "1m",
                "approval": f"{log.APPROVAL_LASTS}s",
                "reminder": f"{log.REMIND_EVERY}s",
            },
        }
    )
