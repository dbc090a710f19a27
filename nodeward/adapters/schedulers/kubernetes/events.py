"""A step as a Kubernetes Event, which `kubectl describe node` shows."""

from datetime import UTC, datetime

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.model.audit import Action, Entry
from nodeward.model.nodes import Node
from nodeward.model.wording import listing, one_line
from nodeward.views.sentences import text

# A node has no namespace, and Kubernetes keeps the events of such objects here.
EVENTS = "/api/v1/namespaces/default/events"

_WARNINGS = (Action.CORDONED, Action.ESCALATED, Action.DRAIN_FORCED, Action.DENIED)


def event_of(entry: Entry, node: Node) -> Json:
    at = datetime.fromtimestamp(entry.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"generateName": f"{node.name[:200].rstrip('.-')}-nodeward-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid},
        "type": "Warning" if entry.action in _WARNINGS else "Normal",
        "reason": entry.action.title().replace("-", ""),
        "message": one_line(
            f"{listing(entry.faults)}: {text(entry.reason)}".removeprefix(": "), 1000
        ),
        "source": {"component": "nodeward"},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }
