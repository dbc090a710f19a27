"""Runs and checks the custom resources that the config switches on.

Every engine calls this, so the Kubernetes adapter is imported only once a cluster needs it.
"""
# ruff: noqa: PLC0415

from collections.abc import Coroutine, Mapping
from functools import partial
from typing import Any, cast

from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config, Kubernetes
from nodeward.errors import NodewardError
from nodeward.policies.spec.policy import Spec


def cluster_jobs(
    scheduler: Scheduler, workflows: Workflows, policies: LivePolicies, *, write: bool
) -> list[Coroutine[Any, Any, None]]:
    """What follows one cluster for ever. Only workers write."""
    jobs = [_follow_nodes(scheduler, policies.of(workflows.cluster))]
    settings = _settings(policies.config).get(workflows.cluster)
    if not settings:
        return jobs
    from nodeward.adapters.schedulers.kubernetes.healers import Healers
    from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
    from nodeward.adapters.schedulers.kubernetes.tasks import Tasks

    api = cast(KubernetesScheduler, scheduler).api
    # The coordinator's history grows with each change, and asking for its length is cheap.
    progress = workflows.backlog
    if settings.node_healers:
        healers = Healers(api, policies)
        jobs.append(healers.mirror.follow())
        if write:
            plan = partial(healers.plan, workflows.pools)
            jobs += [healers.record_verdicts(), healers.mirror.keep(plan, progress)]
    if settings.healing_tasks and write:
        tasks = Tasks(api)
        plan = partial(tasks.plan, workflows.status)
        jobs += [tasks.mirror.follow(), tasks.mirror.keep(plan, progress)]
    return jobs


async def check_resources(
    config: Config, from_files: Mapping[str, Spec]
) -> tuple[dict[str, Spec], list[str]]:
    """The policies of both files and resources, and what is wrong with the resources."""
    policies, problems = LivePolicies(config), []
    for settings in _settings(config).values():
        from nodeward.adapters.schedulers.kubernetes.api import Api
        from nodeward.adapters.schedulers.kubernetes.healers import Healers
        from nodeward.adapters.schedulers.kubernetes.permissions import (
            HEALER_NEEDS,
            HEALER_STATUS_NEEDS,
            TASK_NEEDS,
            missing,
        )
        from nodeward.adapters.schedulers.kubernetes.tasks import Tasks

        api = Api(settings)
        try:
            await api.connect()
            if settings.node_healers:
                await Healers(api, policies).mirror.load()
                problems += [policies.refused]
                problems += await missing(api, (*HEALER_NEEDS, *HEALER_STATUS_NEEDS))
            if settings.healing_tasks:
                tasks = Tasks(api).mirror
                await tasks.load()
                problems += [tasks.trouble, *await missing(api, TASK_NEEDS)]
        except NodewardError as error:
            problems.append(str(error))
        finally:
            await api.close()
    if not (policies.all_specs or any(problems)):
        problems.append("There is no policy. Apply a NodeHealer, or name a file under policies.")
    return policies.specs | dict(from_files), list(filter(None, problems))


def _settings(config: Config) -> dict[str, Kubernetes]:
    return {
        cluster.name: settings
        for cluster in config.clusters
        if (settings := cluster.kubernetes) and (settings.node_healers or settings.healing_tasks)
    }


async def _follow_nodes(scheduler: Scheduler, policies: LivePolicies) -> None:
    """Workers and receivers both wait for the node list, so that waits for the policies.

    A worker that went ahead would tell the coordinator that every pool is gone.
    """
    if not policies.loaded.is_set():
        scheduler.inventory.trouble = "It waits for the NodeHealer resources to be listed."
        await policies.loaded.wait()
        scheduler.inventory.trouble = ""
    await scheduler.follow()
