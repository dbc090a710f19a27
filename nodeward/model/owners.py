"""What the owners of jobs are told."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Owner:
    """A pod, or an object that owns pods, within a namespace."""

    api_version: str
    kind: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, slots=True)
class OwnerMessage:
    """About the jobs of one namespace on one node, and no others."""

    # The same on every try.
    key: str
    event: str
    cluster: str
    namespace: str
    node: str
    jobs: list[str]
    text: str
    deadline: str | None
