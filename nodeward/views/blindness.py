"""Why a fault might not reach the coordinator. This is only shown: no decision rests on it."""

from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.heartbeat import OLDER_RELEASE, Heartbeat, Rules

CODES = ("PrometheusUnreachable", "RulesMissing", "RulesOutdated", "NoHeartbeat")


def blindness(state: State, now: float) -> list[Reason]:
    if state.metrics_trouble:
        return [Reason("PrometheusUnreachable", detail=state.metrics_trouble)]
    if not state.rules.wanted:
        return []
    found = [wrong_rules(state.rules, state.heartbeat)]
    # Rules that have no heartbeat explain why none comes.
    if sends_heartbeat(state.rules):
        found.append(lacking_heartbeat(state.heartbeat, state.cluster, now))
    return [reason for reason in found if reason]


def sends_heartbeat(rules: Rules) -> bool:
    return rules.loaded not in ((), (OLDER_RELEASE,))


def wrong_rules(rules: Rules, heartbeat: Heartbeat | None) -> Reason | None:
    if rules.loaded == ():
        return Reason("RulesMissing")
    loaded = {*(rules.loaded or [heartbeat.fingerprint if heartbeat else rules.wanted])}
    if OLDER_RELEASE in loaded:
        return Reason("RulesOutdated", Reason("RulesOfOlderRelease"))
    return Reason("RulesOutdated", Reason("RulesDiffer")) if loaded != {rules.wanted} else None


def lacking_heartbeat(heartbeat: Heartbeat | None, cluster: str, now: float) -> Reason | None:
    if not heartbeat:
        cause = Reason("HeartbeatNeverCame")
    elif now < heartbeat.at + heartbeat.late_after:
        return None
    elif heartbeat.has_own_route:
        cause = Reason("HeartbeatStopped", since=heartbeat.at)
    else:
        cause = Reason("HeartbeatStoppedOrSlow", since=heartbeat.at)
    return Reason("NoHeartbeat", cause, cluster=cluster)


def slow_heartbeat(heartbeat: Heartbeat | None, now: float) -> Reason | None:
    if heartbeat and not heartbeat.has_own_route and now < heartbeat.at + heartbeat.late_after:
        return Reason("HeartbeatHasNoRoute", within=heartbeat.late_after)
    return None
