"""The alerts about nodeward itself, told to promtool."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.alert_rules.promtool import Story, tell

FILE = Path(__file__).parents[2] / "deploy/alerts/nodeward.yaml"
HOUR = 3600


def story(metric, *replicas, fires=None, **labels):
    """`fires` is an alert's name, and for how many of the 70 minutes."""
    series = [
        (f"nodeward_{metric}", {"instance": number, **labels}, values)
        for number, values in enumerate(replicas)
    ]
    alerts = [({"alertname": f"Nodeward{fires[0]}", **labels}, fires[1])] if fires else []
    return Story(series, alerts, by="alertname, pool, phase, reason")


def idle(phase, seconds, **more):
    return story("incident_idle_seconds", seconds, pool="gpu", phase=phase, **more)


STUCK = ("IncidentStuck", 55)
STORIES = {
    "a trip is one alert for two replicas": story(
        "breaker_tripped", "0*5 1*10 0", "0*5 1*10 0", pool="gpu", fires=("BreakerTripped", 10)
    ),
    "no trip": story("breaker_tripped", "0", pool="gpu"),
    "a person is needed": story("incidents", "1", pool="gpu", phase="needs-person", fires=STUCK),
    "a person comes soon": story("incidents", "1*10 0", pool="gpu", phase="needs-person"),
    "nobody approves": story(
        "incidents", "1", pool="gpu", phase="awaiting-approval", fires=("AwaitingApproval", 55)
    ),
    "an approval comes soon": story("incidents", "1*10 0", pool="gpu", phase="awaiting-approval"),
    "hardware work is needed": story(
        "incidents", "2", "2", pool="gpu", phase="awaiting-repair", fires=("AwaitingRepair", 55)
    ),
    "many drains": story("incidents", "50", pool="gpu", phase="draining"),
    "a drain of three hours": idle("draining", 3 * HOUR, fires=STUCK),
    "a drain of one hour": idle("draining", HOUR),
    "two days in the queue": idle("queued", 48 * HOUR, fires=STUCK),
    "three hours in the queue": idle("queued", 3 * HOUR),
    "a month's wait for parts": idle("awaiting-repair", 720 * HOUR),
    "no worker": story("coordinator_up", "1*5 0*10 1", "1*5 -", fires=("NoWorker", 7)),
    "a stuck coordinator": story("coordinator_stuck", "0*5 1*10 0", fires=("CoordinatorStuck", 8)),
    "one decision fails": story("coordinator_stuck", "0*5 1*1 0"),
    "a worker restarts": story("coordinator_up", "1*5 0*2 1"),
    "one replica is cut off": story("coordinator_up", "0", "1"),
    "alerts stay unmatched": story("unmatched_alerts", "3", "3", fires=("UnmatchedAlerts", 55)),
    "no heartbeat": story("blind", "0*5 1*30 0", reason="NoHeartbeat", fires=("Blind", 20)),
    "Prometheus restarts": story("blind", "0*5 1*5 0", reason="PrometheusUnreachable"),
    "old rules": story("blind", "1", reason="RulesOutdated", fires=("RulesOutdated", 40)),
    "a new node is matched later": story("unmatched_alerts", "1*5 0"),
}


@pytest.fixture(scope="module")
def complaints(promtool, tmp_path_factory):
    rules = yaml.safe_load(FILE.read_text())
    return tell(promtool, tmp_path_factory.mktemp("own"), rules, STORIES)


@pytest.mark.parametrize("title", STORIES)
def test_story(complaints, title):
    assert not complaints[title]


def test_the_absence_of_every_replica_is_an_alert(promtool, tmp_path):
    """It has no cluster label, so no story can tell it."""
    firing = 'count(ALERTS{alertname="NodewardAbsent", alertstate="firing"}) or vector(0)'
    test = {
        "interval": "1m",
        "input_series": [{"series": "nodeward_coordinator_up", "values": "1+0x9 stale"}],
        "promql_expr_test": [
            {"expr": firing, "eval_time": at, "exp_samples": [{"labels": "{}", "value": count}]}
            for at, count in (("9m", 0), ("13m", 0), ("16m", 1))
        ],
    }
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(FILE)], "tests": [test]}))
    for arguments in (["check", "rules", FILE], ["test", "rules", tmp_path / "test.json"]):
        done = subprocess.run([promtool, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
