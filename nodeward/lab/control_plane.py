"""etcd, the API server, the controllers and the scheduler."""

import json
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeward.adapters.schedulers.kubernetes import permissions as needs
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.config.models import Kubernetes
from nodeward.errors import ConfigError, ServiceError
from nodeward.programs.process import Process, free_port

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
# The virtual machine's kubelet, and the address that it and its pods have for the API server.
REAL_NODE = "gpu-1"
KUBELET, SERVICE_IP = f"system:node:{REAL_NODE}", "10.0.2.97"

_CONTROLLERS = (
    "daemonset,deployment,disruption,garbagecollector,job,namespace,replicaset,serviceaccount,"
    "statefulset"
)
_CLUSTER_NEEDS = (
    *needs.ENGINE_NEEDS,
    *needs.OWNER_NEEDS,
    *needs.NOTIFY_NEEDS,
    *needs.FORCE_NEEDS,
    *needs.CHECKPOINT_NEEDS,
    *needs.DRA_NEEDS,
    *needs.CLAIM_NEEDS,
    *needs.DEVICE_TAINT_NEEDS,
    *needs.VOLCANO_NEEDS,
    *needs.KUEUE_NEEDS,
)
_RBAC = "/apis/rbac.authorization.k8s.io/v1"
# `engine` gets just the permissions that `nodeward check` asks for, and `nobody` gets none.
_GROUPS = {"admin": "system:masters", "engine": "lab", "nobody": "lab", KUBELET: "system:nodes"}
# The API server's own record of everything that the engine changes.
_AUDIT = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}
_WRITES = {"level": "Request", "users": ["engine"], "verbs": ["create", "patch", "delete"]}
_OTHER_CALLS = {"level": "Metadata", "users": ["engine"]}
_DEVICE_TAINTS = {"feature-gates": "DRADeviceTaints=true"}
_FOR_A_REAL_NODE = {
    "authorization-mode": "Node,RBAC",
    "enable-admission-plugins": "NodeRestriction",
    "service-cluster-ip-range": "10.0.2.96/28",
    # That is 127.0.0.1. The node's own address must never be dialled from this machine.
    "kubelet-preferred-address-types": "ExternalIP",
}
_FOR_SIMULATED_NODES = {
    "authorization-mode": "RBAC",
    "service-cluster-ip-range": "127.96.0.0/24",
    # No controller here would lift the not-ready taint that this puts on each new node.
    "disable-admission-plugins": "TaintNodesByCondition",
}


class ControlPlane:
    def __init__(self, programs: Mapping[str, Path], folder: Path) -> None:
        self._programs, self._folder, self.port = programs, folder, free_port()
        self.certificate = folder / "certs/apiserver.crt"
        self._tokens = {user: secrets.token_hex(16) for user in _GROUPS}
        self.processes: dict[str, Process] = {}
        self.api = Api(Kubernetes(kubeconfig=self.kubeconfig("admin")))

    def kubeconfig(self, user: str) -> Path:
        authority = str(self.certificate)
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        path = self._folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    async def create(self, path: str, body: Json) -> Json:
        return (await self.api.call("POST", path, body)).require()

    async def start(self, *, audit_reads: bool = False, real_node: bool = False) -> None:
        self._write_secrets()
        rules = [_WRITES, _OTHER_CALLS] if audit_reads else [_WRITES]
        (self._folder / "audit.json").write_text(json.dumps({**_AUDIT, "rules": rules}))
        etcd, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self._run(
            "etcd",
            {
                "data-dir": "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
            },
        )
        options = self._apiserver_options(etcd) | _DEVICE_TAINTS
        options["runtime-config"] = "resource.k8s.io/v1alpha3=true"
        options |= _FOR_A_REAL_NODE if real_node else _FOR_SIMULATED_NODES
        await self._run("kube-apiserver", options).until_ready(self._connects)
        shared = {
            "kubeconfig": self.kubeconfig("admin"),
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        self._run("kube-scheduler", shared | _DEVICE_TAINTS)
        own = {"controllers": "*" if real_node else _CONTROLLERS, "root-ca-file": self.certificate}
        # Its default is a folder under /usr, which it would create.
        own["flex-volume-plugin-dir"] = "plugins"
        controllers = self._run("kube-controller-manager", shared | own)
        await self.create("/api/v1/namespaces", {"metadata": {"name": "nodeward"}})
        await self._grant(_CLUSTER_NEEDS, _RBAC, "ClusterRole")
        await self._grant(needs.EVENT_NEEDS, f"{_RBAC}/namespaces/default", "Role")
        await self._grant(
            (*needs.TASK_POD_NEEDS, *needs.SWITCH_NEEDS), f"{_RBAC}/namespaces/nodeward", "Role"
        )
        await controllers.until_ready(self._takes_pods)

    async def is_ready(self) -> bool:
        try:
            return (await self.api.call("GET", "/readyz")).ok
        except ServiceError:
            return False

    async def _connects(self) -> bool:
        """Reads the certificate on each try, because the server writes it during start-up."""
        await self.api.close()
        with suppress(ConfigError):
            await self.api.connect()
        return await self.is_ready()

    async def _takes_pods(self) -> bool:
        accounts = (
            f"/api/v1/namespaces/{n}/serviceaccounts/default" for n in ("default", "nodeward")
        )
        return all([(await self.api.call("GET", account)).ok for account in accounts])

    def _run(self, name: str, options: Mapping[str, object]) -> Process:
        flags = [f"--{option}={value}" for option, value in options.items()]
        process = self.processes[name] = Process(name, [self._programs[name], *flags], self._folder)
        process.start()
        return process

    def _apiserver_options(self, etcd: str) -> dict[str, object]:
        return {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "cert-dir": "certs",
            "token-auth-file": "tokens.csv",
            "allow-privileged": "true",
            "endpoint-reconciler-type": "none",
            "service-account-issuer": "nodeward-lab",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "audit-policy-file": "audit.json",
            "audit-log-path": "audit.log",
        }

    def _write_secrets(self) -> None:
        rows = (f"{self._tokens[user]},{user},{user},{group}\n" for user, group in _GROUPS.items())
        (self._folder / "tokens.csv").write_text("".join(rows))
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self._folder / "accounts.key").write_bytes(key)

    async def _grant(self, granted: Sequence[needs.Permission], path: str, kind: str) -> None:
        meta = {"name": "nodeward"}
        rules = [
            {"apiGroups": [n.group], "resources": [n.resource], "verbs": list(n.verbs)}
            for n in granted
        ]
        await self.create(f"{path}/{kind.lower()}s", {"metadata": meta, "rules": rules})
        binding = {
            "roleRef": {"kind": kind, **meta},
            "subjects": [{"kind": "User", "name": "engine"}],
        }
        await self.create(f"{path}/{kind.lower()}bindings", {"metadata": meta, **binding})


@asynccontextmanager
async def control_plane(
    programs: Mapping[str, Path],
    folder: Path,
    *,
    audit_reads: bool = False,
    real_node: bool = False,
) -> AsyncIterator[ControlPlane]:
    plane = ControlPlane(programs, folder)
    try:
        await plane.start(audit_reads=audit_reads, real_node=real_node)
        yield plane
    finally:
        for process in plane.processes.values():
            process.kill()
        await plane.api.close()
