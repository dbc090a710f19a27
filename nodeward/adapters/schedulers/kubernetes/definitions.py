"""The CustomResourceDefinitions of NodeHealer and HealingTask."""

from collections.abc import Sequence

from nodeward.adapters.schedulers.kubernetes import bare_lists, healers, tasks
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.adapters.schedulers.kubernetes.mirror import GROUP, VERSION
from nodeward.config.schema import block_schema
from nodeward.policies.spec.policy import Spec

_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_BUDGETS = {
    "Healing": "maxHealConcurrency",
    "Hour": "maxHealNodesPerHour",
    "Day": "maxHealNodesPerDay",
    "Unavailable": "maxUnavailable",
}


def node_healer() -> Json:
    written = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    condition = _block(
        type=_TEXT, status=_TEXT, reason=_TEXT, message=_TEXT, observedGeneration=_COUNT
    )
    gauge = _block(used=_COUNT, limit=_COUNT, text=_TEXT)
    status = _block(
        observedGeneration=_COUNT,
        conditions={"type": "array", "items": condition},
        lastAccepted={
            "description": "What stays in force while the spec is refused.",
            **_block(generation=_COUNT, spec=written),
            "required": ["generation", "spec"],
        },
        pool=_block(
            mode=_TEXT,
            nodes=_COUNT,
            budgets={"type": "object", "additionalProperties": gauge},
            breaker=_TEXT,
            stoppedBecause=_TEXT,
        ),
    )
    spec = _keeping_bare_lists(block_schema(Spec, "resource"))
    schema = {
        "description": "A nodeward policy: which nodes, which faults, and within which limits.",
        **_block(spec=spec, status=status),
        "required": ["spec"],
    }
    accepted = '.status.conditions[?(@.type=="Accepted")]'
    columns = [
        _column("Accepted", f"{accepted}.status"),
        _column("Mode", ".status.pool.mode"),
        _column("Nodes", ".status.pool.nodes", "integer"),
        *(_column(name, f".status.pool.budgets.{key}.text") for name, key in _BUDGETS.items()),
        _column("Breaker", ".status.pool.breaker"),
        _column("Age", ".metadata.creationTimestamp", "date"),
        _column("Message", f"{accepted}.message", wide=True),
    ]
    return _definition(healers.KIND, schema, columns, {"subresources": {"status": {}}})


def healing_task() -> Json:
    texts = ("node", "incident", "pool", "faults", "phase", "waitingFor", "ticket")
    status = _block(
        **dict.fromkeys(texts, _TEXT),
        cordoned={"type": "boolean"},
        since={"type": "string", "format": "date-time"},
    )
    schema = {
        "description": "An open incident. nodeward overwrites any edit, and reads nothing here.",
        **_block(status=status),
    }
    columns = [
        _column("Node", ".status.node"),
        _column("Fault", ".status.faults"),
        _column("Phase", ".status.phase"),
        _column("Age", ".status.since", "date"),
        _column("Pool", ".status.pool", wide=True),
        _column("Waiting-For", ".status.waitingFor", wide=True),
    ]
    # With no status subresource, one write makes a whole task.
    return _definition(tasks.KIND, schema, columns, {})


def _keeping_bare_lists(spec: Json) -> Json:
    """Kubernetes would drop a bare key, and a patch with one removes it. Both mean the default."""
    keys = spec["properties"]
    for key in bare_lists.IN_THE_SPEC:
        keys[key]["nullable"] = True
    for key, parent in bare_lists.IN_ENTRIES.items():
        keys[parent]["items"]["properties"][key]["nullable"] = True
    rules = [
        {"rule": f"has(self.{key}) || !has(oldSelf.{key})", "message": bare_lists.complaint(key)}
        for key in bare_lists.IN_THE_SPEC
    ]
    return spec | {"x-kubernetes-validations": rules}


def _block(**keys: Json) -> Json:
    return {"type": "object", "properties": keys}


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _definition(kind: str, schema: Json, columns: Sequence[Json], more: Json) -> Json:
    plural = f"{kind.lower()}s"
    version = {"name": VERSION, "served": True, "storage": True, **more}
    version |= {"additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural, "categories": ["nodeward"]},
            "versions": [version],
        },
    }
