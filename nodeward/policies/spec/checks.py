"""The keys for active checks: programs that test a node while it is cordoned."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from nodeward.model.checks import VERIFY_TEST
from nodeward.model.fields import HOUR, Duration, Name, Section


class ActiveTest(Section):
    """The vendor's diagnostic from an image, or a pod of the operator's own."""

    image: str | None = Field(default=None, min_length=1)
    """An image with `dcgmi` and `nv-hostengine`, or AMD's `rvs`. Set this or `podTemplate`."""
    level: int = Field(default=2, ge=1, le=4)
    """The diagnostic's level. 1 takes seconds, 2 a few minutes, 3 about 15 minutes, and 4
    longer."""
    pod_template: Name | None = None
    """A PodTemplate in nodeward's namespace with your own test. Exit status 0 passes."""
    timeout: Duration = Field(default=HOUR, gt=0)
    """The time limit, including the image pull. A test that times out has no verdict."""

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        if bool(self.image) == bool(self.pod_template):
            raise ValueError("give either image, which must hold dcgmi or rvs, or podTemplate")
        return self


class Check(ActiveTest):
    name: Name
    """The name for `nodeward test --check`."""
    new_nodes: bool = False
    """Hold each new node of the pool until it passes."""
    every: Duration | None = Field(default=None, gt=0)
    """How often to run it on each node. The node must be idle, with no job waiting for it."""
    after: list[Name] = []
    """Run it after the repair of these fault types, or after a `Rollout` or a `TakenOut`."""
    slow_percent: int = Field(default=80, ge=0, lt=100)
    """A result below this percentage of the peers' median fails. 0 only records the results."""

    @property
    def test(self) -> ActiveTest:
        """What is run, without the keys that say when."""
        return ActiveTest.model_validate(self.model_dump(include={*ActiveTest.model_fields}))

    @field_validator("name")
    @classmethod
    def _fits_an_annotation(cls, name: str) -> str:
        if not re.fullmatch(r".{0,62}[A-Za-z0-9]", name):
            raise ValueError(
                "a check's name has up to 63 characters, and ends in a letter or digit"
            )
        return name


def by_name(checks: list[Check], verify_test: ActiveTest | None) -> dict[str, Check]:
    """`verify.test` is one more check. It comes first, and no figure fails it."""
    keys = verify_test.model_dump() | {"name": VERIFY_TEST, "slowPercent": 0} if verify_test else {}
    return {check.name: check for check in ([Check(**keys), *checks] if keys else checks)}
