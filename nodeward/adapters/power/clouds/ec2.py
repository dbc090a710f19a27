"""Amazon EC2, and its Auto Scaling groups."""

import threading
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError

from nodeward.adapters.power.clouds.base import (
    Instance,
    Losses,
    State,
    not_replaced,
    parse,
    replaced_if_stopped,
)
from nodeward.model.runbooks import Step

_PROVIDER_ID = r"aws:///(?:[a-z0-9-]*/)?(i-(?:[0-9a-f]{8}|[0-9a-f]{17}))"
_STATES = {
    "running": State.RUNNING,
    "stopped": State.STOPPED,
    "shutting-down": State.GONE,
    "terminated": State.GONE,
}
# AWS answers most of these with 400.
_STATUSES = {
    "InvalidInstanceID.NotFound": 404,
    "IncorrectInstanceState": 409,
    "ScalingActivityInProgress": 409,
    "RequestLimitExceeded": 429,
    "Throttling": 429,
}


class Ec2Cloud:
    name, stays_stopped = "EC2", True

    def __init__(
        self, region: str, timeout: float, session: Any = None, endpoint: str | None = None
    ) -> None:
        self._session, self._endpoint = session or boto3.Session(), endpoint
        self._config = Config(
            region_name=region,
            connect_timeout=timeout,
            read_timeout=timeout,
            retries={"mode": "standard", "total_max_attempts": 1},
        )
        self._clients: dict[str, Any] = {}
        # Threads may share a client, but not a session.
        self._lock = threading.Lock()

    def find(self, provider_id: str) -> Instance:
        name = parse(provider_id, _PROVIDER_ID, "aws:///ZONE/INSTANCE")[1]
        found = self._client("ec2").describe_instances(InstanceIds=[name])["Reservations"]
        if not found:
            return Instance(name, name, (), State.GONE, {})
        raw = found[0]["Instances"][0]
        names = name, raw.get("PrivateDnsName", "").partition(".")[0], _tag(raw, "Name")
        return Instance(name, name, names, _STATES.get(raw["State"]["Name"], State.CHANGING), raw)

    def vet(self, instance: Instance, step: Step) -> Losses:
        ec2 = self._client("ec2")
        if step is Step.REBOOT:
            _dry_run(ec2.reboot_instances, instance)
            return Losses()
        group = self._group(instance)
        suspended = {one["ProcessName"] for one in group.get("SuspendedProcesses", ())}
        if step is Step.REPLACE:
            if why := _why_not_replaced(instance, group, suspended):
                raise not_replaced(instance, why)
            return Losses()
        if group and not suspended & {"HealthCheck", "ReplaceUnhealthy"}:
            by = f"the Auto Scaling group {group['AutoScalingGroupName']}"
            raise replaced_if_stopped(instance, by)
        # Never stop what cannot be started.
        _dry_run(ec2.start_instances, instance)
        _dry_run(ec2.stop_instances, instance)
        types = ec2.describe_instance_types(InstanceTypes=[instance.raw["InstanceType"]])
        return Losses(
            local_data=types["InstanceTypes"][0]["InstanceStorageSupported"],
            capacity=not instance.raw.get("CapacityReservationId"),
        )

    def send(self, instance: Instance, step: Step) -> None:
        if step is Step.REBOOT:
            self._client("ec2").reboot_instances(InstanceIds=[instance.id])
        elif step is Step.POWER_CYCLE:
            # With Force, EC2 still tries a clean shutdown first. Without it, a stop can hang.
            self._client("ec2").stop_instances(InstanceIds=[instance.id], Force=True)
        else:
            self._client("autoscaling").terminate_instance_in_auto_scaling_group(
                InstanceId=instance.id, ShouldDecrementDesiredCapacity=False
            )

    def start(self, instance: Instance) -> None:
        self._client("ec2").start_instances(InstanceIds=[instance.id])

    def explain(self, error: Exception) -> tuple[int, str]:
        if isinstance(error, ClientError):
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            return _STATUSES.get(_code(error), status), str(error)
        return 401 if isinstance(error, NoCredentialsError) else 0, str(error)

    def _group(self, instance: Instance) -> dict[str, Any]:
        """Its Auto Scaling group, or nothing."""
        if not (name := _tag(instance.raw, "aws:autoscaling:groupName")):
            return {}
        found = self._client("autoscaling").describe_auto_scaling_groups(
            AutoScalingGroupNames=[name]
        )
        return next(iter(found["AutoScalingGroups"]), {})

    def _client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                # A client that is made with no credentials never looks for them again.
                if self._session.get_credentials() is None:
                    raise NoCredentialsError
                self._clients[service] = self._session.client(
                    service, config=self._config, endpoint_url=self._endpoint
                )
            return self._clients[service]


def _why_not_replaced(instance: Instance, group: dict[str, Any], suspended: set[str]) -> str:
    if not group:
        return "it is in no Auto Scaling group. With Karpenter, use `delete: NodeClaim`"
    name = f"the Auto Scaling group {group['AutoScalingGroupName']}"
    weights = {
        one["InstanceId"]: int(one.get("WeightedCapacity", 1))
        for one in group["Instances"]
        if one["LifecycleState"] == "InService"
    }
    if not weights.pop(instance.id, 0):
        return f"it is not in service in {name}"
    if "Launch" in suspended:
        return f"{name} has its Launch process suspended"
    if sum(weights.values()) >= group["DesiredCapacity"]:
        return f"{name} already has its desired capacity without this instance"
    return ""


def _dry_run(call: Any, instance: Instance) -> None:
    try:
        call(InstanceIds=[instance.id], DryRun=True)
    except ClientError as error:
        if _code(error) != "DryRunOperation":
            raise


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _tag(raw: dict[str, Any], key: str) -> str:
    return next((tag["Value"] for tag in raw.get("Tags", ()) if tag["Key"] == key), "")
