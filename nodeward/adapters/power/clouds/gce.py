"""Google Compute Engine, and its managed instance groups."""

import re
from typing import Any

from google.api_core.exceptions import GoogleAPICallError, NotFound, from_http_status
from google.auth.exceptions import DefaultCredentialsError, RefreshError
from google.cloud import compute_v1

from nodeward.adapters.power.base import NotSentError
from nodeward.adapters.power.clouds.base import (
    Instance,
    Losses,
    State,
    not_replaced,
    parse,
    replaced_if_stopped,
)
from nodeward.model.runbooks import Step

_NAME = r"[a-z][a-z0-9-]{0,62}"
_PROVIDER_ID = rf"gce://([a-z0-9.:-]+)/({_NAME})/({_NAME})"
_GROUP = re.compile(rf"projects/[^/]+/(zone|region)s/({_NAME})/instanceGroupManagers/({_NAME})")
# TERMINATED is Compute Engine's word for stopped.
_STATES = {"RUNNING": State.RUNNING, "TERMINATED": State.STOPPED, "STOPPED": State.STOPPED}
# These come with 400 and 403.
_STATUSES = {"resourceNotReady": 409, "rateLimitExceeded": 429}
_GROUP_CLIENTS = {
    "zone": compute_v1.InstanceGroupManagersClient,
    "region": compute_v1.RegionInstanceGroupManagersClient,
}
_RECREATE_BODIES = {
    "zone": "instance_group_managers_recreate_instances_request_resource",
    "region": "region_instance_group_managers_recreate_request_resource",
}


class GceCloud:
    name, stays_stopped = "Compute Engine", True

    def __init__(self, project: str, timeout: float, **client_options: Any) -> None:
        self._project, self._client_options = project, client_options
        self._once = {"retry": None, "timeout": timeout}
        self._clients: dict[type, Any] = {}

    def find(self, provider_id: str) -> Instance:
        found = parse(provider_id, _PROVIDER_ID, "gce://PROJECT/ZONE/INSTANCE")
        project, zone, name = found.groups()
        if project != self._project:
            raise NotSentError(f"{name} is in the project {project}, not in {self._project}")
        raw = self._instances.get(project=project, zone=zone, instance=name, **self._once)
        state = _STATES.get(raw.status, State.CHANGING)
        return Instance(name, str(raw.id), (name, raw.hostname), state, raw)

    def vet(self, instance: Instance, step: Step) -> Losses:
        raw = instance.raw
        if step is Step.REBOOT:
            self._require(instance, "reset")
            return Losses()
        group = self._group(instance)
        if step is Step.REPLACE:
            if not group:
                raise not_replaced(instance, "it is in no managed instance group")
            if raw.scheduling.provisioning_model == "FLEX_START":
                raise not_replaced(instance, "its flex-start capacity was granted only once")
            return Losses()
        if group:
            raise replaced_if_stopped(instance, f"the managed instance group {group}")
        # Never stop what cannot be started.
        self._require(instance, "start", "stop")
        return Losses(
            local_data=_has_local_ssd(raw),
            capacity=not raw.resource_status.reservation_consumption_info.consumed_reservation,
        )

    def send(self, instance: Instance, step: Step) -> None:
        if step is Step.REBOOT:
            operation = self._instances.reset_unary(self._place(instance), **self._once)
        elif step is Step.POWER_CYCLE:
            discard = {"discard_local_ssd": True} if _has_local_ssd(instance.raw) else {}
            operation = self._instances.stop_unary(self._place(instance) | discard, **self._once)
        else:
            client, group = self._creator(instance)
            body = _RECREATE_BODIES["zone" if "zone" in group else "region"]
            request = group | {body: {"instances": [instance.raw.self_link]}}
            operation = client.recreate_instances_unary(request, **self._once)
        _raise_if_failed(operation)

    def start(self, instance: Instance) -> None:
        _raise_if_failed(self._instances.start_unary(self._place(instance), **self._once))

    def explain(self, error: Exception) -> tuple[int, str]:
        if isinstance(error, GoogleAPICallError):
            reasons = [one.get("reason") for one in error.errors if isinstance(one, dict)]
            known = (_STATUSES[reason] for reason in reasons if reason in _STATUSES)
            # The message begins with the request's method and URL.
            return next(known, error.code or 0), re.sub(r"^[A-Z]+ http\S+ ", "", error.message)
        is_login = isinstance(error, DefaultCredentialsError | RefreshError)
        return 401 if is_login and not getattr(error, "retryable", False) else 0, str(error)

    def _require(self, instance: Instance, *verbs: str) -> None:
        wanted, request = [f"compute.instances.{verb}" for verb in verbs], self._place(instance)
        request["resource"] = request.pop("instance")
        request["test_permissions_request_resource"] = {"permissions": wanted}
        held = self._instances.test_iam_permissions(request, **self._once).permissions
        if lacking := [one for one in wanted if one not in held]:
            raise NotSentError(f"nodeward lacks {' and '.join(lacking)} on {instance.name}")

    def _group(self, instance: Instance) -> str:
        """The name of the group that manages it. One that made it may have let it go since."""
        client, group = self._creator(instance)
        try:
            members = client.list_managed_instances(group, **self._once) if client else ()
            is_member = any(member.id == instance.raw.id for member in members)
        except NotFound:
            return ""
        return group["instance_group_manager"] if is_member else ""

    def _creator(self, instance: Instance) -> tuple[Any, dict[str, Any]]:
        """The client for the group that made the instance, and the fields that name that group."""
        metadata = {item.key: item.value for item in instance.raw.metadata.items}
        if not (found := _GROUP.search(metadata.get("created-by", ""))):
            return None, {}
        scope, place, name = found.groups()
        group = {"project": self._project, scope: place, "instance_group_manager": name}
        return self._client(_GROUP_CLIENTS[scope]), group

    def _place(self, instance: Instance) -> dict[str, Any]:
        zone = instance.raw.zone.rpartition("/")[2]
        return {"project": self._project, "zone": zone, "instance": instance.name}

    @property
    def _instances(self) -> Any:
        return self._client(compute_v1.InstancesClient)

    def _client(self, kind: type) -> Any:
        # Making a client looks for credentials, which may fail now and work later.
        if kind not in self._clients:
            self._clients[kind] = kind(**self._client_options)
        return self._clients[kind]


def _has_local_ssd(raw: Any) -> bool:
    return any(disk.type_ == "SCRATCH" for disk in raw.disks)


def _raise_if_failed(operation: Any) -> None:
    if errors := operation.error.errors:
        status, said = operation.http_error_status_code, errors[0].message
        raise from_http_status(status, said)  # type: ignore[no-untyped-call]
