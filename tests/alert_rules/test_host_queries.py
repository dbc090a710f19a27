"""The engine finds a node's series whichever label names it, and finds no other node's."""

from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.models import Prometheus
from nodeward.model.nodes import Node
from tests.alert_rules.test_queries import evaluate

OURS = [
    'node="n"',
    'instance="10.0.0.1:9100"',
    'instance="N.example.com:9633"',
    'instance="[fd::1]:9"',
]
OTHERS = [
    'instance="10.0.0.11:9100"',
    'instance="10.0.0.1:9290",node="m"',
    'node="n",cluster="far"',
    'node="n",type="LOC"',
]


def metrics_that_answer(answer, sent):
    inventory = Inventory()
    inventory.put("n", Node("n", "uid", addresses=("10.0.0.1", "fd::1")))
    metrics = PrometheusMetrics(Prometheus(url="http://127.0.0.1:9"), inventory, "near")

    async def query(text, _):
        sent.append(text)
        return answer

    metrics._query = query
    return metrics


async def test_the_series_of_each_exporter(promtool, tmp_path):
    sent = []
    name = "node_interrupts_total"
    await metrics_that_answer([], sent).host_series("n", [name], 0, 90, {"type": "|MCE"})
    query = " or ".join(f"max_over_time({one})" for one in sent)
    series = {f"{name}{{{labels}}}": "1 1 1" for labels in OURS + OTHERS}
    found = [{"labels": f"{{{labels}}}", "value": 1} for labels in OURS]
    evaluate(promtool, tmp_path, {"groups": []}, series, query, found)


async def test_the_result_of_a_policys_expr():
    results = [{"instance": "10.0.0.1:9100"}, {"node": "m"}, {"node": "n", "cluster": "far"}]
    asked = (metrics_that_answer([{"metric": labels}], []) for labels in results)
    assert [await metrics.has_result("n", "x", 0) for metrics in asked] == [True, False, False]
