"""Reads what `qstat -xml -f` prints: each queue instance, with the slots of each job there."""

import re
from collections import Counter, defaultdict
from xml.etree import ElementTree as ET

from nodeward.adapters.schedulers.batch.jobs import uid_on, unlisted_work
from nodeward.adapters.schedulers.gridengine.hosts import number, parse
from nodeward.adapters.schedulers.unreadable import in_range
from nodeward.policies.drain.pods import Pod

_LABELS = {"user": "JB_owner", "project": "JB_project", "department": "JB_department"}


def read_jobs(text: str, gpu_resource: str, consumable: str) -> dict[str, list[Pod]]:
    """The jobs on each host. `consumable` says if a request is per slot (YES), HOST or JOB."""
    slots: defaultdict[str, Counter[str]] = defaultdict(Counter)
    entries: dict[tuple[str, str], tuple[str, ET.Element]] = {}
    for instance in parse(text, "qstat").iter("Queue-List"):
        queue, _, host = instance.findtext("name", "").partition("@")
        for entry in instance.iter("job_list"):
            name = _name(entry)
            slots[name][host] += number(entry.findtext("slots"))
            entries.setdefault((name, host), (queue, entry))
    jobs: defaultdict[str, list[Pod]] = defaultdict(list)
    for (name, host), (queue, entry) in entries.items():
        if not re.fullmatch(r"\d+(\.\d+)?", name):
            # No command may get this name, but its host is not empty.
            jobs[host].append(unlisted_work(host))
            continue
        asked = number(entry.findtext(f"hard_request[@name='{gpu_resource}']"))
        here, whole = {
            "YES": (slots[name][host], slots[name].total()),
            "HOST": (1, len(slots[name])),
        }.get(consumable, (1, 1))
        labels = {label: entry.findtext(tag) for label, tag in _LABELS.items()}
        job = Pod(
            namespace=queue,
            name=name,
            uid=uid_on(host, name),
            terminating="d" in entry.findtext("state", ""),
            gpus=asked * here,
            labels={"queue": queue, **{key: value for key, value in labels.items() if value}},
            job_gpus=asked * whole,
            job_nodes=len(slots[name]),
        )
        try:
            jobs[host].append(in_range(job))
        except ValueError:
            jobs[host].append(unlisted_work(host))
    return dict(jobs)


def slots_listed(text: str) -> Counter[str]:
    """The slots that the listed jobs take on each host."""
    slots: Counter[str] = Counter()
    for instance in parse(text, "qstat").iter("Queue-List"):
        host = instance.findtext("name", "").partition("@")[2]
        slots[host] += sum(number(job.findtext("slots")) for job in instance.iter("job_list"))
    return slots


def _name(entry: ET.Element) -> str:
    """With its task, since an array's own number would stand for every task."""
    return ".".join(filter(None, (entry.findtext("JB_job_number"), entry.findtext("tasks"))))
