"""The cloud drivers' entry points. An SDK is large and optional, so it is imported only here."""

from importlib import import_module
from types import ModuleType

from nodeward.adapters.power.clouds.driver import CloudRebooter
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.config.power import Azure, Ec2, Gce
from nodeward.errors import ConfigError
from nodeward.model.runbooks import Step


def ec2(settings: Ec2, step: Step, timeout: float, scheduler: Scheduler) -> CloudRebooter:
    cloud = _load("ec2", "aws").Ec2Cloud(settings.region, timeout)
    return CloudRebooter(cloud, settings, step, timeout, scheduler)


def gce(settings: Gce, step: Step, timeout: float, scheduler: Scheduler) -> CloudRebooter:
    cloud = _load("gce", "gcp").GceCloud(settings.project, timeout)
    return CloudRebooter(cloud, settings, step, timeout, scheduler)


def azure(settings: Azure, step: Step, timeout: float, scheduler: Scheduler) -> CloudRebooter:
    cloud = _load("azure", "azure").AzureCloud(settings.subscription, timeout)
    return CloudRebooter(cloud, settings, step, timeout, scheduler)


def _load(driver: str, extra: str) -> ModuleType:
    try:
        return import_module(f"{__package__}.{driver}")
    except ImportError as error:
        raise ConfigError(
            f"the driver {driver} needs the extra nodeward[{extra}] ({error}). In nodeward's "
            f'source, run `pip install ".[{extra}]"`, '
            f'or `make image ARGS="--build-arg EXTRAS={extra}"`'
        ) from None
