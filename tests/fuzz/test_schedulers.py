"""Garbled output raises ServiceError or blocks one node. It never makes a node look empty."""

import json
from contextlib import suppress
from types import SimpleNamespace
from xml.sax.saxutils import escape

from hypothesis import strategies as st

from nodeward.adapters.schedulers.batch.marks import read_marks
from nodeward.adapters.schedulers.gridengine import hosts
from nodeward.adapters.schedulers.gridengine import jobs as gridengine
from nodeward.adapters.schedulers.slurm import jobs as slurm
from nodeward.adapters.schedulers.slurm.nodes import read_nodes
from nodeward.adapters.schedulers.yarn.exclude_file import ExcludeFile
from nodeward.adapters.schedulers.yarn.rest import NodeManager, Rest
from nodeward.errors import ServiceError
from tests.fuzz.engine import assert_plain, through_temporal
from tests.fuzz.mutations import damaged_json, garbled, mutated, refilled, to_json
from tests.fuzz.running import fuzz
from tests.fuzz.test_kubernetes import HOLD, REBOOT

MARKS = {"hold": HOLD, "reboot": REBOOT}
SLURM_NODE = {
    "Gres": "gpu:h100:8(S:0-1),shard:4",
    "State": "MIXED+DRAIN",
    "AvailableFeatures": "rack:r1,ib",
    "NodeAddr": "10.0.0.1",
    "BootTime": "1760000000",
    "SlurmdStartTime": "1760000100",
    "Reason": "Kill task failed (JobId=4 StepId=0) : reboot issued [root@1760000200]",
    "Comment": f"a fan nodeward:{json.dumps(MARKS)}",
    "Extra": '{"site": [1]}',
}
SQUEUE = (
    "7_1|RUNNING|gpu|lab|ann|normal|2|16|cpu=8,gres/gpu=16|N/A|gres:gpu:8|N/A|1|1|0|1760000000|"
)
HOST = {"gpu": "8.000000", "nodeward": hosts.encode(read_marks(json.dumps(MARKS))[0]), "rack": "r1"}
JOB = {"JB_job_number": "7", "tasks": "2", "slots": "4", "state": "r", "JB_owner": "ann"}
GPUS = {"resourceInformations": {"resourceInformation": [{"name": "yarn.io/gpu", "value": 8}]}}
MANAGER = {
    "nodeHostName": "bad",
    "state": "RUNNING",
    "rack": "/r1",
    "nodeLabels": ["gpu"],
    "numContainers": 1,
    "nodeHTTPAddress": "bad:8042",
    "totalResource": GPUS,
}
CONTAINER = "container_e1_1760000000_0001_01_000002"
SIZED = {
    "containerId": CONTAINER,
    "assignedNodeId": "n:1",
    "allocatedResources": {"yarn.io/gpu": 8},
}
REPLIES = {
    "node/containers": {"containers": {"container": [{"id": CONTAINER, "state": "RUNNING"}]}},
    "_0001": {"app": {"id": "application_1760000000_0001", "queue": "gpu", "user": "ann"}},
    "/containers": {"container": [SIZED]},
}
YARN = SimpleNamespace(url="http://127.0.0.1", curl=[], timeout=1)


def shell(answer):
    async def ask(*command):
        return answer(command[-1])

    return SimpleNamespace(ask=ask)


async def assert_usable(jobs):
    for job in jobs:
        assert job.must_leave
        assert_plain([str(job), job.job])
        assert all(0 <= n < 2**63 for n in (job.gpus, job.job_gpus, job.job_nodes, job.created))
        await through_temporal(job)


def scontrol(**nodes):
    blocks = ([f"NodeName={name}", *map("=".join, its.items())] for name, its in nodes.items())
    return "\n\n".join(map("\n   ".join, blocks))


@fuzz(refilled(SLURM_NODE) | damaged_json(MARKS).map(lambda t: {"State": "IDLE", "Extra": t}))
def test_a_slurm_node_stays_listed_and_changes_no_other(bad):
    known = {n.name: n for n in read_nodes(scontrol(bad=SLURM_NODE, good=SLURM_NODE), {})}
    found, good = read_nodes(scontrol(bad=bad, good=SLURM_NODE), known)
    assert (found.name, good) == ("bad", known["good"])
    assert_plain([found.hands_off, found.boot_id, found.addresses, found.labels])
    assert not found.hold or found.unreadable or '"incident"' in str(bad)


@fuzz(garbled(SQUEUE))
async def test_a_garbled_slurm_job_is_not_overlooked(line):
    with suppress(ServiceError):
        jobs = slurm.read_jobs(f"{line}\n8{SQUEUE}\n", "n")
        assert len(jobs) >= 1 + bool(line.strip())
        await assert_usable(jobs)


def qhost(**nodes):
    def host(name, values):
        its = (
            f"<resourcevalue name='{k}' dominance='hf'>{escape(v)}</resourcevalue>"
            for k, v in values.items()
        )
        return f"<host name='{name}'>{''.join(its)}</host>"

    return f"<qhost>{''.join(map(host, nodes, nodes.values()))}</qhost>"


@fuzz(refilled(HOST), garbled(qhost(bad=HOST)))
def test_a_grid_engine_host_stays_listed_and_changes_no_other(bad, text):
    found, good = hosts.read_hosts(qhost(bad=bad, good=HOST), "gpu", {})
    assert [good] == hosts.read_hosts(qhost(good=HOST), "gpu", {}) and good.hold
    assert_plain([found.hands_off, found.labels])
    with suppress(ServiceError):
        hosts.read_hosts(text, "gpu", {})


@fuzz(refilled(JOB))
async def test_a_garbled_grid_engine_job_keeps_its_host_busy(bad):
    def queue(host, job):
        fields = "".join(f"<{key}>{escape(value)}</{key}>" for key, value in job.items())
        asks = "<hard_request name='gpu'>2</hard_request>"
        return f"<Queue-List><name>q@{host}</name><job_list>{fields}{asks}</job_list></Queue-List>"

    good = queue("good", JOB | {"JB_job_number": "4242"})
    jobs = gridengine.read_jobs(f"<a>{queue('bad', bad)}{good}</a>", "gpu", "YES")
    assert jobs["bad"] and [job.gpus for job in jobs["good"]] == [8]
    await assert_usable(jobs["bad"])


@fuzz(mutated(MANAGER))
async def test_a_bad_yarn_entry_changes_no_other(bad):
    text = to_json({"nodes": {"node": [bad, MANAGER | {"nodeHostName": "good"}]}})
    try:
        found = await Rest(shell(lambda _: text), YARN).node_managers()
    except ServiceError:
        assert "[" * 300 in text or "9" * 5000 in text
        return
    good = found.pop("good")
    assert (good.containers, good.gpus, good.problem) == (1, 8, "")
    (other,) = found.values()
    assert_plain([other.host, other.problem, other.rack])
    if not other.problem:
        # These two decide whether the node is empty.
        assert other.state == "RUNNING"
        assert other.containers or float(bad["numContainers"]) == 0


@fuzz(st.one_of(st.tuples(st.just(end), damaged_json(reply)) for end, reply in REPLIES.items()))
async def test_yarns_containers_are_usable_or_refused(damage):
    replies = {end: json.dumps(reply) for end, reply in REPLIES.items()} | dict([damage])
    rest = Rest(shell(lambda url: next(replies[end] for end in replies if url.endswith(end))), YARN)
    with suppress(ServiceError):
        await assert_usable(await rest.containers(NodeManager("n", "RUNNING", web_port="1")))


@fuzz(garbled(f"bad # nodeward: {json.dumps(MARKS)}"))
async def test_a_damaged_line_of_the_exclude_file_changes_no_other(line):
    text = f"theirs\n{line}\ngood # nodeward: {json.dumps(MARKS)}\n"
    found = await ExcludeFile(shell(lambda _: text), "file").read()
    assert "theirs" in found.theirs and found.ours.pop("good").marks.hold
    assert all(
        entry.marks.hold or entry.marks.reboot or entry.problem for entry in found.ours.values()
    )
