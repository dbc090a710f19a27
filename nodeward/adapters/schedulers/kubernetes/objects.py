"""Kubernetes objects, cut down to what the engine uses."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from pydantic import TypeAdapter

from nodeward.adapters.schedulers.kubernetes import devices, gpu_operator, lifecycle, notices
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.adapters.schedulers.unreadable import (
    as_addresses,
    as_labels,
    as_name,
    blocked,
    check_gpus,
    explain,
    in_range,
    read_mark,
)
from nodeward.config.models import Kubernetes
from nodeward.faults.amd import is_uncounted_amd
from nodeward.faults.conditions import MOST_TEXT, may_show_fault
from nodeward.model.nodes import (
    Gpus,
    Hold,
    Machine,
    Node,
    NodeCondition,
    RebootIntent,
    StandDown,
    shared,
)
from nodeward.model.wording import one_line

HOLD = "nodeward.dev/hold"
REBOOT = "nodeward.dev/reboot"
RELEASED_AT = "nodeward.dev/released-at"
KEEP_CORDONED = "nodeward.dev/keep-cordoned"
IGNORE = "nodeward.dev/ignore"
BMC = "nodeward.dev/bmc"
REBOOT_POD = "nodeward.dev/reboot-pod"
TASK_POD = "nodeward.dev/chore"
STAND_DOWN = "nodeward.dev/stand-down"
CHECKED = "checks.nodeward.dev/"
SWITCH = "nodeward-pause"

# To an autoscaler, a drained node looks like one that nobody needs.
AUTOSCALER_MARKS = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)
_SHARED_MARKS = (*AUTOSCALER_MARKS, gpu_operator.WAS_CORDONED)
_MOST_CONDITIONS, _LONGEST_RESULT = 100, 8000

_MARKS: dict[str, tuple[str, TypeAdapter[Any]]] = {
    HOLD: ("hold", TypeAdapter(Hold)),
    REBOOT: ("reboot_intent", TypeAdapter(RebootIntent)),
    STAND_DOWN: ("stand_down", TypeAdapter(StandDown)),
}


def read_node(raw: Json, settings: Kubernetes, before: Node | None, dra: int = 0) -> Node:
    """`dra` is how many GPUs its ResourceSlices offer.

    A part that cannot be read keeps its last value and blocks the node. The other parts are read.
    """
    meta = raw["metadata"]
    same = before if before and before.uid == meta["uid"] else None
    parts: dict[str, Callable[[], Json]] = {
        "metadata": partial(_metadata, raw),
        "status": partial(_status, raw),
        "conditions": partial(_conditions, raw),
        "lifecycle": partial(_lifecycle, raw, same),
        "devices": partial(_devices, raw, settings, same, dra),
        **{f"annotation {key}": partial(_mark, raw, key) for key in _MARKS},
    }
    values, problem = {"revision": meta["resourceVersion"]}, ""
    for part, read in parts.items():
        try:
            values |= read()
        except Exception as error:  # noqa: BLE001 - one node must not stop the watch
            problem = problem or explain(part, error)
    return blocked(replace(same or Node(meta["name"], meta["uid"], ready=False), **values), problem)


def _metadata(raw: Json) -> Json:
    annotations = raw["metadata"].get("annotations", {})
    return {
        "labels": as_labels(raw["metadata"].get("labels", {})),
        "cordoned": bool(raw.get("spec", {}).get("unschedulable")),
        "keep_cordoned": annotations.get(KEEP_CORDONED, "false").lower() != "false",
        "opted_out": annotations.get(IGNORE, "false").lower() != "false",
        "busy": _busy(raw),
        "unreadable": False,
        "shared_marks": {
            key: as_name(annotations[key]) for key in _SHARED_MARKS if key in annotations
        },
        "released_at": _time_or_unknown(annotations.get(RELEASED_AT)),
        "created_at": _time_or_unknown(raw["metadata"].get("creationTimestamp")),
        "checks": {
            key.removeprefix(CHECKED): text[:_LONGEST_RESULT]
            for key, text in annotations.items()
            if key.startswith(CHECKED)
        },
        "taints": tuple(raw.get("spec", {}).get("taints", ())),
    }


def _time_or_unknown(text: str | None) -> float:
    """For a time that nothing depends on. A damaged one must not hide the node's faults."""
    try:
        return in_range(time_of(text))
    except ValueError:
        return 0.0


def _status(raw: Json) -> Json:
    status = raw.get("status", {})
    return {
        "addresses": as_addresses(address["address"] for address in status.get("addresses", [])),
        "boot_id": as_name(status.get("nodeInfo", {}).get("bootID", "")),
        "ready": _ready(raw).get("status") == "True",
        "machine": _machine(raw),
    }


def _ready(raw: Json) -> Json:
    return next(
        (c for c in raw.get("status", {}).get("conditions", []) if c["type"] == "Ready"), {}
    )


def _conditions(raw: Json) -> Json:
    ready, listed = _ready(raw), raw.get("status", {}).get("conditions", [])
    wanted = (one for one in listed if one is ready or may_show_fault(one["type"]))
    return {
        "ready_since": _time_or_unknown(ready.get("lastTransitionTime")),
        "conditions": tuple(map(_condition, islice(wanted, _MOST_CONDITIONS))),
    }


def _lifecycle(raw: Json, before: Node | None) -> Json:
    ready = _ready(raw)
    changed_at = _time_or_unknown(ready.get("lastTransitionTime"))
    age = changed_at - _time_or_unknown(raw["metadata"].get("creationTimestamp"))
    is_new = before.joining if before else lifecycle.has_never_been_ready(ready, age)
    return {
        "joining": is_new and ready.get("status") != "True",
        "coming_or_going": lifecycle.is_coming_or_going(raw),
        "shutting_down": lifecycle.is_shutting_down(ready),
        "notice": notices.read_notice(raw),
    }


def _devices(raw: Json, settings: Kubernetes, before: Node | None, dra: int) -> Json:
    meta, status = raw["metadata"], raw.get("status", {})
    labels, hami = meta.get("labels", {}), meta.get("annotations", {}).get(devices.HAMI, "")
    rooms = status.get("allocatable", {}), status.get("capacity", {})
    usable, fitted = (devices.counts(room, settings.gpu_resources) for room in rooms)
    usable |= {devices.DRA: dra} if dra else {}
    rdma = [devices.counts(room, settings.rdma_resources) for room in rooms]
    shape, had = devices.recall(labels, before, time.time())
    promising = {} if is_uncounted_amd(labels, settings.gpu_resources) else labels
    whole = devices.whole(promising, [usable, fitted], had, hami)
    check_gpus(Gpus(usable, 0, rdma[0]))
    # A plugin that has stopped looks the same at first. After 5 minutes, its capacity is 0 too.
    unhealthy = any(count < fitted.get(name, 0) for name, count in usable.items())
    whole = replace(whole, rdma=devices.most(*rdma, had.rdma), some_unhealthy=unhealthy)
    return {
        "usable_gpus": usable,
        "usable_rdma": rdma[0],
        "whole_gpus": shared(check_gpus(whole)),
        "shape": shape,
    }


def _mark(raw: Json, key: str) -> Json:
    (field, kind), text = _MARKS[key], raw["metadata"].get("annotations", {}).get(key)
    return {field: read_mark(kind, text) if text else None}


def with_dra(node: Node, dra: int) -> Node:
    usable = {**node.usable_gpus, devices.DRA: dra}
    return replace(
        node, usable_gpus=usable, whole_gpus=devices.whole(node.labels, [usable], node.whole_gpus)
    )


def unshielded(node: Node) -> Json:
    """The autoscalers' annotations as they were before the hold."""
    before = node.hold.restore if node.hold else {}
    # Do not restore an annotation that somebody has changed since.
    return {key: old for key, old in before.items() if node.shared_marks.get(key) == "true"}


def time_of(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def controller_of(raw: Json) -> Json:
    return next((o for o in raw["metadata"].get("ownerReferences", []) if o.get("controller")), {})


def read_switch(raw: Json) -> str:
    data, namespace = raw.get("data") or {}, raw["metadata"]["namespace"]
    why = f" ({one_line(data['reason'], 200)})" if data.get("reason") else ""
    return (
        f"nodeward is paused by the ConfigMap {SWITCH}{why}. To resume, run `kubectl -n "
        f"{namespace} delete configmap {SWITCH}`."
    )


def _condition(raw: Json) -> NodeCondition:
    return NodeCondition(
        as_name(raw["type"]),
        as_name(raw.get("status", "")),
        raw.get("reason", "")[:MOST_TEXT],
        raw.get("message", "")[:MOST_TEXT],
        _time_or_unknown(raw.get("lastTransitionTime")),
        _time_or_unknown(raw.get("lastHeartbeatTime")),
    )


def _busy(raw: Json) -> str:
    meta = raw["metadata"]
    if upgrade := gpu_operator.upgrade_under_way(meta.get("labels", {})):
        return upgrade
    return "The node is being deleted." if "deletionTimestamp" in meta else ""


def _machine(raw: Json) -> Machine:
    meta, addresses = raw["metadata"], raw.get("status", {}).get("addresses", [])
    owners = meta.get("ownerReferences", [])
    return Machine(
        address=as_name(next((a["address"] for a in addresses if a["type"] == "InternalIP"), "")),
        bmc=as_name(meta.get("annotations", {}).get(BMC, "").strip()),
        provider_id=as_name(raw.get("spec", {}).get("providerID", "")),
        claim=as_name(next((o["name"] for o in owners if o["kind"] == "NodeClaim"), "")),
        system_uuid=as_name(raw.get("status", {}).get("nodeInfo", {}).get("systemUUID", "")[:64]),
    )
