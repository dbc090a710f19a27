"""What is still to be told to the owners of jobs. Temporal stores these."""

import hashlib
from dataclasses import dataclass, field

from nodeward.model.owners import Owner, OwnerMessage


@dataclass(frozen=True, slots=True)
class Affected:
    pod: Owner
    controller: Owner | None = None


@dataclass(frozen=True, slots=True)
class OwnerNotice:
    """What happens to some pods of one namespace. Notices that differ only in pods are equal."""

    node: str
    incident: str
    namespace: str
    event: str
    deadline: float
    text: str = field(compare=False)
    # Whether a message may follow its Events.
    is_news: bool = field(compare=False)
    pods: list[Affected] = field(default_factory=list, compare=False)

    def key(self, *uids: str) -> str:
        facts = (self.node, self.incident, self.namespace, self.event, int(self.deadline), uids)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


@dataclass(frozen=True, slots=True)
class Delivery:
    destination: str
    message: OwnerMessage
