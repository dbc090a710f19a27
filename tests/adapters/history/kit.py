"""Configs and records for the history tests."""

import time

from nodeward.config.models import Config
from nodeward.model.audit import Action
from nodeward.model.incidents import Past
from nodeward.model.records import Archive, IncidentRecords, Raised, Record, Wait

NOW = time.time()
DAY = 86400


def config_in(folder, cluster="main", url=None, **keys):
    given = {
        "clusters": [{"name": cluster, "kubernetes": {}}],
        "policies": ["policy.yaml"],
        "history": {"url": url} if url else {},
        **keys,
    }
    return Config.model_validate(given, context={"folder": folder})


def record(cluster, incident, node="gpu-1", at=NOW - 600, **fields):
    usual = {
        "faults": ["GPUDeviceLost"],
        "opened_at": at,
        "ended_at": at + 60,
        "gpus": ["GPU-1"],
        "done": {Action.RELEASED: 1},
        "waits": [Wait("breaker", at, at + 1)],
    }
    return Record(cluster, node, incident, **usual | fields)


def batch(cluster, number, *incidents, node="gpu-1", uid="u1", at=NOW - 600, since=NOW - DAY):
    records = IncidentRecords(
        since,
        [record(cluster, incident, node, at) for incident in incidents],
        [Raised(at, "gpu", True, incident) for incident in incidents],
        [Past(incident, at, ["GPUDeviceLost"], "released", node, uid) for incident in incidents],
    )
    return Archive(cluster, number, records)


async def records(history, cluster, since=0):
    await history.catch_up(cluster)
    return await history.stored(cluster, since)


async def incidents(history, cluster):
    return sorted(found.incident for found in (await records(history, cluster)).records)
