"""Stand-ins for the clouds' APIs, each with one instance, which the real SDKs talk to.

Each SDK is given made-up credentials and a loopback endpoint, so it looks for no others.
"""

import asyncio
import functools
import time
from xml.sax.saxutils import escape

from aiohttp import web

from nodeward.adapters.power.base import RebootRequest
from nodeward.adapters.power.clouds.driver import CloudRebooter
from nodeward.config.power import CloudStop
from nodeward.model.nodes import Machine
from nodeward.model.runbooks import Step

from .rigs import HOST, NODE, PASSWORD, SYSTEM_UUID, WRONG_PASSWORD, about_to_cycle

ANY_LOSS = {"allowLocalDataLoss": True, "allowCapacityLoss": True}


class Cloud:
    """`state` is running, stopping, stopped or gone."""

    provider_id: str

    def __init__(self, port, certificate):
        self.url, self.error_code = f"https://{HOST}:{port}", "Failed"
        self.cluster = about_to_cycle()
        self.cluster.change(machine=Machine(provider_id=self.provider_id))
        self.cluster.inventory.loaded.set()
        self.cluster.follow = asyncio.Event().wait
        self.state, self.host_name, self.group = "running", NODE, None
        self.local_disks, self.reserved, self.has_capacity = False, True, True
        self.forbidden, self.reads, self._asked = set(), 0, []
        # By verb: the statuses with which its next requests fail. 0 drops the link.
        self.failures = {}
        self.connect = functools.cache(self.connect)

    def driver(self, step=Step.REBOOT, secret=PASSWORD, timeout=5, **keys):
        cloud, allowed = self.connect(secret, timeout), CloudStop.model_validate(keys)
        return CloudRebooter(cloud, allowed, step, timeout, self.cluster)

    def request(self, **given):
        given = {"node": NODE, "provider_id": self.provider_id} | given
        return RebootRequest(boot_id="boot", expires=time.time() + 600, **given)

    def wrong_credentials(self):
        return {"secret": WRONG_PASSWORD}

    def asked(self):
        """Each request for a change, whatever came of it."""
        return self._asked

    async def answer(self, asked):
        if not self.knows(asked.headers["Authorization"]):
            return self.error(401, "AuthFailure", "Permission denied")
        return await self.route(asked)

    def knows(self, authorization):
        return authorization == f"Bearer {PASSWORD}"

    def read(self, describe):
        self.reads += 1
        if status := self._failure("read"):
            return self.error(status, "Failed", "it failed")
        return describe()

    def act(self, asked, verb, reply):
        self._asked.append(verb)
        status = self._failure(verb)
        if verb == "stop" and status in (None, 0):
            self.state = "stopping"
        if verb == "start" and status is None and self.has_capacity:
            self.state = "running"
        if status == 0:
            asked.transport.abort()
        return self.error(status, self.error_code, "it failed") if status else reply

    def _failure(self, verb):
        return (self.failures.get(verb) or [None]).pop(0)


def _xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{_xml(one)}</{key}>" for key, one in value.items())
    if isinstance(value, list):
        return "".join(map(_xml, value))
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


@functools.cache
def _aws_session(secret):
    """Shared, since a session takes long to read EC2's description."""
    import boto3  # noqa: PLC0415

    # A request shows the key's ID, and never the secret.
    return boto3.Session("right" if secret == PASSWORD else "wrong", secret)


class Ec2(Cloud):
    id = "i-0123456789abcdef0"
    provider_id = "aws:///us-east-1a/i-0123456789abcdef0"
    suspended, lifecycle, desired = (), "InService", 2

    def connect(self, secret, timeout):
        from nodeward.adapters.power.clouds.ec2 import Ec2Cloud  # noqa: PLC0415

        return Ec2Cloud("us-east-1", timeout, _aws_session(secret), self.url)

    def knows(self, authorization):
        return "Credential=right/" in authorization

    def error(self, status, code, message):
        error = {"Error": {"Code": code, "Message": message}}
        # EC2 and Auto Scaling wrap an error differently.
        return self._reply({"Errors": error, **error}, status)

    def _reply(self, body, status=200):
        return web.Response(status=status, text=_xml({"Response": body}))

    async def route(self, asked):
        form = await asked.post()
        action = form["Action"]
        if action == "DescribeInstances":
            if form["InstanceId.1"] != self.id:
                return self.error(400, "InvalidInstanceID.NotFound", "it does not exist")
            return self.read(self._instance)
        if action == "DescribeInstanceTypes":
            kind = {"instanceStorageSupported": self.local_disks}
            return self._reply({"instanceTypeSet": {"item": kind}})
        if action == "DescribeAutoScalingGroups":
            return self._reply({f"{action}Result": {"AutoScalingGroups": self._groups()}})
        if action == "TerminateInstanceInAutoScalingGroup":
            self.desired -= form["ShouldDecrementDesiredCapacity"] == "true"
            return self.act(asked, "replace", self._reply({f"{action}Result": ""}))
        verb = action.removesuffix("Instances").lower()
        if verb in self.forbidden:
            return self.error(403, "UnauthorizedOperation", f"you may not {verb} it")
        if form.get("DryRun") == "true":
            return self.error(412, "DryRunOperation", "it would have succeeded")
        return self.act(asked, verb, self._reply(""))

    def _instance(self):
        tags = [{"item": {"key": "aws:autoscaling:groupName", "value": self.group}}]
        instance = {
            "instanceId": self.id,
            "instanceType": "p5.48xlarge",
            "instanceState": {"name": self.state.replace("gone", "terminated")},
            "privateDnsName": f"{self.host_name}.ec2.internal",
            "tagSet": tags if self.group else [],
        } | ({"capacityReservationId": "cr-1"} if self.reserved else {})
        return self._reply({"reservationSet": {"item": {"instancesSet": {"item": instance}}}})

    def _groups(self):
        members = {self.id: self.lifecycle, "i-other": "InService"}
        group = {
            "AutoScalingGroupName": self.group,
            "DesiredCapacity": self.desired,
            "Instances": [
                {"member": {"InstanceId": name, "LifecycleState": state}}
                for name, state in members.items()
            ],
            "SuspendedProcesses": [{"member": {"ProcessName": one}} for one in self.suspended],
        }
        return {"member": group}


class Gce(Cloud):
    id, provider_id = "4711", f"gce://acme/us-central1-a/{NODE}"
    scope, is_member, model = "zones/us-central1-a", True, "STANDARD"
    _ZONE = "/compute/v1/projects/acme/zones/us-central1-a"
    _STATES = {"running": "RUNNING", "stopping": "STOPPING", "stopped": "TERMINATED"}

    def connect(self, secret, timeout):
        from google.auth.credentials import AnonymousCredentials  # noqa: PLC0415

        from nodeward.adapters.power.clouds.gce import GceCloud  # noqa: PLC0415

        class Token(AnonymousCredentials):
            def before_request(self, request, method, url, headers):
                headers["Authorization"] = f"Bearer {secret}"

            def refresh(self, request):
                pass

        options = {"api_endpoint": self.url}
        return GceCloud("acme", timeout, credentials=Token(), client_options=options)

    def error(self, status, code, message):
        error = {"code": status, "message": message, "errors": [{"reason": code}]}
        return web.json_response({"error": error}, status=status)

    async def route(self, asked):
        (parent, _, last), mine = asked.path.rpartition("/"), f"{self._ZONE}/instances/{NODE}"
        group = f"/compute/v1/projects/acme/{self.scope}/instanceGroupManagers/{self.group}"
        begun = web.json_response({"status": "RUNNING"})
        if asked.path == mine and self.state != "gone":
            return self.read(self._instance)
        if (parent, last) == (mine, "testIamPermissions"):
            wanted = (await asked.json())["permissions"]
            held = [one for one in wanted if one.rpartition(".")[2] not in self.forbidden]
            return web.json_response({"permissions": held})
        if last == "stop" and self.local_disks and "discardLocalSsd" not in asked.query:
            return self.error(400, "badRequest", "say what becomes of the Local SSD")
        if parent == mine:
            return self.act(asked, last.replace("reset", "reboot"), begun)
        if (parent, last) == (group, "listManagedInstances"):
            return web.json_response({"managedInstances": [{"id": self.id}] * self.is_member})
        if (parent, last) == (group, "recreateInstances"):
            assert await asked.json() == {"instances": [mine]}
            return self.act(asked, "replace", begun)
        return self.error(404, "notFound", "it does not exist")

    def _instance(self):
        creator = f"projects/123/{self.scope}/instanceGroupManagers/{self.group}"
        reservation = {"consumedReservation": "gpus"} if self.reserved else {}
        return web.json_response(
            {
                "id": self.id,
                "name": NODE,
                "zone": self._ZONE,
                "selfLink": f"{self._ZONE}/instances/{NODE}",
                "status": self._STATES[self.state],
                "disks": [{"type": "PERSISTENT"}] + [{"type": "SCRATCH"}] * self.local_disks,
                "metadata": {"items": [{"key": "created-by", "value": creator}] * bool(self.group)},
                "scheduling": {"provisioningModel": self.model},
                "resourceStatus": {"reservationConsumptionInfo": reservation},
            }
        )


class AzureVm(Cloud):
    id, subscription = SYSTEM_UUID, "00000000-1111-2222-3333-444444444444"
    compute = f"/subscriptions/{subscription}/resourceGroups/mc_gpus/providers/Microsoft.Compute"
    provider_id = f"azure://{compute}/virtualMachines/vm-1"
    _STATES = {"running": "running", "stopping": "deallocating", "stopped": "deallocated"}

    def connect(self, secret, timeout):
        from azure.core.credentials import AccessToken  # noqa: PLC0415

        from nodeward.adapters.power.clouds.azure import AzureCloud  # noqa: PLC0415

        class Token:
            def get_token(self, *scopes, **_):
                return AccessToken(secret, int(time.time()) + 3600)

        return AzureCloud(self.subscription, timeout, Token(), base_url=self.url)

    def error(self, status, code, message):
        body = {"error": {"code": code, "message": message}}
        # With this header, the SDK would by default repeat even a POST.
        return web.json_response(body, status=status, headers={"Retry-After": "1"})

    async def route(self, asked):
        (parent, _, last), mine = asked.path.rpartition("/"), self.provider_id[len("azure://") :]
        if asked.path == mine and self.state != "gone":
            return self.read(self._instance)
        if parent == mine:
            verb = {"restart": "reboot", "reimage": "replace"}.get(last, last)
            return self.act(asked, verb, web.Response(status=202))
        return self.error(404, "ResourceNotFound", "it does not exist")

    def _instance(self):
        codes = "ProvisioningState/succeeded", f"PowerState/{self._STATES[self.state]}"
        properties = {
            "vmId": self.id,
            "osProfile": {"computerName": self.host_name.upper()},
            "instanceView": {"statuses": [{"code": code} for code in codes]},
        }
        return web.json_response({"name": "vm-1", "properties": properties})


class AzureScaleSet(AzureVm):
    provider_id = f"azure://{AzureVm.compute}/virtualMachineScaleSets/gpus/virtualMachines/7"
