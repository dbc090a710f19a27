"""Builds the runner of each action in the config."""

from nodeward.adapters.actions.base import ActionRunner
from nodeward.adapters.actions.pods import PodAction
from nodeward.adapters.actions.programs import CommandAction, RemoteAction
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.config.actions import SiteAction
from nodeward.config.models import Config


def runners_of(config: Config, scheduler: Scheduler) -> dict[str, ActionRunner]:
    def runner(action: SiteAction) -> ActionRunner:
        if action.ssh:
            return RemoteAction(action, action.ssh, config.folder, scheduler.inventory)
        if action.pod_template:
            return PodAction(action, extras_of(scheduler).operations)
        return CommandAction(action, config.folder)

    return {name: runner(action) for name, action in config.actions.items()}
