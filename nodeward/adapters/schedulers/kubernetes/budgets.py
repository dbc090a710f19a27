"""Reads and follows PodDisruptionBudgets."""

from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.feed import Feed, items
from nodeward.policies.drain.budgets import Budget, KnownBudgets
from nodeward.policies.spec.selectors import Selector

_POLICY = "/apis/policy/v1"


async def budgets_in(api: Api, namespace: str) -> list[Budget]:
    path = f"{_POLICY}/namespaces/{namespace}/poddisruptionbudgets"
    return [read_budget(raw) for raw in await items(api, path, {})]


async def follow_budgets(api: Api, known: KnownBudgets) -> None:
    def changed(key: str, raw: Json | None) -> None:
        namespace, _, name = key.partition("/")
        known.put(namespace, name, read_budget(raw) if raw else None)

    def state_changed(trouble: str) -> None:
        known.loaded, known.trouble = known.loaded or not trouble, trouble

    await Feed(api, f"{_POLICY}/poddisruptionbudgets", changed).follow(state_changed)


def read_budget(raw: Json) -> Budget:
    meta, spec, status = raw["metadata"], raw.get("spec", {}), raw.get("status", {})
    # Until its controller has seen an edit, a budget allows nothing.
    current = status.get("observedGeneration", 0) >= meta.get("generation", 0)
    allowed = max(0, status.get("disruptionsAllowed", 0)) if current else 0
    healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    always = spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return Budget(
        meta["name"],
        _selector(spec.get("selector")),
        allowed,
        allows_unready=always or healthy or allowed > 0,
        revision=meta["resourceVersion"],
    )


def _selector(raw: Json | None) -> Selector | None:
    if raw is None:
        return None
    # An empty selector covers the whole namespace. A policy may not write one.
    return Selector.model_validate(raw) if any(raw.values()) else Selector.model_construct()
