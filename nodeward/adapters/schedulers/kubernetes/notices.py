"""Reads a cloud's notice of maintenance, as the cloud's own agent writes it on the Node."""

import re
from contextlib import suppress
from email.utils import parsedate_to_datetime

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.model.notices import Notice
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line

_AWS, _GKE = "aws-node-termination-handler/", "cloud.google.com/"
# These mark a node whose instance is deleted once it is stopped.
_AWS_GROUPS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    "karpenter.sh/nodepool",
)
# A Freeze lasts seconds, and a Preempt leaves 30 s, in which AKS drains the node itself.
_AZURE_KINDS = ("Redeploy", "Reboot", "Terminate")
_AZURE_TIME = re.compile(r"\w{3}, \d{1,2} \w{3} 2\d{3} \d\d:\d\d:\d\d GMT", re.ASCII)
_AZURE_ID = re.compile(r"EventId: ([0-9A-Fa-f-]{36})")


def read_notice(raw: Json) -> Notice | None:
    """None: no notice that calls for a drain. It never raises."""
    for read in (_aws, _gke, _aks):
        with suppress(AttributeError, KeyError, TypeError):
            if notice := read(raw):
                return notice
    return None


def _aws(raw: Json) -> Notice | None:
    """The Node Termination Handler gives neither the event's code nor its time."""
    labels, taints = _labels(raw), _taints(raw)
    if taints.keys() & {f"{_AWS}spot-itn", f"{_AWS}asg-lifecycle-termination"}:
        return None
    event = taints.get(f"{_AWS}scheduled-maintenance")
    # It removes its labels after a boot only if it has set `action`, so one alone may be old.
    if event is None and f"{_AWS}action" in labels:
        event = labels.get(f"{_AWS}event-id")
    if event is None:
        return None
    # A move to another host clears every kind of event. A reboot clears only one.
    remedy = Step.REPLACE if labels.keys() & _AWS_GROUPS else Step.POWER_CYCLE
    return Notice(one_line(event, 63) or "aws", "aws", "scheduled-maintenance", None, remedy)


def _gke(raw: Json) -> Notice | None:
    labels, taints = _labels(raw), _taints(raw)
    start = str(labels.get(f"{_GKE}scheduled-maintenance-time"))
    is_spot = "true" in (labels.get(f"{_GKE}gke-spot"), labels.get(f"{_GKE}gke-preemptible"))
    is_under_way = (
        labels.get(f"{_GKE}active-node-maintenance") == "ONGOING"
        or f"{_GKE}maintenance-window-started" in taints
        or (f"{_GKE}impending-node-termination" in taints and not is_spot)
    )
    deadline = float(start) if re.fullmatch(r"[1-9][0-9]{9}", start) else None
    # The time is no part of the ID, since an event can be moved.
    return Notice("gcp", "gcp", "host-maintenance", deadline) if deadline or is_under_way else None


def _aks(raw: Json) -> Notice | None:
    """A message reads `Redeploy Scheduled: Thu, 29 Oct 2026 14:34:26 GMT. ...`."""
    for condition in raw["status"]["conditions"]:
        name, message = condition.get("type"), str(condition.get("message"))[:1024]
        if condition.get("status") != "True" or not str(name).endswith("Scheduled"):
            continue
        # Older node images have a condition for each kind.
        kind = (
            message.partition(" ")[0]
            if name == "VMEventScheduled"
            else name.removesuffix("Scheduled")
        )
        # The agent starts a user's own restart at once, and nodeward's is one of those.
        if kind in _AZURE_KINDS and "requested by authorized user" not in message:
            event = _AZURE_ID.search(message)
            return Notice(event[1] if event else kind, "azure", kind, _azure_time(message))
    return None


def _azure_time(message: str) -> float | None:
    with suppress(ValueError):
        if found := _AZURE_TIME.search(message):
            return parsedate_to_datetime(found[0]).timestamp()
    return None


def _labels(raw: Json) -> Json:
    return raw["metadata"].get("labels") or {}


def _taints(raw: Json) -> Json:
    return {one["key"]: one.get("value", "") for one in raw.get("spec", {}).get("taints") or ()}
