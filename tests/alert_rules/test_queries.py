"""The engine's own queries, as real Prometheus code evaluates them."""

import json
import subprocess

from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.alert_rules.heartbeat import fingerprint_of
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.models import Prometheus
from nodeward.model.nodes import Node

HOST = '{instance="10.0.0.1:9100"}'


async def ask(method, answer, *arguments):
    """The query that the method sends, and what it makes of the answer."""
    inventory, sent = Inventory(), []
    inventory.put("n", Node("n", "uid", addresses=("10.0.0.1",)))
    metrics = PrometheusMetrics(Prometheus(url="http://127.0.0.1:9"), inventory)

    async def query(text, _):
        sent.append(text)
        return answer

    metrics._query = query
    result = await getattr(metrics, method)(*arguments)
    return sent[0], result


def evaluate(promtool, folder, rules, series, query, samples):
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    check = {"expr": query, "eval_time": "2m", "exp_samples": samples}
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    (folder / "rules.json").write_text(json.dumps(rules))
    (folder / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
    subprocess.run([promtool, "test", "rules", "test.json"], cwd=folder, check=True)


async def test_a_boot_is_dated_by_the_uptime_whatever_the_nodes_clock_says(promtool, tmp_path):
    answer = [{"metric": {"instance": "10.0.0.1:9100"}, "value": [120, "30"]}]
    query, times = await ask("boot_times", answer)
    series = {f"node_time_seconds{HOST}": "_ _ 5090", f"node_boot_time_seconds{HOST}": "_ _ 5000"}
    evaluate(promtool, tmp_path, {"groups": []}, series, query, [{"labels": HOST, "value": 30}])
    assert times == {"n": 30}


async def test_the_loaded_rules_are_told_from_older_ones_and_from_none(promtool, tmp_path):
    query, loaded = await ask("loaded_rules", [{"metric": {"rules": "r1"}}, {"metric": {}}])
    assert loaded == ("older", "r1")
    rules, series = alert_rules(), {'DCGM_FI_DEV_GPU_TEMP{UUID="a"}': "40 40 40", "up": "1 1 1"}
    current = {"labels": f'{{rules="{fingerprint_of(rules)}"}}', "value": 1}
    evaluate(promtool, tmp_path, rules, series, query, [current])
    older = {"groups": rules["groups"][:-1]}
    evaluate(promtool, tmp_path, older, series, query, [{"labels": "{}", "value": 1}])
    evaluate(promtool, tmp_path, {"groups": []}, series, query, [])


def test_each_cluster_that_one_prometheus_scrapes_has_its_own_heartbeat(promtool, tmp_path):
    series = {'up{cluster="a"}': "1 1 1", 'up{cluster="b"}': "0 0 0"}
    each = [{"labels": f'{{cluster="{name}"}}', "value": 1} for name in "ab"]
    query = 'count by (cluster) (ALERTS{alertname="NodewardHeartbeat", alertstate="firing"})'
    evaluate(promtool, tmp_path, alert_rules(), series, query, each)
    evaluate(promtool, tmp_path, alert_rules(), {"other": "1 1 1"}, query, [])


async def test_only_interrupts_are_narrowed_by_their_type():
    for metric, is_narrowed in (("node_interrupts_total", True), ("node_md_disks", False)):
        query, _ = await ask("host_series", [], "n", [metric], 0, 60, {"type": "MCE"})
        assert ("type=~" in query) is is_narrowed
