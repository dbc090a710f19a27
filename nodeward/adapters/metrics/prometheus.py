"""A node's readings from Prometheus."""

import asyncio
import json
import math
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

from prometheus_api_client.exceptions import PrometheusApiClientException

from nodeward.adapters.http import why_unreachable
from nodeward.adapters.metrics.connection import TIMEOUT, connect
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.alert_rules.recordings import NOW
from nodeward.config.models import Prometheus
from nodeward.errors import ServiceError
from nodeward.faults.gpus import TEMPERATURE
from nodeward.faults.hosts import INTERRUPTS
from nodeward.faults.samples import Series
from nodeward.model.wording import one_line
from nodeward.policies.matching.heartbeat import FINGERPRINT, HEARTBEAT, OLDER_RELEASE


class PrometheusMetrics:
    def __init__(self, settings: Prometheus, inventory: Inventory, cluster: str = "") -> None:
        """`cluster` is that label's value. Other clusters may have nodes of the same names."""
        # Queries that hang must not take the threads in which decisions are made.
        self._threads = ThreadPoolExecutor(8, "prometheus")
        self._node_labels, self._inventory = settings.node_labels, inventory
        self._labels, self._cluster = [*dict.fromkeys([*self._node_labels, "instance"])], cluster
        self._in_cluster = f",cluster=~{_text(_literal(cluster) + '|')}" if cluster else ""
        self._client = connect(settings)

    async def series(
        self, node: str, metrics: Sequence[str], start: float, end: float
    ) -> list[Series]:
        for label in self._labels:
            if found := await self._series_by(label, node, _named(metrics), start, end):
                return [_series(raw) for raw in found]
        return []

    async def host_series(
        self, node: str, metrics: Sequence[str], start: float, end: float, where: Mapping[str, str]
    ) -> list[Series]:
        # Any other series may have a label of that name from its target.
        narrow = "".join(f",{k}=~{_text(v)}" for k, v in where.items())
        selectors = [_named([INTERRUPTS]) + narrow] * (INTERRUPTS in metrics)
        if others := [metric for metric in metrics if metric != INTERRUPTS]:
            selectors.append(_named(others))
        found = {}
        for wanted, label in product(selectors, self._labels):
            for raw in await self._series_by(label, node, wanted, start, end):
                found[frozenset(raw["metric"].items())] = _series(raw)
        return [*found.values()]

    async def has_result(self, node: str, expr: str, at: float) -> bool:
        for raw in await self._query(expr, {"time": at}):
            labels = raw["metric"]
            is_ours = not self._cluster or labels.get("cluster", "") in ("", self._cluster)
            if is_ours and self._node_of(labels) == node:
                return True
        return False

    async def _series_by(
        self, label: str, node: str, wanted: str, start: float, end: float
    ) -> list[dict[str, Any]]:
        # Exporters add or drop the domain, and change the case. The inventory maps names to nodes.
        pattern = f"(?i){_literal(node.partition('.')[0])}" + r"(\..*)?"
        exporters = self._inventory.exporters.values()
        pattern += "".join(f"|{_literal(pod.name)}" for pod in exporters if pod.node == node)
        if label == "instance":
            known = self._inventory.nodes.get(node)
            for address in known.addresses if known else ():
                pattern += rf"|\[?{_literal(address)}\]?"
            pattern = f"({pattern})(:[0-9]+)?"
            # An exporter on this node may report on another, which its other labels then name.
            wanted += "".join(f',{other}=""' for other in self._labels[: self._labels.index(label)])
        # A range gives each sample's own time. An instant query would date an old one "now".
        query = f"{{{wanted},{label}=~{_text(pattern)}{self._in_cluster}}}"
        query += f"[{math.ceil(end - start)}s]"
        found, names = await self._query(query, {"time": end}), self._inventory.names
        return [raw for raw in found if names.find([raw["metric"].get(label, "")])[0] == node]

    def _node_of(self, labels: Mapping[str, str]) -> str:
        return self._inventory.names.find([*filter(None, map(labels.get, self._labels))])[0]

    async def firing(self) -> list[tuple[dict[str, str], float]]:
        firing = f'ALERTS{{alertstate="firing"{self._in_cluster}}}'
        found = await self._query(f"ALERTS_FOR_STATE and ignoring (alertstate) {firing}", {})
        return [(raw["metric"], float(raw["value"][1])) for raw in found]

    async def boot_times(self) -> dict[str, float]:
        # The scrape's time less the uptime, since the node's own clock may be wrong.
        clock = f'node_time_seconds{{instance!=""{self._in_cluster}}}'
        found = await self._query(f"timestamp({clock}) - ({clock} - node_boot_time_seconds)", {})
        times = {}
        for raw in found:
            node, at = self._node_of(raw["metric"]), float(raw["value"][1])
            if node and math.isfinite(at):
                times[node] = at
        return times

    async def loaded_rules(self) -> tuple[str, ...]:
        heartbeat = f'ALERTS{{alertname="{HEARTBEAT}"{self._in_cluster}}}'
        older = f'{{__name__="{NOW}"{self._in_cluster}}}'
        found = await self._query(f"group by ({FINGERPRINT}) ({heartbeat} or on () {older})", {})
        return tuple(sorted(raw["metric"].get(FINGERPRINT, OLDER_RELEASE) for raw in found))

    async def check(self) -> list[str]:
        labels = ", ".join(self._node_labels)
        each = ", ".join(self._labels)
        found = await self._query(f"count by ({each}) ({{{_named(TEMPERATURE)}}})", {})
        if not found:
            return [
                "it has no GPU temperature, so no node could pass verification. Scrape your "
                "GPUs' exporter: NVIDIA's dcgm-exporter, or AMD's device-metrics-exporter"
            ]
        named = (raw["metric"] for raw in found)
        if not any(one.keys() & {*self._node_labels} or self._node_of(one) for one in named):
            return [f"its GPU series have none of the labels {labels}. Set prometheus.nodeLabels"]
        return []

    async def ping(self) -> None:
        await self._query("vector(1)", {})

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    async def _query(self, query: str, params: dict[str, Any]) -> list[dict[str, Any]]:
        try:
            # The client's own limit is on each read, so a slow reply never times out.
            async with asyncio.timeout(TIMEOUT):
                asked = self._threads.submit(self._client.custom_query, query, params)
                return list(await asyncio.wrap_future(asked))
        except PrometheusApiClientException as error:
            raise ServiceError(f"Prometheus refused: {one_line(str(error), 200)}") from None
        except (ValueError, KeyError, TypeError):
            raise ServiceError("prometheus.url answers, but it is not a Prometheus API") from None
        except OSError as error:
            # That covers the client's errors, the timeout, and a caFile that has gone.
            raise ServiceError(f"Prometheus does not answer: {why_unreachable(error)}") from None


def _named(metrics: Sequence[str]) -> str:
    return f"__name__=~{_text('|'.join(metrics))}"


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _literal(value: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value)


def _series(raw: dict[str, Any]) -> Series:
    labels = raw["metric"]
    gpu = next(filter(None, map(labels.get, ("UUID", "uuid", "gpu_uuid", "gpu", "gpu_id"))), "")
    samples = ((float(at), float(value)) for at, value in raw.get("values", []))
    finite = [(at, value) for at, value in samples if math.isfinite(value)]
    return Series(labels.get("__name__", ""), one_line(gpu, 64), finite, labels)
