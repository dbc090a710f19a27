"""Azure's virtual machines, alone or in a scale set."""

import logging
from functools import cached_property
from typing import Any

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.identity import DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient

from nodeward.adapters.power.base import NotSentError
from nodeward.adapters.power.clouds.base import Instance, Losses, State, not_replaced, parse
from nodeward.model.runbooks import Step

# At INFO, the SDK logs every request with its headers.
logging.getLogger("azure").setLevel(logging.WARNING)

_NAME = r"[\w()-][\w().-]{0,89}"
_PROVIDER_ID = (
    rf"(?i)azure:///subscriptions/([0-9a-f-]{{36}})/resourceGroups/({_NAME})"
    rf"/providers/Microsoft\.Compute(?:/virtualMachineScaleSets/({_NAME}))?"
    rf"/virtualMachines/({_NAME})"
)
_FORM = "azure:///subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute/..."
_STATES = {
    "ProvisioningState/deleting": State.GONE,
    "ProvisioningState/updating": State.CHANGING,
    "PowerState/running": State.RUNNING,
    "PowerState/stopped": State.STOPPED,
    "PowerState/deallocated": State.STOPPED,
}


class AzureCloud:
    # A power cycle is a redeployment: unlike a deallocation, it works with an ephemeral OS disk.
    name, stays_stopped = "Azure", False

    def __init__(
        self, subscription: str, timeout: float, credential: Any = None, **client_options: Any
    ) -> None:
        self._subscription, self._credential = subscription.lower(), credential
        self._options = {"connection_timeout": timeout, "read_timeout": timeout, **client_options}

    def find(self, provider_id: str) -> Instance:
        subscription, group, scale_set, name = parse(provider_id, _PROVIDER_ID, _FORM).groups()
        if subscription.lower() != self._subscription:
            raise NotSentError(
                f"its machine is in the subscription {subscription}, not in {self._subscription}"
            )
        path = (group, scale_set, name) if scale_set else (group, name)
        vm = self._machines(path).get(*path, expand="instanceView")
        codes = {status.code for status in vm.instance_view.statuses or ()}
        state = next((state for code, state in _STATES.items() if code in codes), State.CHANGING)
        names = vm.name, (vm.os_profile and vm.os_profile.computer_name) or ""
        return Instance(vm.name, vm.vm_id, names, state, path)

    def vet(self, instance: Instance, step: Step) -> Losses:
        if step is Step.REPLACE and not _is_in_scale_set(instance.raw):
            why = "it is in no uniform scale set. With Karpenter, use `delete: NodeClaim`"
            raise not_replaced(instance, why)
        # A machine's description does not list its temporary disks, and GPU sizes have them.
        return Losses(local_data=step is Step.POWER_CYCLE)

    def send(self, instance: Instance, step: Step) -> None:
        machines = self._machines(instance.raw)
        begin = {
            Step.REBOOT: machines.begin_restart,
            Step.POWER_CYCLE: machines.begin_redeploy,
            # Deleting a machine would lower its scale set's capacity.
            Step.REPLACE: machines.begin_reimage,
        }[step]
        begin(*instance.raw, polling=False)

    def start(self, instance: Instance) -> None:
        self._machines(instance.raw).begin_start(*instance.raw, polling=False)

    def explain(self, error: Exception) -> tuple[int, str]:
        if isinstance(error, ClientAuthenticationError):
            return 401, str(error)
        return (error.status_code or 0) if isinstance(error, HttpResponseError) else 0, str(error)

    def _machines(self, path: tuple[str, ...]) -> Any:
        if _is_in_scale_set(path):
            return self._client.virtual_machine_scale_set_vms
        return self._client.virtual_machines

    @cached_property
    def _client(self) -> Any:
        credential = self._credential or DefaultAzureCredential()
        return ComputeManagementClient(
            credential, self._subscription, retry_total=0, **self._options
        )


def _is_in_scale_set(path: tuple[str, ...]) -> bool:
    return len(path) == 3
