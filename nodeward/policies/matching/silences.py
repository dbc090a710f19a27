"""Which of a node's alerts may be silenced while it reboots.

Never one that feeds nodeward: a silenced alert sends no resolve, and a recurrence must be seen.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nodeward.faults.catalog import CATALOGUE
from nodeward.model.fields import MINUTE
from nodeward.policies.matching.alerts import XID_LABELS
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.selectors import Selector

# A silence is a lease, so an engine that dies leaves none for longer than this.
LASTS = 10 * MINUTE
RENEW_AFTER = 3 * MINUTE

_ANYTHING = "(?s).+"


@dataclass(frozen=True, slots=True, order=True)
class Matcher:
    """Holds if the whole of the label's value does, or does not, match the pattern."""

    label: str
    pattern: str
    matches: bool = True


def silences_for(
    aliases: Sequence[str], node_labels: Sequence[str], specs: Sequence[Spec], cluster: str = ""
) -> list[frozenset[Matcher]]:
    """One for each label that may name the node, since a silence's matchers must all hold."""
    shared = _not_feeding(specs)
    if cluster:
        shared.add(Matcher("cluster", _one_of([cluster, ""])))
    hosts = [*aliases, *(f"[{alias}]" for alias in aliases if ":" in alias)]
    node = f"(?i)({_one_of(hosts)})(:[0-9]+)?"
    labels = list(dict.fromkeys(node_labels))
    # The first label decides. An exporter on this node may well report on another.
    return [
        frozenset(
            {Matcher(label, node), *(Matcher(e, _ANYTHING, False) for e in labels[:at]), *shared}
        )
        for at, label in enumerate(labels)
    ]


def _not_feeding(specs: Sequence[Spec]) -> set[Matcher]:
    faults = _one_of({*CATALOGUE, *(fault for spec in specs for fault in spec.conditions)})
    conditions = (condition for spec in specs for condition in spec.unhealthy_conditions or [])
    return {
        Matcher("remediation", "nodeward", matches=False),
        Matcher("alertname", faults, matches=False),
        Matcher("fault", faults, matches=False),
        *(Matcher(label, _ANYTHING, matches=False) for label in XID_LABELS),
        *(_ruling_out(selector) for condition in conditions for selector in condition.matchers),
    }


def _ruling_out(selector: Selector) -> Matcher:
    """The opposite of one of its terms. That spares all that it selects, and perhaps more."""
    opposites = [Matcher(k, _one_of([v]), matches=False) for k, v in selector.match_labels.items()]
    opposites += [
        Matcher(
            term.key, _one_of(term.values) or _ANYTHING, term.operator in ("NotIn", "DoesNotExist")
        )
        for term in selector.match_expressions
    ]
    # Ruling out an alert's name leaves the most to be silenced.
    return min(opposites, key=lambda matcher: (matcher.matches, matcher.label != "alertname"))


def _one_of(texts: Iterable[str]) -> str:
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text) for text in sorted({*texts}))
