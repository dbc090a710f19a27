"""The policies in force, which follow their files and the NodeHealer resources."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence

from nodeward.config.documents import read_bytes
from nodeward.config.loading import policies_of, policy_files
from nodeward.config.models import Cluster, Config
from nodeward.errors import ConfigError, ServiceError
from nodeward.policies.spec.policy import Spec

log = logging.getLogger(__name__)

_POLL_INTERVAL = 1.0


class LivePolicies:
    """The top-level policies. `of` gives those that apply to one cluster."""

    def __init__(self, config: Config, cluster: Cluster | None = None) -> None:
        self.config, self._cluster = config, cluster
        self._read = self._contents()
        self.from_files = self.specs = policies_of(config, cluster)
        self._from_resources: Mapping[str, Spec] = {}
        self._file_complaint = ""
        self._resource_complaints: Sequence[str] = ()
        self.listeners: list[Callable[[], None]] = []
        # Until this is set, `specs` may lack policies, and nothing may be decided by it.
        self.loaded = asyncio.Event()
        if cluster or not config.takes_node_healers:
            self.loaded.set()
        clusters = [] if cluster else config.clusters
        self._own = {one.name: LivePolicies(config, one) for one in clusters if one.policies}
        for own in self._own.values():
            own.listeners = self.listeners

    def of(self, cluster: str) -> "LivePolicies":
        return self._own.get(cluster, self)

    @property
    def of_clusters(self) -> dict[str, Spec]:
        """Those of the clusters that have their own, by `cluster/name`."""
        return {
            f"{cluster}/{name}": spec
            for cluster, own in self._own.items()
            for name, spec in own.specs.items()
        }

    @property
    def all_specs(self) -> list[Spec]:
        own = (spec for one in self._own.values() for spec in one.specs.values())
        return [*self.specs.values(), *own]

    @property
    def refused(self) -> str:
        """Why the files and resources, as they stand, are not the policies in force."""
        own = (one.refused for one in self._own.values())
        return " ".join(filter(None, (self._file_complaint, *self._resource_complaints, *own)))

    def require_loaded(self) -> None:
        if not self.loaded.is_set():
            raise ServiceError(self.refused or "The NodeHealer resources are being read.")

    def set_resources(self, specs: Mapping[str, Spec] | None, complaints: Sequence[str]) -> None:
        """None: the resources have never been listed."""
        self._resource_complaints = complaints
        if specs is None:
            return
        if specs != self._from_resources:
            self._from_resources = specs
            self._merge()
        self.loaded.set()

    async def follow(self) -> None:
        await asyncio.gather(*(one._follow_files() for one in (self, *self._own.values())))

    async def _follow_files(self) -> None:
        previous = self._read
        while True:
            await asyncio.sleep(_POLL_INTERVAL)
            contents = self._contents()
            # Half a file can be a valid policy with no limits, so wait until it stops changing.
            if contents == previous != self._read:
                self._read = contents
                self._reload()
            previous = contents

    def _reload(self) -> None:
        try:
            self.from_files, self._file_complaint = policies_of(self.config, self._cluster), ""
        except ConfigError as error:
            self._file_complaint = f"A changed policy was refused, and the old one stays: {error}"
            log.error(self._file_complaint)  # noqa: TRY400 - the message is the whole story
            return
        self._merge()

    def _merge(self) -> None:
        # Use the same order on every replica, or each would see another's policies as changed.
        names = sorted(self._from_resources.keys() - self.from_files.keys())
        self.specs = self.from_files | {name: self._from_resources[name] for name in names}
        log.info("The policies were reloaded.")
        for listener in self.listeners:
            listener()

    def _contents(self) -> object:
        paths = (self._cluster or self.config).policies
        try:
            return [(file, read_bytes(file)) for file in policy_files(paths)]
        except (OSError, ConfigError) as error:
            return str(error)
