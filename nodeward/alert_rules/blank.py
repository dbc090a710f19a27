"""Tells GPUs that have stopped answering from an exporter that has stopped reading them."""

from nodeward.alert_rules.promql import NODE, any_name, either, with_host
from nodeward.alert_rules.recordings import (
    DRIVER_LOADS_WITHIN,
    DUE_AT,
    GPUS,
    SILENT_FOR,
    TARGET,
    WORKING,
    XID_SEEN_AT,
)
from nodeward.faults.gpus import NEVER_BLANK, SIGNS_OF_LIFE
from nodeward.faults.xids import XIDS
from nodeward.model.fields import MINUTE

_BLANK, _TOGETHER = "nodeward:node_gpus:blank", "nodeward:node_gpus:blank_together"
# DCGM runs, and still lists the node's GPUs.
_LISTED = "nodeward:node_gpus:blank_but_listed"
# One GPU, and one of its eleven health series, is enough to tell that.
_ONE_GPU, _ONE_WATCH = 'gpu="0"', 'health_watch=~"|DRIVER"'
_ENGINE_IS_DOWN = either(
    'node_systemd_unit_state{name=~"(nvidia-)?dcgm.service", state="failed"} == 1',
    'kube_pod_info{pod=~"nvidia-dcgm-[a-z0-9]{5}"} and on (cluster, namespace, pod)'
    ' kube_pod_container_status_ready{container="nvidia-dcgm-ctr"} == 0',
)
# An Xid explains readings that stop this soon after it.
_XID_EXPLAINS_FOR = 10 * MINUTE


def blank_recordings() -> dict[str, str]:
    answers = f"{DUE_AT} unless on ({TARGET}) {WORKING} and on ({TARGET}) up == 1"
    blank, reporting = f"count by (cluster) ({_BLANK})", f"count by (cluster) ({GPUS})"
    return {
        # One target may serve many nodes, and an exporter's new pod is a new target.
        _LISTED: f"{SILENT_FOR} and on ({NODE}) {any_name(NEVER_BLANK, _ONE_GPU, _ONE_WATCH)}",
        _BLANK: either(_LISTED, f"{SILENT_FOR} and on ({NODE}) ({answers})"),
        # GPUs fail on one node at a time. Three nodes, or both of two, share a broken exporter.
        # A node stays in this set until it has readings, so the last to be put right is safe too.
        _TOGETHER: either(
            f"{_BLANK} and on (cluster) ({blank} > 2 or {blank} == 2 unless {reporting})",
            f"{SILENT_FOR} and {_TOGETHER}",
        ),
    }


def unresponsive() -> str:
    """The exporter answers with no reading of the node's GPUs, and something else blames them."""
    engine_is_down = f"{SILENT_FOR} and on (cluster, host) {with_host(_ENGINE_IS_DOWN, 'instance')}"
    return (
        f"group by ({NODE}) (\n"
        f"  {_BLANK} and on ({NODE}) {DUE_AT} < time()\n"
        f"  or {_LISTED} > {DRIVER_LOADS_WITHIN:.0f}\n"
        ")\n"
        f"and on ({NODE}) ({_blamed()})\n"
        f"unless on ({NODE}) ({_TOGETHER} or {engine_is_down})\n"
        # Then it is only the temperature that somebody has left out.
        f"unless on ({NODE}) {any_name(SIGNS_OF_LIFE, _ONE_GPU)}"
    )


def _blamed() -> str:
    """A broken exporter looks just like a hung GPU, so the driver or the plugin must say which."""
    codes = "|".join(str(code) for code, xid in XIDS.items() if xid.fault)
    last_xid = f'max by ({NODE}) (last_over_time({XID_SEEN_AT}{{xid=~"{codes}"}}[1d]))'
    # A plugin that has stopped loses its capacity too, within the alert's wait.
    gpus = '{resource=~"(nvidia|amd)_com_(gpu|mig|.*_nps).*"}'
    unhealthy = f"kube_node_status_allocatable{gpus} < kube_node_status_capacity{gpus}"
    return either(
        f"{SILENT_FOR} + {_XID_EXPLAINS_FOR:.0f} > on ({NODE}) group_left () time() - {last_xid}",
        f"{SILENT_FOR} and on (cluster, host) {with_host(unhealthy)}",
    )
