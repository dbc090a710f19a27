"""The figures of a report as tables of text, for a terminal or a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodeward.model.wording import counted
from nodeward.reports.offenders import Offender
from nodeward.reports.totals import Figures
from nodeward.views.terms import fault_names

TOTALS = {
    "incidents": "Incidents",
    "cordoned": "Cordoned",
    "released": "Released",
    "still_open": "Still open at the end",
    "plugin_restarts": "Device plugin restarts",
    "gpu_resets": "GPU resets",
    "reboots": "Reboots",
    "power_cycles": "Power cycles",
    "replacements": "Replacements",
    "forced_drains": "Forced drains",
    "tickets": "Tickets for one node",
    "alarms": "Alarms",
    "approvals_asked": "Approvals asked",
    "breaker_trips": "Breaker trips",
    "peak_unavailable": "Peak nodes unavailable",
    "gpu_hours_lost": "GPU-hours lost",
    "hours_queued": "Node-hours queued",
    "hours_faulty_in_service": "Node-hours faulty and in service",
}
# Many installations never take these steps.
_ONLY_IF_ANY = ("plugin_restarts", "gpu_resets", "power_cycles", "replacements", "forced_drains")


@dataclass(frozen=True)
class Sheet:
    headings: list[str]
    rows: list[list[str]]


def totals(columns: Sequence[tuple[str, Figures]]) -> Sheet:
    rows = [
        [label, *(amount(getattr(figures, key)) for _, figures in columns)]
        for key, label in TOTALS.items()
        if key not in _ONLY_IF_ANY or any(getattr(figures, key) for _, figures in columns)
    ]
    return Sheet(["", *(name for name, _ in columns)], rows)


def groups(heading: str, each: Sequence[tuple[str, Figures]]) -> Sheet:
    keys = ("incidents", "reboots", "tickets", "gpu_hours_lost", "hours_faulty_in_service")
    rows = [
        [
            name,
            *(amount(getattr(figures, key)) for key in keys),
            amount(sum(work.gpu_hours_lost for work in figures.planned)),
        ]
        for name, figures in each
    ]
    names = ["Incidents", "Reboots", "Tickets", "GPU-hours lost", "Node-hours faulty in service"]
    return Sheet([heading, *names, "GPU-hours of planned work"], rows)


def queues(columns: Sequence[tuple[str, Figures]]) -> Sheet:
    each = [
        {
            q.limit: f"{span(q.hours)} for {counted(q.incidents, 'incident')}, "
            f"longest {span(q.longest_hours)}"
            for q in figures.queued
        }
        for _, figures in columns
    ]
    limits = dict.fromkeys(limit for cells in each for limit in cells)
    rows = [[limit, *(cells.get(limit, "-") for cells in each)] for limit in limits]
    return Sheet(["Time queued, by limit", *(name for name, _ in columns)], rows)


def repairs(figures: Figures) -> Sheet:
    rows = [
        [r.fault, str(r.incidents), str(r.released), span(r.median_hours), span(r.longest_hours)]
        for r in figures.repairs
    ]
    return Sheet(["Time to repair", "Incidents", "Released", "Median", "Longest"], rows)


def planned(figures: Figures) -> Sheet:
    rows = [
        [*fault_names([p.kind]), *map(amount, (p.nodes, p.reboots, p.gpu_hours_lost))]
        for p in figures.planned
    ]
    return Sheet(["Planned work", "Nodes", "Reboots", "GPU-hours lost"], rows)


def offenders(heading: str, worst: Sequence[Offender]) -> Sheet:
    several = len({one.cluster for one in worst}) > 1
    rows = [
        [
            f"{one.cluster + '/' if several else ''}{one.node} {one.gpu or ''}".strip(),
            *map(amount, (one.incidents, one.reboots, one.tickets, one.gpu_hours_lost)),
            one.why,
        ]
        for one in worst
    ]
    return Sheet([heading, "Incidents", "Reboots", "Tickets", "GPU-hours lost", "Why"], rows)


def amount(number: float) -> str:
    return f"{number:,.0f}" if isinstance(number, int) or number >= 100 else f"{number:.1f}"


def span(hours: float | None) -> str:
    if hours is None:
        return "-"
    if hours < 1 / 60:
        return f"{hours * 3600:.0f} s"
    return f"{hours * 60:.0f} min" if hours < 1 else f"{amount(hours)} h"
