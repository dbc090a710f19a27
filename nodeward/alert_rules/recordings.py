"""The recording rules, which keep the last known state of each GPU and node.

Each rule reads its own last result, so none needs a long range query. Prometheus
runs a group's rules in order: a series that is recorded further down still has its last value.
"""

from nodeward.alert_rules.promql import NODE, any_name, either, with_host
from nodeward.faults import amd
from nodeward.faults.gpus import LANES, TEMPERATURE, WIDEST, XID, XID_COUNTS
from nodeward.faults.thresholds import Thresholds
from nodeward.model.fields import MINUTE

# Dropping every other label keeps one alert per GPU while pods and MIG instances come and go.
GPU = f"{NODE}, UUID, uuid, gpu, pci_bus_id, modelName"
# What a series has in common with the `up` of its exporter.
TARGET = "job, instance"

# With an `xid` label, the GPU's reading for that code. Without, the time of the GPU's last report.
NOW = "nodeward:gpu:now"
# The GPUs that are in it for the first time, and those that it now lacks.
_ARRIVED, _LEFT = "nodeward:gpu:arrived", "nodeward:gpu:left"
# The latter with their codes, which must not be new when the GPU reports again.
_SILENT = "nodeward:gpu:silent"
# What it held an hour or a day ago, for a GPU that an outage has made Prometheus forget.
_RECALLED = "nodeward:gpu:recalled"
XID_SEEN_AT = "nodeward:gpu_xid:seen_at"
GPUS, EXPECTED = "nodeward:node_gpus:reporting", "nodeward:node_gpus:expected"
SHORT_SINCE, SILENT_FOR = "nodeward:node_gpus:short_since", "nodeward:node_gpus:silent_seconds"
SHORT = f"{GPUS} < {EXPECTED}"
# For each node's exporter, the time from which it should have readings, if it answers.
DUE_AT = "nodeward:exporter:due_at"
# How many GPUs each exporter reads on each node.
WORKING = "nodeward:exporter:gpus"

_XID_FIRES_FOR = 10 * MINUTE
# After a boot or a driver upgrade, an exporter may answer before the driver does.
DRIVER_LOADS_WITHIN = 30 * MINUTE
_GPUS, _CODES = '{xid=""}', '{xid!=""}'
_HAS_TEMPERATURE = '{source="temperature"}'


def gpu_recordings(thresholds: Thresholds) -> dict[str, str]:
    long_ago = f"time() - {thresholds.forget_after:.0f}"
    accepted = thresholds.accept_loss_after
    unless_accepted = f"\n  unless {SHORT_SINCE} < time() - {accepted:.0f}" if accepted else ""
    postponed = f"{DUE_AT} * 0 + time() + {DRIVER_LOADS_WITHIN:.0f}"
    remembered = _earlier(any_name((NOW, _SILENT)), "UUID")
    was_there, was_silent = (f"{series}{_GPUS} offset 1ms" for series in (NOW, _SILENT))
    known = f"{was_silent} > {long_ago} or on (UUID) {was_there}"
    last_heard = f'max by ({NODE}) ({_LEFT} or {NOW}{{source="gauge", xid=""}})'
    return {
        NOW: _snapshot(),
        _ARRIVED: f"{NOW} unless on (UUID) {was_there} unless on (UUID) {was_silent}",
        _LEFT: f"({known})\nunless on (UUID) {NOW}{_GPUS}",
        _SILENT: either(_LEFT, f"({NOW}{_CODES} or {_before(_CODES)}) and on (UUID) {_LEFT}"),
        _RECALLED: f"max without () (({remembered}) and on (UUID) {_ARRIVED}{_GPUS})",
        XID_SEEN_AT: _new_xids(),
        WORKING: _count(),
        GPUS: f"max by ({NODE}) ({WORKING})",
        SILENT_FOR: f"{with_host(f'time() - {last_heard}')}\nunless on (host) {with_host(GPUS)}",
        DUE_AT: either(
            f"{WORKING} * 0 + time() and on ({TARGET}) up",
            f"({DUE_AT} and on ({TARGET}) up == 1 or {postponed})\n  and on ({NODE}) {SILENT_FOR}",
        ),
        # If none of its GPUs is known, another machine has taken the name, and may have fewer.
        EXPECTED: either(
            f"({EXPECTED} or {_earlier(EXPECTED, NODE)}) > {GPUS}\n"
            f"  unless count by ({NODE}) ({_strangers(_HAS_TEMPERATURE)}) >= {GPUS}"
            f"{unless_accepted}",
            GPUS,
            f"{EXPECTED} and on ({NODE}) {SILENT_FOR}",
        ),
        SHORT_SINCE: either(f"{SHORT_SINCE} and ({SHORT})", f"({SHORT}) * 0 + time()"),
    }


def recent_xids(matcher: str = "") -> str:
    # After a longer outage Alertmanager has ended the alert, and would take it for a new one.
    series = f"{XID_SEEN_AT}{{{matcher}}}" if matcher else XID_SEEN_AT
    return f"last_over_time({series}[2m]) > time() - {_XID_FIRES_FOR:.0f}"


def with_amds_labels(expression: str) -> str:
    """Gives the series of AMD's exporter the labels that name a GPU."""
    for ours, theirs in (("gpu", "gpu_id"), ("modelName", "card_model")):
        expression = f'label_replace({expression}, "{ours}", "$1", "{theirs}", "(.+)")'
    return expression


def whole_card() -> str:
    return f'{amd.PARTITION}=~"{"|".join(amd.WHOLE_CARD)}"'


def widest_link() -> str:
    """It is kept while the GPU is silent, since lanes are most often lost in a boot."""
    slot = f"gpu, {NODE}"
    kept = f"({WIDEST} or on ({slot}) {_earlier(WIDEST, slot)})"
    kept += f" and on ({slot}) ({NOW}{_GPUS} or {_LEFT} or {LANES})"
    # With a label of its own, `or` keeps it beside the reading.
    kept = f'label_replace({kept}, "kept", "yes", "", "")'
    return f"max by ({GPU}) ({either(f'{LANES} <= 16', kept)})"


def _before(matchers: str) -> str:
    """What the last evaluation knew. The offset steps back over this one's sample."""
    return f"({NOW}{matchers} offset 1ms or {_SILENT}{matchers} offset 1ms)"


def _earlier(series: str, each: str) -> str:
    """A rule loses its last result when Prometheus is down for over 5 minutes."""
    return f"{series} offset 1h or on ({each}) {series} offset 1d"


def _strangers(matchers: str = "") -> str:
    return f"{_ARRIVED}{matchers} unless on (UUID) {_RECALLED}{_GPUS}"


def _snapshot() -> str:
    """One query, since a scrape that landed between two would make an old code look absent."""
    by, gauge = f"by ({GPU}, {TARGET})", any_name(XID)
    nvidias = any_name(name for name in TEMPERATURE if name not in amd.TEMPERATURE)
    # AMD's UUID label is optional, and its indexes shift when a card is lost.
    cards = f"group by ({NODE}, {TARGET}, gpu_id, card_model, serial_number)"
    amds = with_amds_labels(f"{cards} ({any_name(amd.TEMPERATURE, whole_card())})")
    amds = f'label_join({amds}, "UUID", "/", "hostname", "serial_number")'
    # Newer exporters repeat the value in this label, so the healthy GPUs need not be read.
    has_code = any_name(XID, 'err_code!="0"')
    parts = [
        *(("temperature", f"group {by} ({heat}) * time()") for heat in (nvidias, amds)),
        ("gauge", f"group {by} ({gauge}) * time()"),
        ("gauge", f'count_values {by} ("xid", {has_code} > 0) ^ 0'),
        *((name, f'max by ({GPU}, {TARGET}, xid) ({name}{{xid!=""}} > 0)') for name in XID_COUNTS),
    ]
    of_nvidia, of_amd, by_gauge, *codes = (
        f'label_replace({part}, "source", "{source}", "", "")' for source, part in parts
    )
    reporting = f"({of_amd}\nor {of_nvidia}\nor ignoring (source) {by_gauge})"
    everything = either(*codes, reporting)
    return f'label_replace(\n{everything},\n"UUID", "$1", "uuid", "(.+)")'


def _new_xids() -> str:
    """A code is new if its reading rose on a known GPU. GPUs are identified by UUID alone."""
    code = "UUID, source, xid"
    shown = NOW + _CODES
    before = f"max by ({code}) ({_before(_CODES)} or {_RECALLED}{_CODES})"
    had_its_alert = f"last_over_time({XID_SEEN_AT}[1d]) and on (UUID) {_RECALLED}"
    return either(
        f"group by ({GPU}, xid) (\n"
        f"  {shown}\n"
        f"  unless {shown} <= on ({code}) group_left () {before}\n"
        # The vector has no UUID, and so matches a GPU that has none.
        f"  unless on (UUID) ({_strangers()} or vector(0))\n"
        f"  unless on (UUID, xid) ({had_its_alert})\n"
        ") * time()",
        recent_xids(),
    )


def _count() -> str:
    """Counts slots, since the old and new UUIDs of a swapped GPU may overlap in time.

    They are counted per exporter, so that a label which only some GPUs have cannot split a node.
    """
    exporter, working = "instance, Hostname, hostname", NOW + _HAS_TEMPERATURE
    return (
        f"group by ({NODE}, {TARGET}) ({working})\n"
        f"* on ({exporter}) group_left ()\n"
        f"count by ({exporter}) (group by ({exporter}, gpu) ({working}))"
    )
