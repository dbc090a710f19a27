"""What the engine needs from a store of GPU readings."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from nodeward.faults.samples import Series


class Metrics(Protocol):
    async def series(
        self, node: str, metrics: Sequence[str], start: float, end: float
    ) -> list[Series]:
        """The node's raw samples of these metrics. Raises ServiceError."""

    async def host_series(
        self, node: str, metrics: Sequence[str], start: float, end: float, where: Mapping[str, str]
    ) -> list[Series]:
        """The same, from exporters that may each name the node in another label.

        `where` narrows the interrupt counters, of which a large server has thousands.
        """

    async def has_result(self, node: str, expr: str, at: float) -> bool:
        """Whether a series of this PromQL's result names the node."""

    async def firing(self) -> list[tuple[dict[str, str], float]]:
        """The labels of each alert that fires now, and when it began."""

    async def ping(self) -> None:
        """Raises ServiceError unless it answers a query."""

    async def boot_times(self) -> dict[str, float]:
        """When each node's kernel started, where that is known."""

    async def loaded_rules(self) -> tuple[str, ...]:
        """The fingerprint of each set of shipped rules that it evaluates."""

    async def check(self) -> list[str]:
        """What would stop a verification."""

    def close(self) -> None: ...
