"""How long a report on a year of 100,000 incidents takes, from the database to the reply's JSON.

python -m benchmarks.report [POSTGRESQL_URL]

The database must be empty, and is left full. With no URL, it is a temporary SQLite file.
"""

import asyncio
import random
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from nodeward.adapters.history.database import Database
from nodeward.adapters.history.service import History
from nodeward.config.models import Config
from nodeward.faults.catalog import DEFAULT_FAULTS
from nodeward.model.audit import Action
from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.records import Archive, GroupBy, IncidentRecords, Record, Wait
from nodeward.model.suspects import Suspect
from nodeward.server.clusters import Cluster
from nodeward.server.report import report_on

INCIDENTS, NODES, CLUSTERS, TURNS = 100_000, 10_000, ("east", "west"), 5
START = time.time() - 365 * DAY


def generated(cluster: str) -> Iterator[Record]:
    """One in five waits for parts, one in three queues, and each names a GPU."""
    luck, count = random.Random(cluster), INCIDENTS // len(CLUSTERS)  # noqa: S311
    for number in range(count):
        node, at = luck.randrange(NODES // len(CLUSTERS)), START + number * 360 * DAY / count
        gpu = f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{cluster}/{node}/{luck.randrange(8)}')}"
        faults = sorted(luck.sample(list(DEFAULT_FAULTS), 1 + (luck.random() < 0.2)))
        for_parts, queues = luck.random() < 0.2, luck.random() < 1 / 3
        step = Action.TICKET_OPENED if for_parts else Action.REBOOT_REQUESTED
        yield Record(
            cluster,
            f"gpu-{node:05}",
            f"{int(at * 1000):x}",
            faults,
            opened_at=at,
            cordoned_at=at + luck.random(),
            ended_at=at + luck.uniform(0.5, 2) * (2 * DAY if for_parts else 20 * MINUTE),
            cards=8,
            gpus=[gpu],
            done={step: 1, Action.RELEASED: 1},
            waits=[Wait("maxHealConcurrency", at + 1, at + 1 + luck.random() * HOUR / 6)] * queues,
            pool=f"pool-{node % 5}",
            model=f"model-{node % 3}",
            suspects=(Suspect(gpu, f"165{number:010}", "PCI 00000000:03:00.0", faults, ["79"]),),
            readings=("GPU 3 DCGM_FI_DEV_GPU_TEMP: 41 at first, 78 at most, 40 at last",) * 12,
        )


class WithoutTemporal(History):
    async def catch_up(self, cluster: str) -> None:
        pass


async def nothing_open() -> IncidentRecords:
    return IncidentRecords()


async def main(folder: Path, url: str = "") -> None:
    given = {"clusters": [{"name": "east", "kubernetes": {}}], "policies": ["policy.yaml"]}
    given["history"] = {"url": url} if url else {}
    with closing(Database(Config.model_validate(given, context={"folder": folder}))) as database:
        history = WithoutTemporal(database, None, CLUSTERS)
        for name in CLUSTERS:
            records, number = generated(name), 0
            while batch := list(islice(records, 2000)):
                number += 1
                await history.store(
                    Archive(name, number, IncidentRecords(START, batch)), f"{number}"
                )
        workflows = SimpleNamespace(recent_records=nothing_open)
        clusters = [Cluster(name, None, workflows, history=history) for name in CLUSTERS]
        sys.stdout.write(f"Median of {TURNS}. The target is under 2 s.\n")
        for by in (None, *GroupBy):
            walls, cpus = [], []
            for _ in range(TURNS):
                wall, cpu = time.perf_counter(), time.process_time()
                report = await report_on(clusters, START, 0, 10, by)
                report.model_dump_json()
                walls.append(time.perf_counter() - wall)
                cpus.append(time.process_time() - cpu)
            sys.stdout.write(
                f"{f'--by {by}' if by else 'no groups':14}{report.figures.incidents:8} incidents"
                f"{median(walls):7.2f} s, CPU {median(cpus):.2f} s\n"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), *sys.argv[1:]))
