"""Picks the heartbeats out of a webhook, and says which of them are worth storing."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodeward.config.models import Cluster
from nodeward.model.wording import one_line
from nodeward.policies.matching.heartbeat import FINGERPRINT, HEARTBEAT, STORE_EVERY, Heartbeat
from nodeward.server.alertmanager import Incoming


def is_heartbeat(incoming: Incoming) -> bool:
    return incoming.labels.get("alertname") == HEARTBEAT


class Heartbeats:
    def __init__(self, clusters: Sequence[Cluster]) -> None:
        self._clusters = clusters
        # By cluster: the last one that this receiver has stored.
        self.stored: dict[str, Heartbeat] = {}

    def hear(self, incoming: Incoming, heard: dict[str, Incoming]) -> None:
        """Keep the newest for each cluster: that of replaced rules fires a few minutes longer."""
        if not incoming.firing or incoming.blind:
            return
        named = incoming.labels.get("cluster", "")
        for cluster in self._clusters:
            # Among several clusters, one with no label could come from any one's Prometheus.
            if named == cluster.label_value or (not named and len(self._clusters) == 1):
                known = heard.get(cluster.name, incoming)
                heard[cluster.name] = max(known, incoming, key=lambda one: one.since)

    def due(self, heard: dict[str, Incoming], route: str) -> Iterator[tuple[str, Heartbeat]]:
        for cluster, incoming in heard.items():
            fingerprint = one_line(incoming.labels.get(FINGERPRINT, ""), 20)
            new = Heartbeat(time.time(), fingerprint, has_own_route=HEARTBEAT in route)
            last = self.stored.get(cluster)
            if not last or replace(last, at=new.at) != new or abs(new.at - last.at) > STORE_EVERY:
                yield cluster, new
