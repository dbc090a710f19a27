"""Policies as NodeHealer resources, each with a status."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.bare_lists import refuse_bare_lists
from nodeward.adapters.schedulers.kubernetes.mirror import GROUP, VERSION, Mirror, Write, manifest
from nodeward.config.documents import Document, KeyPath
from nodeward.config.live import LivePolicies
from nodeward.config.loading import as_they_apply
from nodeward.config.validation import validate
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.wording import listing, one_line
from nodeward.policies.spec.policy import Policy, Spec
from nodeward.views.models import PoolView

log = logging.getLogger(__name__)

KIND = "NodeHealer"

_REMAINING_WORK, _RETRY_AFTER = 0.25, 10.0


@dataclass(frozen=True, slots=True)
class _Version:
    uid: str
    generation: int
    written: Json
    spec: Spec


@dataclass(frozen=True, slots=True)
class _Verdict:
    in_force: _Version | None
    reason: str = "Valid"
    complaint: str = ""


class _Resource(Document):
    def place(self, keys: KeyPath = ()) -> str:
        """A resource has no file and no lines."""
        return super().place(keys).partition(": ")[2]


class Healers:
    def __init__(self, api: Api, policies: LivePolicies) -> None:
        self._policies = policies
        self.mirror = Mirror(api, KIND, self._judge_all)
        self._verdicts: dict[str, _Verdict] = {}
        # The inputs of each verdict, so that a change revalidates only that resource.
        self._judged: dict[str, tuple[Json, bool]] = {}
        self._judged_anew = asyncio.Event()
        policies.listeners.append(self._judge_all)

    async def record_verdicts(self) -> NoReturn:
        """This needs no Temporal: a restart must find the last good version whatever was down."""
        while True:
            await self._judged_anew.wait()
            self._judged_anew.clear()
            try:
                for name, (raw, _) in list(self._judged.items()):
                    for write in self._update(raw, self._verdict_fields(name, raw)):
                        if complaint := self._verdicts[name].complaint:
                            log.error("NodeHealer %s is refused. %s", name, complaint)
                        await self.mirror.send(write)
                        # Replicas disagree while a changed policy file is reaching them.
                        await asyncio.sleep(_REMAINING_WORK)
            except ServiceError as error:
                log.warning("The status of a NodeHealer cannot be written. %s", error)
                await asyncio.sleep(_RETRY_AFTER)
                self._judged_anew.set()

    async def plan(
        self, pools: Callable[[], Awaitable[list[PoolView]]], seen: Mapping[str, Json]
    ) -> list[Write]:
        by_name = {pool.name: pool for pool in await pools()} if seen else {}
        # A pool of that name may be a file's.
        ours = by_name.keys() - self._policies.from_files.keys()
        return [
            write
            for name, raw in seen.items()
            for write in self._update(raw, {"pool": _pool(by_name[name]) if name in ours else None})
        ]

    def _update(self, raw: Json, fields: Json) -> list[Write]:
        name, before = raw["metadata"]["name"], raw.get("status", {})
        after = {key: value for key, value in (before | fields).items() if value is not None}
        if after == before:
            return []
        body = manifest(KIND, name, raw, after)
        return [Write(name, "PUT", f"{self.mirror.path}/{name}/status", body)]

    def _verdict_fields(self, name: str, raw: Json) -> Json:
        # While an earlier write was awaited, a later revision may have been judged.
        if self._judged.get(name, (None,))[0] is not raw:
            return {}
        verdict, generation = self._verdicts[name], raw["metadata"]["generation"]
        accepted = {
            "type": "Accepted",
            "status": str(not verdict.complaint),
            "reason": verdict.reason,
            "message": verdict.complaint or "It is in force.",
            "observedGeneration": generation,
        }
        fields: Json = {"observedGeneration": generation, "conditions": [accepted]}
        if good := verdict.in_force:
            fields["lastAccepted"] = {"generation": good.generation, "spec": good.written}
        return fields

    def _judge_all(self) -> None:
        mirror, verdicts, judged = self.mirror, {}, {}
        if not mirror.listed:
            self._policies.set_resources(None, [mirror.trouble])
            return
        for name, raw in mirror.objects.items():
            judged[name] = raw, name in self._policies.from_files
            known = self._verdicts.get(name)
            unchanged = known and self._judged[name] == judged[name]
            verdicts[name] = known if known and unchanged else self._judge(*judged[name])
        self._verdicts, self._judged, mirror.stale = verdicts, judged, True
        self._judged_anew.set()
        complaints = [
            f"NodeHealer {name} is refused. {verdict.complaint}"
            for name, verdict in sorted(verdicts.items())
            if verdict.complaint
        ]
        specs = {name: v.in_force.spec for name, v in verdicts.items() if v.in_force}
        self._policies.set_resources(specs, [*complaints, mirror.trouble])

    def _judge(self, raw: Json, name_is_taken: bool) -> _Verdict:
        if name_is_taken:
            complaint = "A policy file has this name too, and stays in force. Remove one of them."
            return _Verdict(None, "NameTaken", complaint)
        try:
            refuse_bare_lists(raw)
            return _Verdict(self._read(raw, raw["metadata"]["generation"], raw.get("spec")))
        except ConfigError as error:
            why = one_line(listing(str(error).splitlines(), 3, "; "), 2000).rstrip(".")
        good = self._last_good(raw)
        stays = f"Generation {good.generation} stays" if good else "No version of it is"
        return _Verdict(good, "Invalid", f"{why}. {stays} in force.")

    def _last_good(self, raw: Json) -> _Version | None:
        """The later of what this process remembers and what any worker wrote into the status."""
        meta, versions = raw["metadata"], []
        if stored := raw.get("status", {}).get("lastAccepted"):
            with suppress(ConfigError):
                versions.append(self._read(raw, stored["generation"], stored["spec"]))
        known = self._verdicts.get(meta["name"])
        if known and known.in_force and known.in_force.uid == meta["uid"]:
            versions.append(known.in_force)
        return max(versions, key=lambda version: version.generation, default=None)

    def _read(self, raw: Json, generation: int, written: Json | None) -> _Version:
        meta = raw["metadata"]
        given = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": meta}
        resource = _Resource(Path(), given | {"spec": written}, {})
        policy = validate(Policy, resource, self._policies.config.action_names)
        (spec,) = as_they_apply({policy.name: policy.spec}, self._policies.config).values()
        return _Version(meta["uid"], generation, written or {}, spec)


def _pool(pool: PoolView) -> Json:
    budgets = {
        # A printer column can show one field only.
        key: {"used": gauge.used, "limit": gauge.limit, "text": f"{gauge.used}/{gauge.limit}"}
        for key, gauge in pool.budgets.items()
    }
    return {
        "mode": "paused" if pool.paused else "dry-run" if pool.dry_run else "live",
        "nodes": pool.nodes,
        "budgets": budgets,
        "breaker": "tripped" if pool.breaker else "closed",
        "stoppedBecause": " ".join(filter(None, (pool.paused, pool.breaker))),
    }
