"""Label selectors, with the meaning that Kubernetes gives them."""

import re
from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from nodeward.errors import BadRequestError
from nodeward.model.fields import Section
from nodeward.model.wording import one_line

_KEY = r"([\w][\w./-]*)"
_TERM = re.compile(rf"(!?){_KEY}(?:\s*(==|=|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]+)\))?")


class Expression(Section):
    key: str = Field(min_length=1)
    """The label's name."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """`NotIn` also matches if the label is missing."""
    values: list[str] = []
    """Required for `In` and `NotIn`. Not allowed otherwise."""

    @model_validator(mode="after")
    def _values_fit_the_operator(self) -> Self:
        needs_values = self.operator in ("In", "NotIn")
        if needs_values != bool(self.values):
            need = "needs at least one value" if needs_values else "takes no values"
            raise ValueError(f"the operator {self.operator} {need}")
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Section):
    _IF_EMPTY: ClassVar[str] = "an empty matcher would match every alert. Give matchLabels"

    match_labels: dict[str, str] = {}
    """The labels that must all match."""
    match_expressions: list[Expression] = []
    """More label tests, which must all pass."""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not self.match_labels and not self.match_expressions:
            raise ValueError(self._IF_EMPTY)
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in self.match_labels.items()) and all(
            expression.matches(labels) for expression in self.match_expressions
        )


class NodeSelector(Selector):
    _IF_EMPTY: ClassVar[str] = (
        "an empty selector would let this policy reboot every node, the control plane too. "
        "Give matchLabels or matchExpressions. To mean every node, write "
        "matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]"
    )


def parse_selector(text: str) -> Selector:
    """Read a selector as `kubectl -l` takes it: `rack=r1,pool in (a,b),!spare`."""
    expressions = []
    for term in re.split(r",(?![^()]*\))", text):
        found = _TERM.fullmatch(term.strip())
        if not found or (found[1] and (found[3] or found[5])):
            raise BadRequestError(
                f'"{one_line(term, 100)}" is not a label selector. Write key=value, key!=value, '
                "key, !key, key in (a,b) or key notin (a,b)"
            )
        negated, key, comparison, value, membership, members = found.groups()
        if comparison or membership:
            operator = "NotIn" if (comparison or membership) in ("!=", "notin") else "In"
            values = [value] if comparison else [m.strip() for m in members.split(",")]
        else:
            operator, values = "DoesNotExist" if negated else "Exists", []
        expressions.append({"key": key, "operator": operator, "values": values})
    return Selector.model_validate({"matchExpressions": expressions})
