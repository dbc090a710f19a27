"""Reads what squeue prints."""

import re
from contextlib import suppress
from math import ceil

from nodeward.adapters.schedulers.batch.jobs import uid_on
from nodeward.adapters.schedulers.slurm.nodes import count_gpus
from nodeward.adapters.schedulers.unreadable import in_range
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.policies.drain.pods import Pod

# Not the job's name or comment: any user can put a separator or a line break into those.
# JobArrayID tells one task from its array, whose own ID would stand for every task.
_FIELDS = (
    *("JobArrayID", "State", "Partition", "Account", "UserName", "QOS", "NumNodes", "NumTasks"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task"),
    *("Requeue", "BatchFlag", "RestartCnt", "StartTime"),
)
FORMAT = ",".join(f"{field}:|" for field in _FIELDS)
REQUEUEABLE = "requeueable"

_PENDING = re.compile(r"[^|]*\| *PENDING *\|")
_LABELS = {"partition": "Partition", "account": "Account", "user": "UserName", "qos": "QOS"}


def read_jobs(text: str, node: str) -> list[Pod]:
    # A requeued job can go on naming the node that it has left, while it waits in the queue.
    lines = (line for line in text.splitlines() if not _PENDING.match(line))
    return [_job(line, node) for line in lines if line.strip()]


def plain_id(job: Pod) -> str:
    """Commands take a heterogeneous job only as a whole, by the ID of its first component."""
    return job.gang or job.name


def _job(line: str, node: str) -> Pod:
    with suppress(ValueError, OverflowError):
        job = dict(zip(_FIELDS, map(str.strip, line.split("|")[:-1]), strict=True))
        if re.fullmatch(r"\d+([_+]\d+)?", job["JobArrayID"]):
            return in_range(_pod(job, node))
    # Skipping the line could reboot the node under a running job.
    raise ServiceError(f"squeue printed a line that cannot be read: {one_line(line, 200)}")


def _pod(job: dict[str, str], node: str) -> Pod:
    name, nodes = job["JobArrayID"], _number(job["NumNodes"])
    per_node = count_gpus(job["tres-per-node"])
    # The allocation counts GPUs only where they are accounted for. The request is the next best.
    whole = (
        count_gpus(job["tres-alloc"])
        or count_gpus(job["tres-per-job"])
        or per_node * nodes
        or count_gpus(job["tres-per-task"]) * _number(job["NumTasks"])
    )
    labels = {label: job[key] for label, key in _LABELS.items() if job[key] not in ("", "(null)")}
    started = job["StartTime"]
    requeueable = job["Requeue"] != "0" and job["BatchFlag"] != "0"
    return Pod(
        namespace=job["Partition"],
        name=name,
        uid=uid_on(node, name, job["RestartCnt"]),
        terminating=job["State"] == "COMPLETING",
        gpus=per_node or ceil(whole / nodes),
        labels={**labels, REQUEUEABLE: str(requeueable).lower()},
        gang=name.partition("+")[0] if "+" in name else "",
        job_gpus=whole,
        job_nodes=nodes,
        # With this, a job that held every GPU counts as broken. A guessed share must not do that.
        created=int(started) if started.isdecimal() and (per_node or nodes == 1) else 0,
    )


def _number(text: str) -> int:
    return max(1, int(text)) if text.isdecimal() else 1
