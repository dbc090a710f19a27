"""What a token, or a group of the proxy, may do and where."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from nodeward.config.fields import Token, one_or_many
from nodeward.model.fields import Name, Section

_Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(one_or_many)]


class Role(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return [*Role].index(self) >= [*Role].index(other)


class Grant(Section):
    role: Literal[Role.VIEWER, Role.OPERATOR, Role.ADMIN]
    """A viewer only reads. An operator acts on nodes and single pools. An admin can do anything."""
    clusters: _Names | None = None
    """Limits the role to these clusters."""
    pools: _Names | None = None
    """Limits the role to these pools."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_blank_list(cls, given: Any) -> Any:
        # A blank key counts as left out, so removing a list's last entry would grant everything.
        for key in ("clusters", "pools"):
            if isinstance(given, dict) and given.get(key, ...) is None:
                raise ValueError(
                    f"{key} is empty. List at least one, or remove the key to allow all"
                )
        return given

    @property
    def is_narrowed(self) -> bool:
        return bool(self.clusters or self.pools)


EVERYTHING = Grant(role=Role.ADMIN)


class PersonalToken(Grant):
    token: Token
    """The token itself."""


def admin_unless_block(given: Any) -> Any:
    return given if isinstance(given, dict) else {"token": given, "role": Role.ADMIN}
