"""Kubernetes Events, which `kubectl describe` shows: on a node, and on the jobs that leave it."""

import time
from datetime import UTC, datetime

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.model.audit import Action, Entry
from nodeward.model.nodes import Node
from nodeward.model.owners import Owner
from nodeward.model.wording import listing, one_line
from nodeward.views.sentences import text

# A node has no namespace, and Kubernetes keeps the events of such objects here.
EVENTS = "/api/v1/namespaces/default/events"

_WARNINGS = (Action.CORDONED, Action.ESCALATED, Action.DRAIN_FORCED, Action.DENIED)


def event_of(entry: Entry, node: Node) -> Json:
    message = f"{listing(entry.faults)}: {text(entry.reason)}".removeprefix(": ")
    return {
        "metadata": {"generateName": f"{node.name[:200].rstrip('.-')}-nodeward-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid},
        "type": "Warning" if entry.action in _WARNINGS else "Normal",
        **_body(entry.action.title().replace("-", ""), message, entry.at),
    }


def owner_event(namespace: str, about: Owner, key: str, reason: str, message: str) -> Json:
    """`key` is its name, so the server refuses a second one."""
    involved = {"apiVersion": about.api_version, "kind": about.kind, "name": about.name}
    return {
        "metadata": {"name": f"nodeward.{key}"},
        "involvedObject": {**involved, "uid": about.uid, "namespace": namespace},
        "type": "Warning",
        **_body(reason, message, time.time()),
    }


def _body(reason: str, message: str, when: float) -> Json:
    at = datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "reason": reason,
        "message": one_line(message, 1000),
        "source": {"component": "nodeward"},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }
